#pragma once

/// @file
/// Gather: gives one rank the blocks of all ranks.

#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <vector>

#include "communicator.hpp"
#include "policies/gather.hpp"

namespace coll {

/// Gives `root` all ranks' `in`, end to end in rank order.
///
/// The counterpart is `MPI_Gather`.
///
/// @code{.cpp}
/// std::vector<float> in(256, 1.0f), out(comm.rank() == 0 ? in.size() * comm.size() : 0);
/// coll::gather(comm, in, out, 0);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct` or
///               `tree`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     This rank's block. Every rank must pass the same type and count. On the root it
///               may be the root's block of `out`, but must not otherwise overlap `out`.
/// @param out    On the root, receives the blocks, and has `comm.size() * in.size()` elements. The
///               other ranks' `out` is not used, and may be empty.
/// @param root   The rank that gets the blocks, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> gather(On&& on, In&& in, Out&& out, int root,
                             std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_call, T, Algo, In, Out>(detail::access::executor(on),
                                                                    in, out, {.root = root}, where);
}

/// Gathers all ranks' blocks into the root's `data`, which already holds the root's own.
///
/// The counterpart is `MPI_Gather` with `MPI_IN_PLACE` on the root.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct` or
///               `tree`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param data   On the root, one block for each rank, with its own filled in. On the other ranks,
///               their block alone, which must be writable but does not change. All blocks have the
///               same type and count.
/// @param root   The rank that gets the blocks, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::in_place_buffer InOut>
detail::result_on<On> gather(On&& on, InOut&& data, int root,
                             std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_call, T, Algo, InOut, InOut, true>(
      detail::access::executor(on), data, data, {.root = root}, where);
}

/// Collects one value from each rank, and returns all of them on `root`.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct` or
///               `tree`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. It must not be a range, other
///               than a vector of Eigen's.
/// @param root   The rank that gets the values, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return On the root, a vector whose element r is rank r's value. On the other ranks, an empty
///     one.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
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

/// Gives `root` all ranks' `in`, end to end in rank order, where the blocks differ in length.
///
/// The counterpart is `MPI_Gatherv`, for blocks with no gaps between them.
///
/// @tparam T      The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo   The algorithm, the same on every rank: `automatic` (the default) or `direct`.
/// @param on      Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///                with `.within(deadline)` and `.with(algorithm)`.
/// @param in      This rank's block, as long as the root's `counts` says. On the root it may be the
///                root's block of `out`, but must not otherwise overlap `out`.
/// @param out     On the root, receives the blocks; its size is the sum of `counts`. The other
///                ranks' `out` is not used, and may be empty.
/// @param counts  On the root, the length of each rank's block: a range of `std::size_t` in host
///                memory, or a braced list. The other ranks may pass `{}`.
/// @param root    The rank that gets the blocks, the same on every rank.
/// @param where   The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts, int root,
                               std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks(), .root = root}, where);
}

/// Gives `root` all ranks' `in`, with each block at a place of the root's choice.
///
/// The counterpart is `MPI_Gatherv`.
///
/// @tparam T             The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo          The algorithm, the same on every rank: `automatic` (the default) or
///                       `direct`.
/// @param on             Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                       optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in             This rank's block, as long as the root's `counts` says. On the root it may
///                       be the root's block of `out`, but must not overlap any other.
/// @param out            On the root, receives the blocks, which must fit in it and must not
///                       overlap. Elements between them are left alone. The other ranks' `out` is
///                       not used, and may be empty.
/// @param counts         On the root, the length of each rank's block: a range of `std::size_t` in
///                       host memory, or a braced list. The other ranks may pass `{}`.
/// @param displacements  On the root, where each block starts in `out`, in elements. The other
///                       ranks may pass `{}`.
/// @param root           The rank that gets the blocks, the same on every rank.
/// @param where          The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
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
