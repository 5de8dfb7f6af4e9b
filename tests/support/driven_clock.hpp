#pragma once

#include <chrono>

namespace test {

/// While this lives, the test's process and all that it forks go by a simulated clock, on which
/// work takes no time. The clock moves only when every one of their threads is asleep, and then to
/// the end of the shortest sleep. A time measured on it is therefore the sum of the waits that the
/// library and the test chose to make, whatever else the machine is doing.
///
/// Make it first in a test case, before any thread, communicator or descriptor. A job that never
/// sleeps stops the clock: to interrupt one, use pause_in_real_time().
class driven_clock {
 public:
  /// It runs at most this many times as fast as the machine's clock. The kernel's own delays, such
  /// as a packet's on loopback, look like sleep, and are magnified by as much.
  static constexpr int top_speed = 4;

  driven_clock();
  driven_clock(const driven_clock&) = delete;
  driven_clock& operator=(const driven_clock&) = delete;
  ~driven_clock();

  [[nodiscard]] static bool is_in_use();

 private:
  int driver_;  ///< The process that moves the clock.
};

/// Sleeps by the machine's clock, so that it can end while other threads are at work.
void pause_in_real_time(std::chrono::microseconds time);

/// Stops this rank's whole process for a while, as SIGSTOP and SIGCONT would.
void freeze(std::chrono::milliseconds time);

}  // namespace test
