#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <exception>
#include <utility>

namespace coll::detail {

/// A number that threads of one process can sleep on. Unlike std::atomic::wait it shares no table
/// with other code, and unlike a condition variable it can be destroyed in a forked child.
class signal_word {
 public:
  /// The acquire pairs with the release in advance().
  [[nodiscard]] std::uint32_t value() const { return word_.load(std::memory_order_acquire) / 2; }

  void advance() {
    std::uint32_t seen = word_.load(std::memory_order_relaxed);
    while (!word_.compare_exchange_weak(seen, (seen | sleepers) + 1, std::memory_order_acq_rel)) {
    }
    if ((seen & sleepers) != 0) futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  /// Returns once value() is not `old`.
  void await_change(std::uint32_t old) {
    // A wake costs several yields, and a short call ends within a few.
    for (int yields = 0; yields < 20 && value() == old; ++yields) ::sched_yield();
    while (value() == old) {
      std::uint32_t expected = 2 * old;
      word_.compare_exchange_strong(expected, expected | sleepers, std::memory_order_relaxed);
      futex(FUTEX_WAIT_PRIVATE, 2 * old | sleepers);
    }
  }

 private:
  static constexpr std::uint32_t sleepers = 1;

  void futex(int operation, std::uint32_t argument) {
    ::syscall(SYS_futex, &word_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<std::uint32_t> word_{};
};

/// What a request waits for.
class task {
 public:
  task() = default;
  task(const task&) = delete;
  task& operator=(const task&) = delete;
  virtual ~task() = default;

  [[nodiscard]] bool is_done() const { return done_.value() != 0; }

  /// Returns once it is done.
  virtual void await() noexcept { done_.await_change(0); }

  /// Given is_done().
  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void complete(std::exception_ptr failure = nullptr) {
    failure_ = std::move(failure);
    done_.advance();
  }

 private:
  signal_word done_;
  std::exception_ptr failure_;
};

}  // namespace coll::detail
