#pragma once

/// @file
/// All-to-all: every rank sends a separate block to every rank.

#include <source_location>

#include "communicator.hpp"
#include "counted.hpp"
#include "policies/all_to_all.hpp"

namespace coll {

/// Sends block j of `in` to rank j, and receives block j of `out` from rank j.
///
/// The counterpart is `MPI_Alltoall`.
///
/// @code{.cpp}
/// std::vector<int> in(4 * comm.size(), comm.rank()), out(in.size());
/// coll::all_to_all(comm, in, out);  // out is 0, 0, 0, 0, 1, 1, 1, 1, ...
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`, `ring`
///               or `butterfly`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     One block for each rank, so its size is a multiple of `comm.size()`. Every rank
///               must pass the same type and count.
/// @param out    As long as `in`. It may be `in` itself, but must not partly overlap it.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all(On&& on, In&& in, Out&& out,
                                 std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {}, where);
}

/// Sends block j of `in` to rank j, and receives block j of `out` from rank j, where the blocks
/// differ in length.
///
/// The counterpart is `MPI_Alltoallv`, for blocks with no gaps between them. Rank i's
/// `send_counts[j]` must equal rank j's `recv_counts[i]`. Counts are a range of `std::size_t` in
/// host memory, or a braced list.
///
/// @tparam T           The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo        The algorithm, the same on every rank: `automatic` (the default), `direct`
///                     or `ring`.
/// @param on           Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                     optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in           The blocks to send, end to end. Its size is the sum of `send_counts`.
/// @param send_counts  How many elements go to each rank.
/// @param out          Receives the blocks, end to end. Its size is the sum of `recv_counts`. It
///                     may be `in` itself if the two lists of counts are equal, and must not
///                     otherwise overlap it.
/// @param recv_counts  How many elements come from each rank.
/// @param where        The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all_v(On&& on, In&& in, const detail::sizes& send_counts, Out&& out,
                                   const detail::sizes& recv_counts,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {send_counts.blocks(), recv_counts.blocks()}, where);
}

/// Sends a block of `in` to each rank, and receives a block of `out` from each, where the blocks
/// lie anywhere in their buffers.
///
/// The counterpart is `MPI_Alltoallv`. Rank i's `send_counts[j]` must equal rank j's
/// `recv_counts[i]`. Counts and displacements are in elements, and are ranges of `std::size_t` in
/// host memory, or braced lists.
///
/// @tparam T                  The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo               The algorithm, the same on every rank: `automatic` (the default),
///                            `direct` or `ring`.
/// @param on                  Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                            optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in                  Holds the blocks to send, which may overlap or leave gaps.
/// @param send_counts         How many elements go to each rank.
/// @param send_displacements  Where each block starts in `in`.
/// @param out                 Receives the blocks, which must not overlap one another. The block
///                            from a rank may be exactly the block for that rank in `in`, and must
///                            not overlap any other.
/// @param recv_counts         How many elements come from each rank.
/// @param recv_displacements  Where each block starts in `out`.
/// @param where               The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all_v(On&& on, In&& in, const detail::sizes& send_counts,
                                   const detail::sizes& send_displacements, Out&& out,
                                   const detail::sizes& recv_counts,
                                   const detail::sizes& recv_displacements,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out,
      {send_counts.blocks_at(send_displacements), recv_counts.blocks_at(recv_displacements)},
      where);
}

/// Sends block j of `in` to rank j, and returns the blocks sent to this rank, whose lengths it need
/// not know.
///
/// It makes two collective calls, one for the counts and one for the data, as `MPI_Alltoall`
/// followed by `MPI_Alltoallv` would. Every rank must use this form.
///
/// @code{.cpp}
/// const auto [received, lengths] = coll::all_to_all_v(comm, in, send_counts);
/// @endcode
///
/// @tparam T           The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Algo        The algorithm, the same on every rank: `automatic` (the default), `direct`
///                     or `ring`.
/// @param on           `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This
///                     form blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a
///                     compile error.
/// @param in           The blocks to send, end to end. Its size is the sum of `send_counts`.
/// @param send_counts  How many elements go to each rank: a range of `std::size_t`, or a braced
///                     list.
/// @param where        The caller's file and line, for error messages. Leave it out.
/// @return The received blocks end to end in rank order, and the length of each.
/// @throws coll::error  If the counts do not fit `in`, the ranks' calls differ, a rank is lost, the
///     deadline passes, or there is no memory for the result.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In>
[[nodiscard]] counted<detail::element_of<In>> all_to_all_v(
    On&& on, In&& in, const detail::sizes& send_counts,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  detail::check_send_counts(executor, send_counts.view(), detail::size_of(in), where);
  return detail::counting_call<detail::all_to_all_call, detail::all_to_all_v_call, T, Algo>(
      executor, in, send_counts.view(), {.input = send_counts.blocks()}, where);
}

}  // namespace coll
