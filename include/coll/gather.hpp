#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <vector>

#include "communicator.hpp"
#include "policies/gather.hpp"

namespace coll {

/// Gives the root all ranks' `in`, end to end in rank order. There `out.size() == size *
/// in.size()`, and `in` may be its own block of `out`. The others' `out` is not used, and may be
/// empty.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> gather(On&& on, In&& in, Out&& out, int root,
                             std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_call, T, Algo, In, Out>(detail::access::executor(on),
                                                                    in, out, {.root = root}, where);
}

/// The same in place: the root passes the whole, with its own block filled in, and the others pass
/// their blocks.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer InOut>
detail::result_on<On> gather(On&& on, InOut&& data, int root,
                             std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_call, T, Algo, InOut, InOut, true>(
      detail::access::executor(on), data, data, {.root = root}, where);
}

/// The same for one value from each rank. The result is empty on every rank but the root.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::single_value Value>
[[nodiscard]] std::vector<std::remove_cv_t<Value>> gather(
    On&& on, const Value& value, int root,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const auto count = static_cast<std::size_t>(executor.rank() == root ? executor.size() : 0);
  return detail::vector_call<detail::gather_call, T, Algo>(
      executor, std::span(std::addressof(value), 1), count, {.root = root}, where);
}

/// The same for blocks of `counts` elements. Only the root needs them.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts, int root,
                               std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks(), .root = root}, where);
}

/// The same for blocks that start at `displacements` in `out`.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts,
                               const detail::sizes& displacements, int root,
                               std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out,
      {.output = counts.blocks_at(displacements), .root = root}, where);
}

}  // namespace coll
