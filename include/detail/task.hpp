#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>
#include <exception>
#include <memory>
#include <utility>

#include "../coll/request.hpp"
#include "ledger.hpp"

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

  /// Returns once value() is not `old`. Given a `limit`, it returns after that, or on a signal,
  /// too.
  void await_change(std::uint32_t old, const timespec* limit = nullptr) {
    // A wake costs several yields, and a short call ends within a few.
    for (int yields = 0; yields < 20 && value() == old; ++yields) ::sched_yield();
    while (value() == old) {
      std::uint32_t expected = 2 * old;
      word_.compare_exchange_strong(expected, expected | sleepers, std::memory_order_relaxed);
      futex(FUTEX_WAIT_PRIVATE, 2 * old | sleepers, limit);
      if (limit != nullptr) return;
    }
  }

 private:
  static constexpr std::uint32_t sleepers = 1;

  void futex(int operation, std::uint32_t argument, const timespec* limit = nullptr) {
    ::syscall(SYS_futex, &word_, operation, argument, limit, nullptr, 0);
  }

  std::atomic<std::uint32_t> word_{};
};

/// A call that another thread may finish.
class task : public pending_call {
 public:
  /// Set if it is behind a request, which a forked child may have. There, nothing runs.
  std::shared_ptr<const ledger> book;

  [[nodiscard]] bool is_done() const { return done_.value() != 0; }
  [[nodiscard]] bool is_running() const final { return !is_done() && !book->is_disowned(); }

  void await() noexcept override { done_.await_change(0); }

  /// For a task that is behind a request: sleeps until it is done, for at most `limit`.
  void doze(const timespec& limit) { done_.await_change(0, &limit); }

  void throw_if_failed() const final {
    if (!is_done()) throw error(*book->failure());
    if (failure_) std::rethrow_exception(failure_);
  }

  void forget_failure() noexcept final {
    if (is_done()) failure_ = nullptr;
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
