#pragma once

/// @file
/// Reduce-scatter: combines the ranks' buffers and gives each rank one block of the result.

#include <source_location>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/reduce_scatter.hpp"

namespace coll {

/// Reduces `in` over all ranks, element by element, and gives rank r block r of the result.
///
/// The counterparts are `MPI_Reduce_scatter_block` and `ncclReduceScatter`.
///
/// @code{.cpp}
/// std::vector<float> out(256), in(out.size() * comm.size(), 1.0f);
/// coll::reduce_scatter(comm, in, out);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     One block for each rank, end to end: `comm.size() * out.size()` elements. Every
///               rank must pass the same type and count.
/// @param out    Receives this rank's block. It may be this rank's block of `in`, but must not
///               otherwise overlap `in`.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce_scatter(On&& on, In&& in, Out&& out, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// Reduces `in` over all ranks, and gives rank r the next `counts[r]` elements of the result.
///
/// The counterpart is `MPI_Reduce_scatter`.
///
/// @tparam T      The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op     The operator's type. Deduced from `op` if omitted.
/// @tparam Algo   The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on      Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///                with `.within(deadline)` and `.with(algorithm)`.
/// @param in      One block for each rank, end to end. Its size is the sum of `counts`.
/// @param counts  The length of each rank's block: a range of `std::size_t` in host memory, or a
///                braced list. Every rank must pass the same counts.
/// @param out     Receives this rank's block, and has `counts[comm.rank()]` elements. It may be
///                that block of `in`, but must not otherwise overlap `in`.
/// @param op      An associative operator, the same on every rank; `coll::sum{}` by default. It is
///                applied in rank order unless it is declared commutative.
/// @param where   The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
  requires detail::may_be_operator<Op>
detail::result_on<On> reduce_scatter_v(
    On&& on, In&& in, const detail::sizes& counts, Out&& out, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.input = counts.blocks()}, where);
}

/// Reduces blocks that lie anywhere in `in` over all ranks, and gives rank r the result for block
/// r.
///
/// It is `MPI_Reduce_scatter` with displacements, which MPI does not have.
///
/// @tparam T             The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op            The operator's type. Deduced from `op` if omitted.
/// @tparam Algo          The algorithm, the same on every rank: `automatic` (the default),
///                       `direct`, `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on             Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                       optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in             Holds one block for each rank. The blocks may overlap or leave gaps.
/// @param counts         The length of each rank's block: a range of `std::size_t` in host memory,
///                       or a braced list. Every rank must pass the same counts.
/// @param displacements  Where each block starts in this rank's `in`, in elements. They may differ
///                       between ranks.
/// @param out            Receives this rank's block, and has `counts[comm.rank()]` elements. It may
///                       be that block of `in`, but must not overlap any other.
/// @param op             An associative operator, the same on every rank; `coll::sum{}` by default.
///                       It is applied in rank order unless it is declared commutative.
/// @param where          The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce_scatter_v(
    On&& on, In&& in, const detail::sizes& counts, const detail::sizes& displacements, Out&& out,
    Op op = {}, std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.input = counts.blocks_at(displacements)}, where);
}

}  // namespace coll
