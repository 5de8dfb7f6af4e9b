#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/scan.hpp"

namespace coll {
namespace detail {

template <class T>
arguments starting_from(const T& init) {
  return {.init = reinterpret_cast<const std::byte*>(std::addressof(init))};
}

}  // namespace detail

/// Gives rank r `out[i] = op(in[i] of rank 0, ..., in[i] of rank r)`. The buffers are of one size,
/// and either the same or apart.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> inclusive_scan(On&& on, In&& in, Out&& out, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::inclusive_scan_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// The same for one value.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
[[nodiscard]] std::remove_cv_t<Value> inclusive_scan(
    On&& on, const Value& value, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::inclusive_scan_call, T, Algo>(detail::access::executor(on),
                                                                  value, op, {}, where);
}

/// Gives rank r `out[i] = op(init, in[i] of rank 0, ..., in[i] of rank r - 1)`, with its own
/// `init`.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> exclusive_scan(On&& on, In&& in, Out&& out,
                                     const detail::element_of<In>& init, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::exclusive_scan_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, detail::starting_from(init), where);
}

/// The same for one value.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
[[nodiscard]] std::remove_cv_t<Value> exclusive_scan(
    On&& on, const Value& value, const std::type_identity_t<Value>& init, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::exclusive_scan_call, T, Algo>(
      detail::access::executor(on), value, op, detail::starting_from(init), where);
}

}  // namespace coll
