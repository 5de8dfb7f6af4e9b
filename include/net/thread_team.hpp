#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "../coll/error.hpp"
#include "../detail/settings.hpp"
#include "connected_job.hpp"

namespace coll::detail {

/// Starts ranks as threads of this process, and keeps the exception that best explains a failure.
class thread_team {
 public:
  thread_team(int ranks, const options& given) : settings_(read_common_settings(given)) {
    if (ranks < 1 || ranks > most_ranks) {
      throw error(errc::invalid_argument, {},
                  concat("coll: run needs from 1 to ", most_ranks, " ranks, not ", ranks));
    }
    settings_.size = ranks;
    settings_.launcher = "coll::run";
  }

  void run(const std::function<void(const settings&, venue&, thread_launch&)>& rank_main) {
    std::vector<std::thread> threads;
    try {
      if (settings_.size > 1) open_port();
      threads.reserve(static_cast<std::size_t>(settings_.size));
      for (settings own = settings_; own.rank < own.size; ++own.rank) {
        threads.emplace_back([this, &rank_main, own] {
          try {
            venue place{.text = where_.text(), .token = token_, .addresses = {where_}};
            if (own.rank == 0) place.socket = std::move(socket_);
            rank_main(own, place, launch_);
          } catch (...) {
            record_failure();
            launch_.cancelled = true;
          }
        });
      }
    } catch (...) {
      keep(std::make_exception_ptr(start_up_error(static_cast<int>(threads.size()))), false);
      launch_.cancelled = true;
    }
    for (std::thread& thread : threads) thread.join();
    if (failure_) std::rethrow_exception(failure_);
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

 private:
  void open_port() {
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

  settings settings_;
  descriptor socket_;
  address where_;
  std::string token_;
  thread_launch launch_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  bool failure_is_echo_ = false;
};

}  // namespace coll::detail
