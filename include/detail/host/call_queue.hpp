#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../os/background_thread.hpp"
#include "../os/thread.hpp"
#include "engine.hpp"
#include "task.hpp"

namespace coll::detail {

/// Runs a communicator's asynchronous collectives in the order made. Its thread starts with the
/// first, and sleeps when there are none.
class call_queue : immovable {
 public:
  ~call_queue() {
    stopping_ = true;
    wakeup_.advance();
    thread_.join();
  }

  /// The acquire pairs with the decrement in perform(), so the next call may run on any thread.
  [[nodiscard]] bool is_idle() const { return pending_.load(std::memory_order_acquire) == 0; }
  [[nodiscard]] bool has_unfinished() const { return unfinished_ != 0; }

  std::shared_ptr<task> push(std::unique_ptr<deferred_call> work, const call_state& state) {
    auto made = std::make_shared<queued_call>();
    made->work = std::move(work);
    made->history = state.shared_history();
    made->state = &state;
    if (state.facts().has_one_core_each) made->core = current_core();
    {
      const std::lock_guard lock(mutex_);
      if (!thread_.is_started())
        thread_.start([this] { serve(); }, background_thread::stack_like_caller());
      waiting_.push_back(made);
      ++pending_;
      ++unfinished_;
    }
    wakeup_.advance();
    return made;
  }

  /// As host_engine::try_take_turn().
  [[nodiscard]] bool try_take_turn() {
    if (!is_idle() || is_taken(turns_.value())) return false;
    turns_.advance();
    return true;
  }

  void end_turn() { turns_.advance(); }

  [[gnu::noinline]] void drain() {
    for (std::uint32_t seen = finished_.value(); !is_idle(); seen = finished_.value())
      finished_.await_change(seen);
  }

 private:
  struct queued_call final : task {
    /// A collective that has stalled says so in its history.
    std::size_t progress() override {
      return state->history().waits().current()[0].peer < 0 ? ++looks : looks;
    }

    /// The others make the same calls as a rule, so they are more likely late than absent.
    [[nodiscard]] std::chrono::milliseconds patience() const override {
      return std::chrono::seconds(2);
    }

    std::unique_ptr<deferred_call> work;
    float_environment of_caller;  ///< So that the call gives the bits that a blocking one would.
    int core = -1;                ///< The caller's, if the call is to run there.
    std::size_t looks = 0;
  };

  static bool is_taken(std::uint32_t turns) { return turns % 2 != 0; }

  /// A call on a failed communicator only throws, so it needs no turn.
  void await_turn(const call_history& history) {
    const timespec nap = to_timespec(std::chrono::milliseconds(20));
    const std::uint32_t seen = turns_.value();
    while (is_taken(seen) && turns_.value() == seen && history.failure() == nullptr)
      turns_.await_change(seen, &nap);
  }

  /// With no core to spare, the scheduler would move the ranks to make way for this thread, and
  /// each would lose its cache. On the caller's core it also finds the data there.
  void follow_caller(int core) {
    if (core >= 0 && std::exchange(core_, core) != core) bind_this_thread(core);
  }

  void serve() {
    std::vector<std::shared_ptr<queued_call>> batch;
    for (;; batch.clear()) {
      const std::uint32_t seen = wakeup_.value();
      const bool is_last = stopping_;
      {
        const std::lock_guard lock(mutex_);
        batch.swap(waiting_);
      }
      for (std::shared_ptr<queued_call>& each : batch) perform(std::move(each));
      if (is_last) return;
      wakeup_.await_change(seen);
    }
  }

  void perform(const std::shared_ptr<queued_call> next) {
    std::exception_ptr failure;
    try {
      follow_caller(next->core);
      await_turn(*next->history);
      next->of_caller.install();
      next->work->run();
    } catch (...) {
      failure = std::current_exception();
    }
    next->work.reset();  // The operator's destructor may use what the caller is about to free.
    // Whoever sees the last request finish finds nothing running, and whoever finds the queue idle
    // finds every request finished.
    --unfinished_;
    next->complete(std::move(failure));
    --pending_;
    finished_.advance();
  }

  std::atomic<std::size_t> pending_{};
  std::atomic<std::size_t> unfinished_{};
  std::atomic<bool> stopping_{};
  event_count wakeup_;
  event_count finished_;
  event_count turns_;  ///< Odd while a caller has the turn.
  int core_ = -1;      ///< That the thread is bound to.
  std::mutex mutex_;
  std::vector<std::shared_ptr<queued_call>> waiting_;
  background_thread thread_;
};

}  // namespace coll::detail
