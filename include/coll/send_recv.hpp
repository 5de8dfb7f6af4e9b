#pragma once

/// @file
/// Point-to-point messages between two ranks.
///
/// Messages match in order for each peer and tag. There are no wildcards: a receive names its
/// sender and tag, and has exactly the type and count of the send.
///
/// On the host, any thread may send or receive, and messages may overtake collectives and messages
/// with other tags. On a GPU they run in order with the communicator's other calls, so a pair's
/// messages must be received in the order sent, and between the same two collectives.

#include <cstddef>
#include <source_location>

#include "../detail/call/p2p_call.hpp"
#include "communicator.hpp"

namespace coll {

/// Sends `data` to `peer`, which receives it with `coll::recv` or `coll::send_recv`.
///
/// The counterparts are `MPI_Send` and `ncclSend`. It may wait for the matching receive, so ranks
/// that all send first must use `coll::send_recv` or `comm.async()`.
///
/// @code{.cpp}
/// if (comm.rank() == 0) coll::send(comm, data, 1);
/// if (comm.rank() == 1) coll::recv(comm, data, 0);
/// @endcode
///
/// @tparam T     The element type, which must be trivially copyable. Deduced if omitted.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)`.
/// @param data   A contiguous range or, on the host, one object. The receive must have the same
///               type and count.
/// @param peer   The receiver. It may be `coll::no_rank`, which sends nothing, or on the host this
///               rank.
/// @param tag    Any `int`. Messages with the same peer and tag are received in the order sent.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If `peer` is out of range, the receive has another type or count, a rank is
///     lost, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::result_on<On> send(On&& on, Data&& data, int peer, int tag = 0,
                           std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      detail::make_message<detail::sending, T, Data>(executor, data, peer, tag, where), {});
}

/// Receives into `data` the next message that `peer` sends with this tag.
///
/// The counterparts are `MPI_Recv` and `ncclRecv`. Unlike MPI's, the buffer must be exactly as long
/// as the message, and there is no wildcard for the sender or the tag.
///
/// @tparam T     The element type, which must be trivially copyable. Deduced if omitted.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)`.
/// @param data   A contiguous range or, on the host, one object, with the type and count that were
///               sent. A vector is not resized.
/// @param peer   The sender. It may be `coll::no_rank`, which leaves `data` alone, or on the host
///               this rank.
/// @param tag    The tag that the sender gave.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If `peer` is out of range, the message has another type or count, a rank is
///     lost, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::result_on<On> recv(On&& on, Data&& data, int peer, int tag = 0,
                           std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      {}, detail::make_message<detail::receiving, T, Data>(executor, data, peer, tag, where));
}

/// Sends one message and receives another at the same time, so that ranks which all do it cannot
/// deadlock.
///
/// The counterpart is `MPI_Sendrecv`, with one tag for both messages.
///
/// @code{.cpp}
/// const int n = comm.size(), right = (comm.rank() + 1) % n, left = (comm.rank() + n - 1) % n;
/// coll::send_recv(comm, in, right, out, left);  // shifts the data round a ring
/// @endcode
///
/// @tparam T     The element type of both buffers. If it is omitted, each buffer has its own.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)`.
/// @param in     What to send: a contiguous range or, on the host, one object.
/// @param to     The receiver. It may be `coll::no_rank` or this rank; on a GPU, this rank only if
///               `from` is too.
/// @param out    Receives the message, and has exactly its type and count. It must not overlap
///               `in`.
/// @param from   The sender, under the same rules as `to`.
/// @param tag    The tag of both messages.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, a message and its receive differ in type
///     or count, a rank is lost, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class In, class Out>
detail::result_on<On> send_recv(On&& on, In&& in, int to, Out&& out, int from, int tag = 0,
                                std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      detail::make_message<detail::sending, T, In>(executor, in, to, tag, where),
      detail::make_message<detail::receiving, T, Out>(executor, out, from, tag, where));
}

}  // namespace coll
