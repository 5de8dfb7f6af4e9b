#pragma once

/// @file
/// Scatter: gives each rank one block of the root's buffer.

#include <source_location>

#include "communicator.hpp"
#include "policies/scatter.hpp"

namespace coll {

/// Gives rank r block r of the root's `in`.
///
/// The counterpart is `MPI_Scatter`.
///
/// @code{.cpp}
/// std::vector<float> out(256), in(comm.rank() == 0 ? out.size() * comm.size() : 0);
/// coll::scatter(comm, in, out, 0);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct` or
///               `tree`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     On the root, one block for each rank: `comm.size() * out.size()` elements. The
///               other ranks' `in` is not used, and may be empty.
/// @param out    Receives this rank's block. Every rank must pass the same type and count. On the
///               root it may be the root's block of `in`, but must not otherwise overlap `in`.
/// @param root   The rank that has the blocks, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> scatter(On&& on, In&& in, Out&& out, int root,
                              std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::scatter_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.root = root}, where);
}

/// Gives rank r the next `counts[r]` elements of the root's `in`.
///
/// The counterpart is `MPI_Scatterv`, for blocks with no gaps between them.
///
/// @tparam T      The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo   The algorithm, the same on every rank: `automatic` (the default) or `direct`.
/// @param on      Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///                with `.within(deadline)` and `.with(algorithm)`.
/// @param in      On the root, the blocks end to end; its size is the sum of `counts`. The other
///                ranks' `in` is not used, and may be empty.
/// @param counts  On the root, the length of each rank's block: a range of `std::size_t` in host
///                memory, or a braced list. The other ranks may pass `{}`.
/// @param out     Receives this rank's block, and is exactly as long as the root's `counts` says.
///                On the root it may be the root's block of `in`, but must not otherwise overlap
///                `in`.
/// @param root    The rank that has the blocks, the same on every rank.
/// @param where   The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> scatter_v(On&& on, In&& in, const detail::sizes& counts, Out&& out, int root,
                                std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::scatter_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.input = counts.blocks(), .root = root}, where);
}

/// Gives each rank a block that lies anywhere in the root's `in`.
///
/// The counterpart is `MPI_Scatterv`.
///
/// @tparam T             The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo          The algorithm, the same on every rank: `automatic` (the default) or
///                       `direct`.
/// @param on             Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                       optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in             On the root, holds the blocks, which may overlap or leave gaps. The other
///                       ranks' `in` is not used, and may be empty.
/// @param counts         On the root, the length of each rank's block: a range of `std::size_t` in
///                       host memory, or a braced list. The other ranks may pass `{}`.
/// @param displacements  On the root, where each block starts in `in`, in elements. The other ranks
///                       may pass `{}`.
/// @param out            Receives this rank's block, and is exactly as long as the root's `counts`
///                       says. On the root it may be the root's block of `in`, but must not overlap
///                       any other.
/// @param root           The rank that has the blocks, the same on every rank.
/// @param where          The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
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
