#pragma once

/// @file
/// All-gather: gives every rank the blocks of all ranks.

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

/// Gives every rank all ranks' `in`, end to end in rank order.
///
/// The counterparts are `MPI_Allgather` and `ncclAllGather`.
///
/// @code{.cpp}
/// std::vector<float> in(256, 1.0f), out(in.size() * comm.size());
/// coll::all_gather(comm, in, out);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     This rank's block. Every rank must pass the same type and count. It may be this
///               rank's block of `out`, but must not otherwise overlap `out`.
/// @param out    Receives the blocks, and has `comm.size() * in.size()` elements.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather(On&& on, In&& in, Out&& out,
                                 std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {}, where);
}

/// Collects one value from each rank, and returns all of them on every rank.
///
/// @code{.cpp}
/// const std::vector<std::size_t> sizes = coll::all_gather(comm, data.size());
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. It must not be a range, other
///               than a vector of Eigen's.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return A vector whose element r is rank r's value.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::single_value Value>
[[nodiscard]] std::vector<std::remove_cv_t<Value>> all_gather(
    On&& on, const Value& value, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const auto ranks = static_cast<std::size_t>(executor.size());
  return detail::vector_call<detail::all_gather_call, T, Algo>(
      executor, std::span(std::addressof(value), 1), ranks, {}, where);
}

/// Gives every rank all ranks' `in`, end to end in rank order, where the blocks differ in length.
///
/// The counterpart is `MPI_Allgatherv`, for blocks with no gaps between them.
///
/// @tparam T      The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo   The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on      Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///                with `.within(deadline)` and `.with(algorithm)`.
/// @param in      This rank's block, of `counts[comm.rank()]` elements. It may be this rank's block
///                of `out`, but must not otherwise overlap `out`.
/// @param out     Receives the blocks. Its size is the sum of `counts`.
/// @param counts  The length of each rank's block: a range of `std::size_t` in host memory, or a
///                braced list. Every rank must pass the same counts.
/// @param where   The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks()}, where);
}

/// Gives every rank all ranks' `in`, with each block at a place of the receiver's choice.
///
/// The counterpart is `MPI_Allgatherv`.
///
/// @tparam T             The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo          The algorithm, the same on every rank: `automatic` (the default),
///                       `direct`, `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on             Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                       optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in             This rank's block, of `counts[comm.rank()]` elements. It may be this
///                       rank's block of `out`, but must not overlap any other.
/// @param out            Receives the blocks, which must fit in it and must not overlap. Elements
///                       between them are left alone.
/// @param counts         The length of each rank's block: a range of `std::size_t` in host memory,
///                       or a braced list. Every rank must pass the same counts.
/// @param displacements  Where each block starts in this rank's `out`, in elements. They may differ
///                       between ranks.
/// @param where          The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_gather_v(On&& on, In&& in, Out&& out, const detail::sizes& counts,
                                   const detail::sizes& displacements,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_gather_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {.output = counts.blocks_at(displacements)}, where);
}

/// Returns all ranks' `in` on every rank, when no rank knows the others' lengths.
///
/// It makes two collective calls, one for the counts and one for the data, as `MPI_Allgather`
/// followed by `MPI_Allgatherv` would. Every rank must use this form.
///
/// @code{.cpp}
/// const auto [all, lengths] = coll::all_gather_v(comm, in);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param in     This rank's block, of any length. Every rank must pass the same type.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The blocks end to end in rank order, and the length of each.
/// @throws coll::error  If the ranks' calls differ, a rank is lost, the deadline passes, or there
///     is no memory for the result.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In>
[[nodiscard]] counted<detail::element_of<In>> all_gather_v(
    On&& on, In&& in, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const std::size_t own = detail::size_of(in);
  return detail::counting_call<detail::all_gather_call, detail::all_gather_v_call, T, Algo>(
      executor, in, std::span(&own, 1), {}, where);
}

}  // namespace coll
