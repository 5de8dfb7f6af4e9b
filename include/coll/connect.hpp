#pragma once

/// @file
/// Starting a job: `connect` for ranks that are processes, and `run` for ranks that are threads.

#include <concepts>
#include <cstddef>
#include <deque>  // Programs written against 0.1 may get it from here.
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "../net/automatic.hpp"
#include "../net/job/start_up.hpp"
#include "communicator.hpp"
#include "options.hpp"
#ifndef COLL_SEPARATE_COMPILATION
#include "../net/job/start_up_impl.hpp"
#endif

namespace coll {

/// Meets the other ranks of the job, and returns a communicator of all of them. Every rank must
/// call it.
///
/// The rank, the size and the way to rank 0 come from `given`, or else from `COLL_RANK`,
/// `COLL_SIZE` and `COLL_ROOT`, or else from the launcher: `coll-run`, `mpirun`, `srun` or
/// `torchrun`. With none of those, this process is the only rank.
///
/// @tparam Transport  How bytes travel. By default, shared memory within a host, and TCP or RDMA
/// beyond.
/// @param given  Settings, each of which wins over its environment variable.
/// @return  The communicator "world". It keeps one sleeping thread, which watches for faults.
/// @throws coll::error  `bootstrap` if the ranks cannot meet in time or a variable is malformed;
///   `invalid_argument` for a bad field of `given`; `resource` if the process is short of
///   something.
template <net::transport Transport = net::automatic>
[[nodiscard]] basic_communicator<Transport> connect(const options& given = {}) {
  return detail::access::make<Transport>(
      detail::join_job(detail::transport_kind::of<Transport>(), given));
}

/// Like `connect`, for ranks that can already talk: they meet through an all-gather that the
/// application has. The rank, size, root and token are not read from `given` or the environment.
///
/// @tparam Transport  As for `connect`.
/// @param rank  This rank, from 0 to `size - 1`.
/// @param size  How many ranks call this.
/// @param all_gather  `all_gather(mine, all)` must fill `all` with every rank's `mine`, in rank
///   order; they are all of one size. It is called twice, and is not kept.
/// @param given  Settings, each of which wins over its environment variable.
/// @return  A communicator of those ranks.
/// @throws coll::error  As `connect` does.
template <net::transport Transport = net::automatic,
          std::invocable<std::span<const std::byte>, std::span<std::byte>> AllGather>
[[nodiscard]] basic_communicator<Transport> connect_through(int rank, int size,
                                                            AllGather&& all_gather,
                                                            const options& given = {}) {
  detail::all_gather_channel<> channel(
      size, [&](auto mine, auto all) { std::invoke(all_gather, mine, all); });
  return detail::access::make<Transport>(detail::join_job_through(
      detail::transport_kind::of<Transport>(), given, channel, {rank, size, "the application"}));
}

/// Runs a job inside this process: calls `body` on `ranks` new threads, each with its own
/// communicator, and waits for all of them. The rank, size, root and token are not read from
/// `given` or the environment.
///
/// @tparam Transport  As for `connect`.
/// @param ranks  How many threads; at least 1.
/// @param body  Called as `body(comm)` on every thread at once.
/// @param given  Settings, each of which wins over its environment variable.
/// @throws coll::error  If the ranks cannot start. If bodies throw, this rethrows the
///   exception that is the root cause, of whatever type.
template <net::transport Transport = net::automatic,
          std::invocable<basic_communicator<Transport>&> Body>
void run(int ranks, Body&& body, const options& given = {}) {
  const auto rank_main = [&](std::unique_ptr<detail::host_engine> engine,
                             const auto& on_exception) {
    auto comm = detail::access::make<Transport>(std::move(engine));
    try {
      std::invoke(body, comm);
    } catch (...) {
      on_exception();
    }
  };
  detail::run_threads(detail::transport_kind::of<Transport>(), given, ranks, rank_main);
}

}  // namespace coll
