#pragma once

#include <source_location>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/reduce_scatter.hpp"

namespace coll {

/// Reduces as all_reduce does, and gives each rank its own block of the result.
/// `in.size() == size * out.size()`, and `out` may be this rank's block of `in`.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce_scatter(On&& on, In&& in, Out&& out, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// The same for blocks of `counts` elements, which all ranks must agree on.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
  requires detail::may_be_operator<Op>
detail::result_on<On> reduce_scatter_v(
    On&& on, In&& in, const detail::sizes& counts, Out&& out, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.input = counts.blocks()}, where);
}

/// The same for blocks that start at `displacements` in `in`.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce_scatter_v(
    On&& on, In&& in, const detail::sizes& counts, const detail::sizes& displacements, Out&& out,
    Op op = {}, std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.input = counts.blocks_at(displacements)}, where);
}

}  // namespace coll
