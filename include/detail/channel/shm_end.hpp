#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../os/futex.hpp"
#include "../schedule/thresholds.hpp"
#include "shm_layout.hpp"

namespace coll::detail {

/// A `shm_layout` as one of its two ends sees it: where each part lies, and how to sleep and wake.
class shm_end : public shm_layout {
 public:
  explicit operator bool() const { return pool_ != nullptr; }

  [[nodiscard]] loan_flags& own_flags() const { return mine_->flags; }
  [[nodiscard]] const loan_flags& peer_flags() const { return theirs_->flags; }

  /// Sleeps until the peer posts or releases, for at most `limit`.
  ///
  /// wake() has no fence before it looks at the flag, since every message would pay for one. The
  /// yield gives the peer's last store time to land, and `limit` bounds the cost if it has not.
  template <class Ready>
  void sleep_unless(Ready&& ready, std::chrono::microseconds limit) {
    mine_->asleep.store(1, std::memory_order_seq_cst);
    yield_processor();
    if (!ready()) futex_wait(mine_->asleep, 1, limit);
    mine_->asleep.store(0, std::memory_order_relaxed);
  }

 protected:
  shm_end() = default;
  shm_end(std::span<std::byte> memory, bool lower)
      : mine_(reinterpret_cast<side*>(memory.data()) + (lower ? 0 : 1)),
        theirs_(reinterpret_cast<side*>(memory.data()) + (lower ? 1 : 0)),
        pool_(memory.data() + control_bytes) {}

  [[nodiscard]] side& mine() const { return *mine_; }
  [[nodiscard]] side& theirs() const { return *theirs_; }

  [[nodiscard]] std::byte* address(std::uint32_t buffer) const {
    return pool_ + buffer * message_capacity;
  }

  [[nodiscard]] std::byte* overflow(bool is_own, std::uint32_t message) const {
    const bool is_lower = (mine_ < theirs_) == is_own;
    return pool_ - (is_lower ? 2 : 1) * overflow_area + message % cells * overflow_bytes;
  }

  void wake() const {
    if (theirs_->asleep.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake_sleeper();
    }
  }

 private:
  [[gnu::cold, gnu::noinline]] void wake_sleeper() const {
    theirs_->asleep.store(0, std::memory_order_relaxed);
    futex_wake(theirs_->asleep);
  }

  side* mine_ = nullptr;
  side* theirs_ = nullptr;
  std::byte* pool_ = nullptr;
};

}  // namespace coll::detail
