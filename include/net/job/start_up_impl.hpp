#pragma once

#include <memory>
#include <string>
#include <utility>

#include "../../detail/config/settings.hpp"
#include "../../detail/host/context.hpp"
#include "../bootstrap/rank_claim.hpp"
#include "connected_job.hpp"
#include "lone_job.hpp"
#include "start_up.hpp"
#include "thread_team.hpp"

namespace coll::detail {

/// Meets the other ranks, and makes the communicator of all of them. `find` gives the place where
/// they meet. Throws only coll::error.
template <class = void>
std::unique_ptr<host_engine> make_world(const transport_kind& transport, const settings& given,
                                        const std::function<root_endpoint()>& find,
                                        thread_launch* launch = nullptr) {
  try {
    std::shared_ptr<job> owner;
    if (given.size == 1) {
      owner = std::make_shared<lone_job<>>(given);
    } else {
      // A forked child has the object but not its thread, and must not speak for its parent.
      std::unique_ptr<job> joined(new connected_job<>(transport, given, find(), launch));
      // Not before, since two processes that are given one rank must both be named.
      const std::shared_ptr<rank_claim<>> claim(launch ? nullptr : new rank_claim<>);
      owner.reset(joined.release(), [parent = process_id(), claim](const job* made) {
        if (process_id() == parent) delete made;
      });
    }
    identity world{0, given.name, {}, true};
    for (int rank = 0; rank < given.size; ++rank) world.members.push_back(rank);
    return std::unique_ptr<host_engine>(new host_context<>(std::move(owner), std::move(world)));
  } catch (...) {
    throw start_up_error(given.rank);
  }
}

template <class>
std::unique_ptr<host_engine> join_job(const transport_kind& transport, const options& given) {
  settings resolved = read_settings(given, transport.name);
  try {
    rank_claim<>::refuse_if_taken(resolved);
    if (resolved.size == 0) ask_for_size(resolved);
  } catch (...) {
    throw start_up_error(resolved.rank);
  }
  return make_world(transport, resolved, [&] { return find_root(resolved); });
}

template <class>
std::unique_ptr<host_engine> join_job_through(const transport_kind& transport, const options& given,
                                              side_channel& channel, const placement& placed) {
  if (placed.size < 1 || placed.size > most_ranks || placed.rank < 0 ||
      placed.rank >= placed.size) {
    throw error(errc::invalid_argument, {},
                concat("coll: connect_through was given rank ", placed.rank, " of ", placed.size));
  }
  // A rank with a bad setting still takes part in the exchange, so that the others hear of it.
  settings resolved{{placed}};
  std::string trouble;
  try {
    resolved = read_settings(given, transport.name, &placed);
  } catch (const error& wrong) {
    if (placed.size == 1) throw;
    trouble = wrong.what();
  }
  return make_world(transport, resolved,
                    [&] { return exchange_endpoint(channel, resolved, trouble); });
}

template <class>
void run_threads(const transport_kind& transport, const options& given, int ranks,
                 const rank_body& body) {
  if (ranks < 1 || ranks > most_ranks) {
    throw error(errc::invalid_argument, {},
                concat("coll: run needs from 1 to ", most_ranks, " ranks, not ", ranks));
  }
  const placement placed{.size = ranks, .launcher = "coll::run"};
  const settings common = read_settings(given, transport.name, &placed);
  thread_team<> team;
  team.run(ranks, [&](int rank) {
    settings own = common;
    own.rank = rank;
    body(make_world(
             transport, own, [&] { return team.endpoint_for(rank); }, &team.launch),
         [&] { team.record_failure(); });
  });
}

}  // namespace coll::detail
