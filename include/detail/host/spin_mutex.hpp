#pragma once

#include <atomic>

#include "../channel/backoff.hpp"

namespace coll::detail {

/// A mutex that is unlocked by a plain store. std::mutex has a fence there, which after a send
/// waits until the message's cache line has been taken from the peer. In return, a waiter has to
/// poll.
class spin_mutex {
 public:
  /// The acquire pairs with the release in unlock().
  [[nodiscard]] bool try_lock() { return !is_locked_.exchange(true, std::memory_order_acquire); }

  void lock() {
    if (!try_lock()) poll();
  }

  void unlock() { is_locked_.store(false, std::memory_order_release); }

 private:
  /// It yields from the start, since the holder may be waiting for this core.
  [[gnu::noinline]] void poll() {
    for (const backoff pace(true); !try_lock();) {
      if (const auto nap = pace.pass(clock::now())) sleep_for(*nap / 8);
    }
  }

  std::atomic<bool> is_locked_{};
};

}  // namespace coll::detail
