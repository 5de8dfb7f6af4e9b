#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "../detail/host_context.hpp"
#include "../detail/launchers.hpp"
#include "../net/automatic.hpp"
#include "../net/connected_job.hpp"
#include "../net/thread_team.hpp"
#include "communicator.hpp"
#include "options.hpp"

namespace coll {

/// Meets the other ranks that the options, the `COLL_` variables or the launcher describe; with
/// none of those, this process is the only rank. The transport is the one named, or else the best
/// that works, pair by pair.
template <net::transport Transport = net::automatic>
[[nodiscard]] basic_communicator<Transport> connect(const options& given = {}) {
  return detail::host_context::make_world<Transport>(
      detail::start_job<Transport>(detail::read_settings(given)));
}

/// Meets the other ranks through an all-gather that the application already has, which is called
/// twice and not kept. `all_gather(mine, all)` must fill `all` with every rank's `mine`, in rank
/// order; they are all of one size. Rank, size, root and token are not read from the options or the
/// environment.
template <net::transport Transport = net::automatic,
          std::invocable<std::span<const std::byte>, std::span<std::byte>> AllGather>
[[nodiscard]] basic_communicator<Transport> connect_through(int rank, int size,
                                                            AllGather&& all_gather,
                                                            const options& given = {}) {
  detail::all_gather_channel channel(
      size, [&](auto mine, auto all) { std::invoke(all_gather, mine, all); });
  detail::settings own;
  detail::venue place = detail::introduce_application(channel, rank, size, given, own);
  return detail::host_context::make_world<Transport>(detail::start_job<Transport>(own, &place));
}

/// Runs `body` on `ranks` new threads, each with its own communicator, and waits for all of them.
/// If any throws, this rethrows the root cause. Rank, size, root and token are not read from the
/// options or the environment.
template <net::transport Transport = net::automatic,
          std::invocable<basic_communicator<Transport>&> Body>
void run(int ranks, Body&& body, const options& given = {}) {
  detail::thread_team team(ranks, given);
  team.run([&](const detail::settings& own, detail::venue& place, detail::thread_launch& launch) {
    auto comm = detail::host_context::make_world<Transport>(
        detail::start_job<Transport>(own, &place, &launch));
    try {
      std::invoke(body, comm);
    } catch (...) {
      team.record_failure();  // Before the communicator goes, which makes the others fail too.
    }
  });
}

}  // namespace coll
