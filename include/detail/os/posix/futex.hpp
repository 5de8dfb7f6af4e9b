#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <utility>

#include "../process.hpp"

// Sleeping until a word of memory changes, with no futex.
namespace coll::detail {

/// Sleeps while `word` is `expected`, for at most `limit`. The word may be in shared memory.
///
/// A lock that processes share would stay locked when its holder is killed. So nothing wakes the
/// sleeper, and it returns early for its caller to look again.
inline void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                       std::chrono::microseconds limit) {
  if (word.load(std::memory_order_relaxed) == expected) sleep_for(limit / 8);
}

inline void futex_wake(std::atomic<std::uint32_t>& /*word*/) {}

/// A number that threads of one process can sleep on. Each sleeper brings its own condition
/// variable. So this shares no table with other code, it can be destroyed in a forked child, and a
/// thread that sees the number change may destroy it while advance() is still running.
class event_count {
 public:
  /// The acquire pairs with the releases in advance().
  [[nodiscard]] std::uint32_t value() const { return word_.load(std::memory_order_acquire) / one; }

  void advance() {
    std::uint32_t seen = word_.load(std::memory_order_acquire);
    // A forked child has the flags of its parent's sleepers, but not their threads.
    while (seen % one == 0 || process_.load(std::memory_order_relaxed) != process_id()) {
      if (word_.compare_exchange_weak(seen, seen - seen % one + one, std::memory_order_acq_rel))
        return;
    }
    const std::uint32_t count = lock();
    sleeper* next = std::exchange(first_, nullptr);
    word_.store(count + one, std::memory_order_release);  // The last use of this object.
    while (next != nullptr) std::exchange(next, next->next)->wake();
  }

  /// Returns once value() is not `old`. Given a `limit`, it returns after that too.
  void await_change(std::uint32_t old, const timespec* limit = nullptr) {
    // A wake costs several yields, and a short call ends within a few.
    for (int yields = 0; yields < 20 && value() == old; ++yields) yield_processor();
    while (value() == old) {
      sleep_on(old, limit);
      if (limit != nullptr) return;
    }
  }

  /// Sleeps at once while value() is `old`, for at most `limit`.
  void sleep_on(std::uint32_t old, const timespec* limit) {
    sleeper own;
    process_.store(process_id(), std::memory_order_relaxed);
    const std::uint32_t count = lock();
    if (count / one != old) return unlock(count);
    own.next = std::exchange(first_, &own);
    unlock(count);
    // If it is no longer listed, advance() is about to wake it, and it must last until then.
    if (!own.sleep(limit) && !delist(own)) own.sleep(nullptr);
  }

 private:
  // The word is the number times `one`, and these flags.
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t has_sleepers = 2;
  static constexpr std::uint32_t one = 4;

  struct sleeper {
    void wake() {
      const std::lock_guard held(mutex);
      is_woken = true;
      woken.notify_one();
    }

    /// Returns whether it was woken.
    bool sleep(const timespec* limit) {
      std::unique_lock held(mutex);
      const auto has_ended = [this] { return is_woken; };
      if (limit == nullptr) {
        woken.wait(held, has_ended);
        return true;
      }
      return woken.wait_for(
          held, std::chrono::seconds(limit->tv_sec) + std::chrono::nanoseconds(limit->tv_nsec),
          has_ended);
    }

    std::mutex mutex;
    std::condition_variable woken;
    bool is_woken = false;
    sleeper* next = nullptr;
  };

  /// Guards `first_`, and returns the word without its flags. The acquire pairs with the stores
  /// that unlock, and the release shows `process_` to advance().
  std::uint32_t lock() {
    for (;; yield_processor()) {
      const std::uint32_t seen = word_.fetch_or(locked, std::memory_order_acq_rel);
      if ((seen & locked) == 0) return seen - seen % one;
    }
  }

  void unlock(std::uint32_t count) {
    word_.store(count | (first_ != nullptr ? has_sleepers : 0), std::memory_order_release);
  }

  /// Returns whether it was still listed.
  bool delist(const sleeper& own) {
    const std::uint32_t count = lock();
    sleeper** link = &first_;
    while (*link != nullptr && *link != &own) link = &(*link)->next;
    const bool is_listed = *link != nullptr;
    if (is_listed) *link = own.next;
    unlock(count);
    return is_listed;
  }

  std::atomic<std::uint32_t> word_{};
  std::atomic<int> process_{};  ///< Whose threads have slept here.
  sleeper* first_ = nullptr;
};

}  // namespace coll::detail
