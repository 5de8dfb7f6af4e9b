#pragma once

/// @file
/// Point-to-point messages between two ranks.
///
/// Messages match in order for each peer and tag. A receive that names its sender and tag has
/// exactly the type and count of the send. On the host, `coll::recv_up_to` and a receive with
/// `coll::any_source` or `coll::any_tag` also take shorter messages, and report what they got.
///
/// On the host, any thread may send or receive, and messages may overtake collectives and messages
/// with other tags. On a GPU they run in order with the communicator's other calls, so a pair's
/// messages must be received in the order sent, and between the same two collectives.

#include <cstddef>
#include <source_location>
#include <utility>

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
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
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
/// as the message. For a longer buffer, use `coll::recv_up_to`.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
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

/// Receives a message that may be shorter than `data`, and reports its sender, tag and size.
///
/// The counterpart is `MPI_Recv` with a status. Of one sender's messages that match, it gets the
/// first sent. Of the receives that match a message, the first posted gets it.
///
/// @code{.cpp}
/// std::vector<double> values(1000);
/// values.resize(coll::recv_up_to(comm, values, 0).count);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @param on     Where the call runs: `comm` or `comm.async()`, each optionally with
///               `.within(deadline)`. A GPU is a compile error.
/// @param data   A contiguous range or one object, of the type that was sent and at least as long.
///               What lies past the message is left alone, and a vector is not resized.
/// @param peer   The sender, or `coll::any_source`. It may be this rank, or `coll::no_rank`, which
///               receives nothing.
/// @param tag    The tag that the sender gave, or `coll::any_tag`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The message's `source`, `tag` and `count`; or if `on` is `comm.async()`, a
///     `coll::request` whose `status()` has them.
/// @throws coll::error  If `peer` is out of range, the message is longer or has another type, a
///     rank is lost, no rank is left to send, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::status_on<On> recv_up_to(On&& on, Data&& data, detail::source_filter peer,
                                 detail::tag_filter tag = 0,
                                 std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  if constexpr (detail::check_matches<decltype(executor)>()) {
    return executor.match(detail::receive_matching(
        detail::make_message<detail::receiving, T, Data>(executor, data, no_rank, 0, where), peer,
        tag));
  } else {
    return {};
  }
}

/// Receives a message with this tag from any rank. It is `coll::recv_up_to` with that wildcard.
///
/// @code{.cpp}
/// const coll::message_status got = coll::recv(comm, task, coll::any_source, coll::any_tag);
/// coll::send(comm, answer, got.source, got.tag);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @param on     `comm` or `comm.async()`, each optionally with `.within(deadline)`.
/// @param data   A contiguous range or one object, of the type that was sent and at least as long.
/// @param peer   `coll::any_source`.
/// @param tag    The tag that the sender gave, or `coll::any_tag`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The message's `source`, `tag` and `count`; or if `on` is `comm.async()`, a
///     `coll::request` whose `status()` has them.
/// @throws coll::error  If the message is longer or has another type, a rank is lost, no rank is
///     left to send, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::status_on<On> recv(On&& on, Data&& data, any_source_t peer, detail::tag_filter tag = 0,
                           std::source_location where = std::source_location::current()) {
  return coll::recv_up_to<T>(on, std::forward<Data>(data), peer, tag, where);
}

/// Receives the next message from `peer`, whatever its tag. It is `coll::recv_up_to` with that
/// wildcard.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @param on     `comm` or `comm.async()`, each optionally with `.within(deadline)`.
/// @param data   A contiguous range or one object, of the type that was sent and at least as long.
/// @param peer   The sender. It may be this rank, or `coll::no_rank`, which receives nothing.
/// @param tag    `coll::any_tag`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The message's `source`, `tag` and `count`; or if `on` is `comm.async()`, a
///     `coll::request` whose `status()` has them.
/// @throws coll::error  If `peer` is out of range, the message is longer or has another type, a
///     rank is lost, or the deadline passes.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::status_on<On> recv(On&& on, Data&& data, int peer, any_tag_t tag,
                           std::source_location where = std::source_location::current()) {
  return coll::recv_up_to<T>(on, std::forward<Data>(data), peer, tag, where);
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
