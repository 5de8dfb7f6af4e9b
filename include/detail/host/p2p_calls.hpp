#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

#include "../channel/backoff.hpp"
#include "../channel/p2p_peers.hpp"
#include "../state/call_state.hpp"
#include "p2p_task.hpp"

namespace coll::detail {

/// A communicator's unfinished point-to-point calls, in the order made. It keeps their deadlines,
/// and tells the monitor which of them is waited for. The engine's mutex guards it.
class p2p_calls {
 public:
  p2p_calls(const call_state& state, const p2p_peers& peers) : state_(state), peers_(peers) {}

  [[nodiscard]] p2p_task* oldest() const { return oldest_; }
  /// Whether a thread of the application's is known to wait for one.
  [[nodiscard]] bool holds_caller() const { return holding_caller_ != nullptr; }

  /// How many are asynchronous. This alone may be called without the mutex.
  [[nodiscard]] std::ptrdiff_t in_background() const { return in_background_; }

  /// A new call is *unposted*: no channel knows of it, nor of any newer call.
  [[nodiscard]] bool has_unposted() const { return unposted_ != nullptr; }
  [[nodiscard]] bool is_oldest_and_unposted(const p2p_task& call) const {
    return &call == oldest_ && &call == unposted_;
  }

  /// The oldest of those, for the caller to post; or null.
  p2p_task* take_unposted() {
    return has_unposted() ? std::exchange(unposted_, unposted_->newer) : nullptr;
  }

  void add(p2p_task& call) {
    count(call, 1);
    if (!has_unposted()) unposted_ = &call;
    call.older = std::exchange(newest_, &call);
    (call.older != nullptr ? call.older->newer : oldest_) = &call;
  }

  void remove(const p2p_task& call) {
    count(call, -1);
    if (unposted_ == &call) unposted_ = call.newer;
    (call.older != nullptr ? call.older->newer : oldest_) = call.newer;
    (call.newer != nullptr ? call.newer->older : newest_) = call.older;
    forget_wait(call);
  }

  /// A thread waits for this call alone.
  void note_awaited(p2p_task& call) {
    call.is_awaited = true;
    if (holding_caller_ == nullptr) holding_caller_ = &call;
  }

  /// As pending_call::set_holds_caller().
  void set_holding(p2p_task& call, bool holds) {
    if (holds && holding_caller_ == nullptr && !call.is_done()) {
      holding_caller_ = &call;
      report_stall(call, false);
    } else if (!holds && holding_caller_ == &call) {
      forget_wait(call);
    }
  }

  void report_stall() {
    if (oldest_ != nullptr) report_stall(holds_caller() ? *holding_caller_ : *oldest_, false);
  }

  /// A loop of tries that fail reports a stall as a wait does, so that it hears of a dead rank.
  /// Other calls do not restart its timer, since the loop may make any number of them.
  void note_try(const p2p_transfer& probe, clock::time_point now) {
    if (reported_ != nullptr) return;
    if (probe.done) return end_try_note();
    if (!tries_) tries_.emplace(false);
    if (!tries_->is_due(now)) return;
    has_try_note_ = true;
    state_.report_stall({state_.history().calls(), probe.what.peer(), probe.what.made, true});
  }

  void end_try_note() {
    if (std::exchange(has_try_note_, false) && reported_ == nullptr)
      state_.history().waits().end_transfer();
  }

  /// A receive that can get no message fails only if it is waited for, since it may be cancelled.
  void report_stranded() const {
    for (const p2p_task* call = oldest_; call != nullptr; call = call->newer) {
      if (call->late().peer() == any_peer && (call->is_awaited || state_.history().is_closing()))
        return state_.report_no_senders(position_of(call->late()));
    }
  }

  /// Each call is visited when it is new, and after that only when some call is due.
  void check_deadlines(clock::time_point now) {
    waiting_.advance(now);
    const clock::duration time = waiting_.elapsed();
    for (p2p_task* call = newest_; call != nullptr && !call->since; call = call->older) {
      call->since = time;
      next_due_ = std::min(next_due_, time + warning_time(call->allowed));
    }
    if (time <= next_due_) return;
    next_due_ = clock::duration::max();
    for (p2p_task* call = oldest_; call != nullptr; call = call->newer) {
      const clock::duration since = call->since.value_or(time);
      const clock::duration last = since + to_ticks(call->allowed);
      const clock::duration warning = since + warning_time(call->allowed);
      if (time > warning && !std::exchange(call->is_overdue, true)) report_stall(*call, true);
      if (time > last)
        return state_.report_timeout(call->late().peer(), position_of(call->late()), call->allowed);
      next_due_ = std::min(next_due_, last);
      if (!call->is_overdue)
        next_due_ = std::min(next_due_, std::max(warning, time + std::chrono::milliseconds(100)));
    }
  }

  void report_loss(int peer) const {
    for (const p2p_task* call = oldest_; call != nullptr; call = call->newer) {
      for (const p2p_transfer& each : call->halves) {
        if (!each.done && each.what.peer() == peer)
          return state_.report_loss(peer, position_of(each.what), "the link has closed");
      }
    }
  }

 private:
  void count(const p2p_task& call, std::ptrdiff_t change) {
    if (!call.is_blocking())
      in_background_.store(in_background_ + change, std::memory_order_release);
  }

  [[nodiscard]] call_position position_of(const p2p_message& message) const {
    return {.transfer = &message.made, .unmatched = peers_.unmatched(message.peer())};
  }

  void report_stall(const p2p_task& call, bool overdue) {
    reported_ = &call;
    const p2p_message& late = call.late();
    state_.report_stall({state_.history().calls(), late.peer(), late.made, &call != holding_caller_,
                         overdue, position_of(late).unmatched});
  }

  void forget_wait(const p2p_task& call) {
    if (holding_caller_ == &call) holding_caller_ = nullptr;
    if (reported_ != &call) return;
    reported_ = nullptr;
    state_.history().waits().clear(true);
  }

  const call_state& state_;
  const p2p_peers& peers_;
  p2p_task* oldest_ = nullptr;
  p2p_task* newest_ = nullptr;
  p2p_task* unposted_ = nullptr;
  p2p_task* holding_caller_ = nullptr;  ///< One that a thread of the application's waits for.
  const p2p_task* reported_ = nullptr;  ///< The one whose wait is posted for the monitor.
  std::atomic<std::ptrdiff_t> in_background_{};
  bool has_try_note_ = false;
  std::optional<backoff> tries_;  ///< Since the first try_probe() that failed.
  stopwatch waiting_;
  clock::duration next_due_ = clock::duration::max();
};

}  // namespace coll::detail
