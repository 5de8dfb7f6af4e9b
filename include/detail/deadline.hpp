#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

#include "text.hpp"

namespace coll::detail {

using clock = std::chrono::steady_clock;

/// A signal may cut it short.
inline void sleep_for(std::chrono::microseconds time) {
  const timespec length{time.count() / 1'000'000, time.count() % 1'000'000 * 1000};
  ::nanosleep(&length, nullptr);
}

/// A call's deadline. It starts at the first stall, so that a call without one reads no clock, and
/// it stands still while the process is suspended.
class deadline {
 public:
  deadline() = default;
  explicit deadline(seconds allowed) : allowed_(allowed) {}

  [[nodiscard]] seconds allowed() const { return allowed_; }
  [[nodiscard]] bool has_passed() const { return waited_ > allowed_; }

  /// Returns the time that it has left out.
  clock::duration advance(clock::time_point now) {
    const clock::time_point before = std::exchange(last_, now);
    if (before == clock::time_point()) return {};
    const clock::duration counted = std::min<clock::duration>(now - before, longest_step);
    waited_ += counted;
    return now - before - counted;
  }

  /// True once, when a late rank is due its warning.
  bool turns_overdue() {
    return waited_ > std::min(allowed_ / 2, seconds(60)) && !std::exchange(warned_, true);
  }

 private:
  /// A waiter that is running looks far more often than this.
  static constexpr std::chrono::milliseconds longest_step{250};

  seconds allowed_{};
  clock::time_point last_;
  clock::duration waited_{};
  bool warned_ = false;
};

}  // namespace coll::detail
