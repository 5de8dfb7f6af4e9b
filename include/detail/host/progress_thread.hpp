#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "../base/immovable.hpp"
#include "../os/background_thread.hpp"
#include "../os/futex.hpp"

namespace coll::detail {

/// The thread that moves asynchronous calls on while no caller waits for them.
///
/// Waking a thread costs more than a short call does. So a new call wakes this one only if it is
/// *parked*. Otherwise it looks for work after a *quiet* nap, which is one in which no caller has
/// finished all the work. It parks if it then finds nothing to do, or a caller in a long wait.
///
/// Its naps grow while callers finish their calls themselves. A long nap that was not quiet is
/// followed by a short one. Without that, a caller that computes for less than a nap before each
/// wait would never be helped.
class progress_thread : immovable {
 public:
  enum class finding : std::uint8_t { nothing, left_to_caller, served };

  ~progress_thread() { stop(); }

  [[nodiscard]] bool is_started() const { return thread_.is_started(); }
  [[nodiscard]] bool is_stopping() const { return is_stopping_; }

  /// `serve` must look for work under the lock under which work is added, and must leave none once
  /// the thread is stopping.
  void start(std::function<finding()> serve, std::size_t stack = background_thread::usual_stack) {
    serve_ = std::move(serve);
    thread_.start([this] { run(); }, stack);
  }

  void stop() {
    is_stopping_ = true;
    wake();
    thread_.join();
  }

  /// Work has been added, or left by a caller, and can wait for the end of a nap.
  void notify() {
    if (is_parked_) wake();
  }

  /// Somebody is waiting for this thread.
  void wake() { wakeup_.advance(); }

  /// A caller has finished all the work that there was.
  void note_caller() { has_caller_.store(true, std::memory_order_relaxed); }

 private:
  using microseconds = std::chrono::microseconds;

  /// On a virtual machine, the end of a nap takes about 25 us from the core, and so from every rank
  /// that waits for this one. With a nap every millisecond, an exchange is up to 10% slower.
  static constexpr microseconds shortest_nap{50};
  static constexpr microseconds long_nap{1000};
  static constexpr microseconds longest_nap{8000};
  /// Parking makes the naps short again, so this many long ones in a row may be quiet without it.
  static constexpr std::size_t most_quiet_naps = 16;

  /// A long nap grows by a sixteenth of the time that passes, which bounds the overlap that is lost
  /// when the program next leaves a call to this thread.
  static microseconds grown(microseconds nap) {
    return std::min(nap + (nap < long_nap ? nap : nap / 16), longest_nap);
  }

  void run() {
    microseconds nap = shortest_nap;
    std::size_t quiet_naps = 0;
    for (std::uint32_t answered = wakeup_.value() - 1;;) {
      const std::uint32_t seen = wakeup_.value();
      const bool is_last = is_stopping_;
      const bool is_woken = std::exchange(answered, seen) != seen;
      const bool is_long = nap >= long_nap;
      quiet_naps = has_caller_.exchange(false) || is_woken ? 0 : quiet_naps + 1;
      finding found = finding::left_to_caller;
      if (quiet_naps != 0 || is_woken || is_last || (is_long && is_short_nap_quiet(seen))) {
        // Before it looks, so that work which it misses wakes it.
        is_parked_ = quiet_naps > (is_long ? most_quiet_naps : 0);
        found = serve_();
        if (is_last) return;
        const bool parks = is_parked_ && (found == finding::nothing ||
                                          (found == finding::left_to_caller && is_long));
        if (parks) wakeup_.await_change(seen);
        if (parks || found == finding::served) nap = shortest_nap;
        is_parked_ = false;
      }
      if (found == finding::left_to_caller && !is_woken) nap = grown(nap);
      sleep(seen, nap);
    }
  }

  bool is_short_nap_quiet(std::uint32_t seen) {
    sleep(seen, shortest_nap);
    return !has_caller_.exchange(false);
  }

  void sleep(std::uint32_t seen, microseconds nap) {
    const timespec length = to_timespec(nap);
    if (wakeup_.value() == seen) wakeup_.sleep_on(seen, &length);
  }

  std::function<finding()> serve_;
  std::atomic<bool> is_parked_{};
  std::atomic<bool> has_caller_{};
  std::atomic<bool> is_stopping_{};
  event_count wakeup_;
  background_thread thread_;
};

}  // namespace coll::detail
