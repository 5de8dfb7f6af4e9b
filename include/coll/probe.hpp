#pragma once

/// @file
/// Probes: the sender, tag and size of a message, before it is received.

#include <optional>
#include <source_location>

#include "../detail/call/p2p_call.hpp"
#include "communicator.hpp"
#include "message_status.hpp"

namespace coll {

/// Waits for a message that no receive has matched, and reports it without receiving it.
///
/// The counterpart is `MPI_Probe`. The next receive with the reported sender and tag gets that very
/// message. If several threads receive, that may be another thread's.
///
/// @code{.cpp}
/// const coll::message_status next = coll::probe(comm, coll::any_source, tag);
/// std::vector<double> values(next.count);
/// coll::recv(comm, values, next.source, next.tag);
/// @endcode
///
/// @param on     Where the call runs: `comm` or `comm.async()`, each optionally with
///               `.within(deadline)`. A GPU is a compile error.
/// @param peer   The sender, or `coll::any_source`. It may be this rank. For `coll::no_rank` the
///               call returns at once, with a `count` of 0.
/// @param tag    The tag that the sender gave, or `coll::any_tag`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The message's `source`, `tag` and `count`, which is in the sender's elements; or if `on`
///     is `comm.async()`, a `coll::request` whose `status()` has them.
/// @throws coll::error  If `peer` is out of range, a rank is lost, no rank is left to send, or the
///     deadline passes.
template <detail::execution_place On>
detail::status_on<On> probe(On&& on, detail::source_filter peer, detail::tag_filter tag = 0,
                            std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  if constexpr (detail::check_matches<decltype(executor)>()) {
    return executor.match(detail::probe_matching(peer, tag, where));
  } else {
    return {};
  }
}

/// Reports a message that has come and that no receive has matched, if there is one. It does not
/// wait.
///
/// The counterpart is `MPI_Iprobe`. A message that has been sent may be missed at first, but is
/// found if the call is repeated. A loop of these calls has no deadline, and senders that have left
/// are no error. A dead rank is one.
///
/// @code{.cpp}
/// if (const auto next = coll::try_probe(comm, coll::any_source, coll::any_tag)) serve(*next);
/// @endcode
///
/// @param on     `comm`. `comm.async()` or a GPU is a compile error.
/// @param peer   The sender, `coll::any_source` or `coll::no_rank`, as for `coll::probe`.
/// @param tag    The tag that the sender gave, or `coll::any_tag`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return What `coll::probe` would return, or nothing if that would have to wait.
/// @throws coll::error  If `peer` is out of range, or the communicator has failed.
template <detail::execution_place On>
[[nodiscard]] std::optional<message_status> try_probe(
    On&& on, detail::source_filter peer, detail::tag_filter tag = 0,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  if constexpr (detail::check_returns<decltype(executor)>()) {
    return executor.engine().try_probe(detail::probe_matching(peer, tag, where));
  } else {
    return {};
  }
}

}  // namespace coll
