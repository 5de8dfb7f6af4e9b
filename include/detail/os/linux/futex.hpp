#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>

#include "../process.hpp"

// Sleeping on futexes.
namespace coll::detail {

/// Sleeps while `word` is `expected`, for at most `limit`. The word may be in shared memory.
inline void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                       std::chrono::microseconds limit) {
  const timespec length = to_timespec(limit);
  ::syscall(SYS_futex, &word, FUTEX_WAIT, expected, &length, nullptr, 0);
}

inline void futex_wake(std::atomic<std::uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

/// A number that threads of one process can sleep on. Unlike std::atomic::wait it shares no table
/// with other code, and unlike a condition variable it can be destroyed in a forked child.
class event_count {
 public:
  /// The acquire pairs with the release in advance().
  [[nodiscard]] std::uint32_t value() const { return word_.load(std::memory_order_acquire) / 2; }

  void advance() {
    std::uint32_t seen = word_.load(std::memory_order_relaxed);
    while (!word_.compare_exchange_weak(seen, (seen | sleepers) + 1, std::memory_order_acq_rel)) {
    }
    if ((seen & sleepers) != 0) futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  /// Returns once value() is not `old`. Given a `limit`, it returns after that, or on a signal,
  /// too.
  void await_change(std::uint32_t old, const timespec* limit = nullptr) {
    // A wake costs several yields, and a short call ends within a few.
    for (int yields = 0; yields < 20 && value() == old; ++yields) yield_processor();
    while (value() == old) {
      sleep_on(old, limit);
      if (limit != nullptr) return;
    }
  }

  /// Sleeps at once while value() is `old`, for at most `limit`. A signal may cut it short.
  void sleep_on(std::uint32_t old, const timespec* limit) {
    std::uint32_t expected = 2 * old;
    word_.compare_exchange_strong(expected, expected | sleepers, std::memory_order_relaxed);
    futex(FUTEX_WAIT_PRIVATE, 2 * old | sleepers, limit);
  }

 private:
  static constexpr std::uint32_t sleepers = 1;

  void futex(int operation, std::uint32_t argument, const timespec* limit = nullptr) {
    ::syscall(SYS_futex, &word_, operation, argument, limit, nullptr, 0);
  }

  std::atomic<std::uint32_t> word_{};
};

}  // namespace coll::detail
