#pragma once

#include <exception>
#include <functional>
#include <mutex>

#include "../../detail/os/thread.hpp"
#include "connected_job.hpp"

namespace coll::detail {

/// Starts ranks as threads of this process, and keeps the exception that best explains a failure.
template <class = void>
class thread_team {
 public:
  /// Calls `rank_main(rank)` on each of the threads, waits for them, and rethrows that exception.
  void run(int ranks, const std::function<void(int)>& rank_main) {
    stable_list<program_thread> threads;
    int rank = 0;
    try {
      if (ranks > 1) prepare(ranks);
      for (; rank < ranks; ++rank) {
        threads.append().start([this, &rank_main, rank] {
          try {
            rank_main(rank);
          } catch (...) {
            record_failure();
            launch.cancelled = true;
          }
        });
      }
    } catch (...) {
      keep(std::make_exception_ptr(start_up_error(rank)), false);
      launch.cancelled = true;
    }
    for (auto& [index, thread] : threads) thread.join();
    if (failure_) std::rethrow_exception(failure_);
  }

  /// Where the ranks meet. Rank 0 gets the socket.
  root_endpoint endpoint_for(int rank) {
    return {.text = where_.text(),
            .token = token_,
            .socket = rank == 0 ? std::move(socket_) : descriptor(),
            .addresses = {where_}};
  }

  /// Call while handling a rank's exception.
  void record_failure() {
    try {
      throw;
    } catch (const error& thrown) {
      const bool is_echo = thrown.code() == errc::peer_lost || thrown.code() == errc::aborted;
      keep(std::current_exception(), is_echo);
    } catch (...) {
      keep(std::current_exception(), false);
    }
  }

  thread_launch launch{std::make_shared<mapping_table<>>()};

 private:
  void prepare(int ranks) {
    while (std::ssize(launch.networks) < ranks) launch.networks.append(new network);
    token_ = random_token();
    socket_ = listen_locally();
    where_ = address::of(socket_.get());
  }

  /// The first wins, but an error that may only echo another rank's yields to one that does not.
  void keep(const std::exception_ptr& thrown, bool is_echo) {
    const std::lock_guard lock(mutex_);
    if (failure_ && (is_echo || !failure_is_echo_)) return;
    failure_ = thrown;
    failure_is_echo_ = is_echo;
  }

  descriptor socket_;
  address where_;
  std::string token_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  bool failure_is_echo_ = false;
};

}  // namespace coll::detail
