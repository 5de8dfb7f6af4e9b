#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "../base/immovable.hpp"
#include "../os/thread.hpp"
#include "engine.hpp"
#include "progress_thread.hpp"
#include "task.hpp"

namespace coll::detail {

/// Runs a communicator's asynchronous collectives in the order made: on a thread that waits for
/// one, or else on a thread of its own, which starts with the first.
///
/// Its calls share its ownership, since a thread may still be leaving its wait when another
/// destroys the communicator.
class call_queue : immovable, public std::enable_shared_from_this<call_queue> {
 public:
  /// Returns once no call is left. The communicator must have failed, unless there is none.
  void stop() { thread_.stop(); }

  /// The acquire pairs with the decrement in run_next(), so the next call may run on any thread.
  [[nodiscard]] bool is_idle() const { return pending_.load(std::memory_order_acquire) == 0; }
  [[nodiscard]] bool has_unfinished() const { return unfinished_ != 0; }

  std::shared_ptr<task> push(std::unique_ptr<deferred_call> work, const call_state& state) {
    auto made = std::make_shared<queued_call>();
    made->queue = shared_from_this();
    made->work = std::move(work);
    made->history = state.shared_history();
    made->state = &state;
    if (state.facts().has_one_core_each) made->core = current_core();
    {
      const std::lock_guard lock(mutex_);
      if (!thread_.is_started())
        thread_.start([this] { return serve(); }, background_thread::stack_like_caller());
      (oldest_ ? newest_->next : oldest_) = made;
      newest_ = made.get();
      ++pending_;
      ++unfinished_;
    }
    thread_.notify();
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
    run_until([this] { return is_idle(); });
  }

 private:
  struct queued_call final : task {
    void await() noexcept override {
      queue->run_until([this] { return is_done(); });
    }

    /// A collective cannot be run for a moment only.
    void advance() noexcept override { hand_over(); }
    void hand_over() noexcept override { queue->thread_.wake(); }

    /// A collective that has stalled says so in its history.
    std::size_t progress() override {
      return state->history().waits().current()[0].peer < 0 ? ++looks : looks;
    }

    /// The others make the same calls as a rule, so they are more likely late than absent.
    [[nodiscard]] std::chrono::milliseconds patience() const override {
      return std::chrono::seconds(2);
    }

    std::shared_ptr<call_queue> queue;
    std::shared_ptr<queued_call> next;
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

  /// With no core to spare, the scheduler would move the ranks to make way for the queue's thread,
  /// and each would lose its cache. On the caller's core it also finds the data there.
  void follow_caller(int core) {
    if (core >= 0 && std::exchange(core_, core) != core) bind_this_thread(core);
  }

  progress_thread::finding serve() {
    using enum progress_thread::finding;
    bool has_served = false;
    while (run_next(false)) has_served = true;
    if (thread_.is_stopping()) drain();
    return has_served ? served : is_idle() ? nothing : left_to_caller;
  }

  template <class Done>
  void run_until(const Done& done) {
    for (std::uint32_t seen = finished_.value(); !done(); seen = finished_.value()) {
      if (!run_next(true)) finished_.await_change(seen);
    }
  }

  /// Returns false if no call is waiting, or another thread is running one.
  bool run_next(bool is_caller) noexcept {
    std::unique_lock lock(mutex_);
    if (!oldest_ || is_running_) return false;
    is_running_.store(true, std::memory_order_relaxed);
    const std::shared_ptr<queued_call> call = std::move(oldest_);
    oldest_ = std::move(call->next);
    lock.unlock();
    if (!is_caller) follow_caller(call->core);
    std::exception_ptr failure = perform(*call);
    // Whoever sees the last request finish finds nothing running, and whoever finds the queue idle
    // finds every request finished.
    --unfinished_;
    call->complete(std::move(failure));
    is_running_ = false;
    const bool is_last = --pending_ == 0;
    if (is_caller) is_last ? thread_.note_caller() : thread_.notify();
    finished_.advance();
    return true;
  }

  std::exception_ptr perform(queued_call& call) {
    const float_environment own;
    const bool differs = own != call.of_caller;  // Installing takes longer than a short call.
    std::exception_ptr failure;
    try {
      await_turn(*call.history);
      if (differs) call.of_caller.install();
      call.work->run();
    } catch (...) {
      failure = std::current_exception();
    }
    if (differs) own.install();
    call.work.reset();  // The operator's destructor may use what the caller is about to free.
    return failure;
  }

  std::atomic<std::size_t> pending_{};
  std::atomic<std::size_t> unfinished_{};
  std::atomic<bool> is_running_{};
  event_count finished_;
  event_count turns_;  ///< Odd while a caller has the turn.
  int core_ = -1;      ///< That the thread is bound to.
  std::mutex mutex_;
  std::shared_ptr<queued_call> oldest_;  ///< Of the calls that have not begun.
  queued_call* newest_ = nullptr;
  progress_thread thread_;
};

}  // namespace coll::detail
