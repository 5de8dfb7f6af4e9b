#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "../base/bits.hpp"
#include "../base/text.hpp"

namespace coll::detail {

using clock = std::chrono::steady_clock;

/// Any longer time, infinity included, counts as this long: 34 years.
inline constexpr std::chrono::seconds longest_time{1 << 30};

/// A time in the clock's units. It works on the bits, because the caller may trap floating-point
/// exceptions, and may have told the compiler that there is no infinity.
inline clock::duration to_ticks(const seconds& time) {
  __extension__ using wide = unsigned __int128;
  const auto bits = bit_cast<std::uint64_t>(time);
  const int exponent = static_cast<int>(bits >> 52 & 0x7FFU) - 1023;
  if (bits >> 63 != 0 || exponent < -31) return {};
  if (exponent >= 30) return longest_time;
  const std::uint64_t one = std::uint64_t{1} << 52;
  const wide scaled = static_cast<wide>((bits & (one - 1)) | one) * clock::period::den;
  return clock::duration(static_cast<clock::rep>(((scaled >> (51 - exponent)) + 1) / 2));
}

/// The time for which a thread has been waiting. It starts at the first advance(), and stands
/// still while the process is suspended.
class stopwatch {
 public:
  [[nodiscard]] clock::duration elapsed() const { return elapsed_; }

  /// Counts the time since the last call, and returns the part that it takes for a suspension.
  clock::duration advance(clock::time_point now) {
    const clock::time_point before = std::exchange(last_, now);
    if (before == clock::time_point()) return {};
    const clock::duration counted = std::min<clock::duration>(now - before, longest_step);
    elapsed_ += counted;
    return now - before - counted;
  }

 private:
  /// A waiter that is running looks far more often than this.
  static constexpr std::chrono::milliseconds longest_step{250};

  clock::time_point last_;
  clock::duration elapsed_{};
};

/// When a late rank is due its warning, in a call that may wait for `allowed`.
inline clock::duration warning_time(const seconds& allowed) {
  return std::min<clock::duration>(to_ticks(allowed) / 2, std::chrono::minutes(1));
}

/// A call's deadline. It starts at the first stall, so that a call without one reads no clock.
class deadline : public stopwatch {
 public:
  deadline() = default;
  explicit deadline(const seconds& allowed) : allowed_(allowed) {}

  /// Assigning a new one would copy it by way of the stack, and wait for that.
  void restart(const seconds& allowed) {
    stopwatch::operator=({});
    allowed_ = allowed;
    warned_ = false;
  }

  [[nodiscard]] seconds allowed() const { return allowed_; }
  [[nodiscard]] bool has_passed() const { return elapsed() > to_ticks(allowed_); }

  /// True once, when a late rank is due its warning.
  bool turns_overdue() {
    return elapsed() > warning_time(allowed_) && !std::exchange(warned_, true);
  }

 private:
  seconds allowed_{};
  bool warned_ = false;
};

}  // namespace coll::detail
