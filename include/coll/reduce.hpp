#pragma once

#include <optional>
#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/reduce.hpp"

namespace coll {

/// As all_reduce, but only `root` gets the result. The others' `out` is not used, and may be empty.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce(On&& on, In&& in, Out&& out, int root, Op op = {},
                             std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.root = root}, where);
}

/// The same in place. Only the root's data changes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer InOut>
detail::result_on<On> reduce(On&& on, InOut&& data, int root, Op op = {},
                             std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_call, T, Algo, InOut, InOut, true>(
      detail::access::executor(on), data, data, op, {.root = root}, where);
}

/// The same for one value. The result is empty on every rank but the root.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
[[nodiscard]] std::optional<std::remove_cv_t<Value>> reduce(
    On&& on, const Value& value, int root, Op op = {},
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const auto result =
      detail::value_call<detail::reduce_call, T, Algo>(executor, value, op, {.root = root}, where);
  return executor.rank() == root ? std::optional(result) : std::nullopt;
}

}  // namespace coll
