#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "../base/cpu.hpp"
#include "../os/process.hpp"
#include "../state/deadline.hpp"

namespace coll::detail {

/// Paces a wait: spin, then yield, then sleep.
class backoff {
 public:
  /// A waiting rank has the histories compared after `first_report`, and then at each interval.
  static constexpr std::chrono::milliseconds first_report{100};
  static constexpr std::chrono::milliseconds report_interval{200};

  explicit backoff(bool crowded) : crowded_(crowded) {}

  /// Lets a moment pass. Once it is time to sleep, it returns for how long instead: the caller
  /// knows what to sleep on.
  [[nodiscard]] std::optional<std::chrono::microseconds> pass(clock::time_point now) const {
    const clock::duration waited = now - start_;
    if (waited < spin_time && !crowded_) {
      pause_processor();
      return std::nullopt;
    }
    if (waited < yield_time) {
      yield_processor();
      return std::nullopt;
    }
    return std::min(std::chrono::duration_cast<std::chrono::microseconds>(waited / 2), longest_nap);
  }

  /// Whether it is time to report the stall again.
  bool is_due(clock::time_point now) {
    if (now - start_ < next_report_) return false;
    next_report_ = now - start_ + report_interval;
    return true;
  }

 private:
  /// A futex wake costs about 8 us and a yield 1 us, so each phase ends well after it has paid.
  static constexpr std::chrono::microseconds spin_time{20};
  static constexpr std::chrono::microseconds yield_time{1000};
  /// Bounds how late a sleeper notices a diagnosis, a closed link or its deadline.
  static constexpr std::chrono::microseconds longest_nap{20'000};

  bool crowded_;
  clock::time_point start_ = clock::now();
  clock::duration next_report_ = first_report;
};

}  // namespace coll::detail
