#pragma once

#include <source_location>

#include "communicator.hpp"
#include "policies/scatter.hpp"

namespace coll {

/// Gives each rank its block of the root's `in`. There `in.size() == size * out.size()`, and `out`
/// may be its own block of `in`. The others' `in` is not used, and may be empty.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> scatter(On&& on, In&& in, Out&& out, int root,
                              std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::scatter_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.root = root}, where);
}

/// The same for blocks of `counts` elements. Only the root needs them.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> scatter_v(On&& on, In&& in, const detail::sizes& counts, Out&& out, int root,
                                std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.input = counts.blocks(), .root = root}, where);
}

/// The same for blocks that start at `displacements` in `in`. They may overlap.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> scatter_v(On&& on, In&& in, const detail::sizes& counts,
                                const detail::sizes& displacements, Out&& out, int root,
                                std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out,
      {.input = counts.blocks_at(displacements), .root = root}, where);
}

}  // namespace coll
