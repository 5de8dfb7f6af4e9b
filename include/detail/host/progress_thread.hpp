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
/// *parked*, which it is once it has found nothing to do, or a caller in a long wait. Otherwise it
/// looks for work after a nap, and its naps grow while callers finish their calls themselves.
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
  /// A look takes about 10 us from the core that it runs on.
  static constexpr std::chrono::microseconds shortest_nap{50};
  static constexpr std::chrono::microseconds longest_nap{1000};

  void run() {
    std::chrono::microseconds nap = shortest_nap;
    for (std::uint32_t answered = wakeup_.value() - 1;;) {
      const std::uint32_t seen = wakeup_.value();
      const bool is_last = is_stopping_;
      const bool is_woken = std::exchange(answered, seen) != seen;
      finding found = finding::left_to_caller;
      if (!has_caller_.exchange(false) || is_woken || is_last) {
        is_parked_ = !is_woken;  // Before it looks, so that work which it misses wakes it.
        found = serve_();
        if (is_last) return;
        const bool is_spare =
            found == finding::nothing || (found == finding::left_to_caller && nap == longest_nap);
        if (is_parked_ && is_spare) wakeup_.await_change(seen);
        is_parked_ = false;
      }
      nap = found == finding::left_to_caller ? std::min(2 * nap, longest_nap) : shortest_nap;
      const timespec length = to_timespec(nap);
      if (wakeup_.value() == seen) wakeup_.sleep_on(seen, &length);
    }
  }

  std::function<finding()> serve_;
  std::atomic<bool> is_parked_{};
  std::atomic<bool> has_caller_{};
  std::atomic<bool> is_stopping_{};
  event_count wakeup_;
  background_thread thread_;
};

}  // namespace coll::detail
