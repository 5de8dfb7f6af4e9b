#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <vector>

#include "communicator.hpp"
#include "counted.hpp"
#include "policies/all_gather.hpp"

namespace coll {

/// Gives every rank all ranks' `in`, end to end in rank order. `out.size() == size * in.size()`,
/// and `in` may be this rank's block of `out`.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather(On&& on, In&& in, Out&& out,
                                 std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {}, where);
}

/// The same for one value from each rank.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::single_value Value>
[[nodiscard]] std::vector<std::remove_cv_t<Value>> all_gather(
    On&& on, const Value& value, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const auto ranks = static_cast<std::size_t>(executor.size());
  return detail::vector_call<detail::all_gather_call, T, Algo>(
      executor, std::span(std::addressof(value), 1), ranks, {}, where);
}

/// The same for blocks of `counts` elements, which all ranks must agree on.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks()}, where);
}

/// The same for blocks that start at `displacements` in `out`.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts,
                                   const detail::sizes& displacements,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks_at(displacements)}, where);
}

/// The same, finding the counts itself. It is two calls.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In>
[[nodiscard]] counted<detail::element_of<In>> all_gather_v(
    On&& on, In&& in, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const std::size_t own = std::ranges::size(in);
  return detail::counting_call<detail::all_gather_call, detail::all_gather_v_call, T, Algo>(
      executor, in, std::span(&own, 1), {}, where);
}

}  // namespace coll
