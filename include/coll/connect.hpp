#pragma once

#include <concepts>
#include <functional>

#include "../detail/settings.hpp"
#include "../net/automatic.hpp"
#include "../net/connected_job.hpp"
#include "../net/thread_team.hpp"
#include "communicator.hpp"
#include "options.hpp"

namespace coll {

/// Meets the other ranks that the options or the environment describe; with neither, this process
/// is the only rank. The transport is the one named, or else the best that works, pair by pair.
template <net::transport Transport = net::automatic>
[[nodiscard]] basic_communicator<Transport> connect(const options& given = {}) {
  return detail::access::make_world<Transport>(
      detail::start_job<Transport>(detail::read_settings(given)));
}

/// Runs `body` on `ranks` new threads, each with its own communicator, and waits for all of them.
/// If any throws, this rethrows the root cause. Rank, size, root and token are not read from the
/// options or the environment.
template <net::transport Transport = net::automatic,
          std::invocable<basic_communicator<Transport>&> Body>
void run(int ranks, Body&& body, const options& given = {}) {
  detail::thread_team team(ranks, given);
  team.run([&](const detail::settings& own, detail::thread_launch& launch) {
    auto comm = detail::access::make_world<Transport>(detail::start_job<Transport>(own, &launch));
    try {
      std::invoke(body, comm);
    } catch (...) {
      team.record_failure();  // Before the communicator goes, which makes the others fail too.
    }
  });
}

}  // namespace coll
