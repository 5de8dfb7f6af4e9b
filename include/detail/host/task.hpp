#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <ctime>
#include <exception>
#include <memory>
#include <span>
#include <utility>

#include "../../coll/request.hpp"
#include "../channel/backoff.hpp"
#include "../os/futex.hpp"
#include "../state/call_state.hpp"

namespace coll::detail {

/// A call that another thread may finish.
class task : public pending_call {
 public:
  /// Set if it is behind a request, which a forked child may have. There, nothing runs.
  std::shared_ptr<const call_history> history;
  const call_state* state = nullptr;  ///< Likewise. It lasts as long as the task runs.

  /// The acquire pairs with the release in set_done().
  [[nodiscard]] bool is_done() const { return is_done_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_running() const final { return !is_done() && !history->is_disowned(); }

  /// Given that it is running: the caller is about to sleep, so another thread must move it on.
  virtual void hand_over() noexcept = 0;

  void await_or_abort() noexcept final {
    const timespec nap = to_timespec(std::chrono::milliseconds(20));
    stopwatch still;
    hand_over();
    for (std::size_t seen = progress(); !is_done(); wait_for(nap)) {
      if (const std::size_t now = progress(); std::exchange(seen, now) != now) still = {};
      still.advance(clock::now());
      if (still.elapsed() < patience()) continue;
      state->report_own_fault(errc::aborted, "left a request unfinished because of an exception");
      return await();
    }
  }

  /// The calls may be of different communicators, so it polls them.
  void await_any(std::span<pending_call* const> calls) noexcept final {
    const auto has_ended = [](const pending_call* each) { return !each->is_running(); };
    const auto is_stranded = [](pending_call* each) { return each->is_stranded(); };
    const auto listens = [](pending_call* each) {
      return each->is_running() && each->awaits_any_source();
    };
    backoff pace(true);
    bool holds_caller = false;
    for (std::size_t turn = 0;; ++turn) {
      if (pending_call& next = *calls[turn % calls.size()]; next.is_running()) {
        next.note_poll();
        next.advance();
      }
      if (std::any_of(calls.begin(), calls.end(), has_ended)) break;
      if (std::all_of(calls.begin(), calls.end(), is_stranded)) {
        calls.front()->await();
        break;
      }
      const clock::time_point now = clock::now();
      if (pace.is_due(now)) {
        // The monitor looks for senders only on behalf of the wait that is reported to it.
        holds_caller = std::all_of(calls.begin(), calls.end(), listens);
        set_all_hold_caller(calls, holds_caller);
      }
      if (const auto nap = pace.pass(now)) sleep_for(*nap / 8);
    }
    if (holds_caller) set_all_hold_caller(calls, false);
  }

  /// For a task that is behind a request: sleeps until it is done, after hand_over(), for at most
  /// `limit`.
  void wait_for(const timespec& limit) {
    if (!is_done()) wakeup_.await_change(0, &limit);
  }

  void throw_if_failed() const final {
    if (!is_done()) throw error(*history->failure());
    if (failure_) std::rethrow_exception(failure_);
  }

  void release() noexcept override {
    if (is_done()) failure_ = nullptr;
  }

  void complete(std::exception_ptr failure = nullptr) {
    failure_ = std::move(failure);
    set_done();
    wakeup_.advance();
  }

  /// As complete(), but it wakes nobody, and so needs no locked instruction. It is for the thread
  /// that waits for the task.
  void set_done() { is_done_.store(true, std::memory_order_release); }

 private:
  static void set_all_hold_caller(std::span<pending_call* const> calls, bool holds) {
    for (pending_call* each : calls) {
      if (each->is_running()) each->set_holds_caller(holds);
    }
  }

  /// A number that changes while the call is getting on.
  virtual std::size_t progress() = 0;
  /// How long an exception waits for it without any.
  [[nodiscard]] virtual std::chrono::milliseconds patience() const = 0;

  event_count wakeup_;
  std::atomic<bool> is_done_{};
  std::exception_ptr failure_;
};

}  // namespace coll::detail
