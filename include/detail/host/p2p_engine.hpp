#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "../base/immovable.hpp"
#include "../call/p2p_message.hpp"
#include "../channel/backoff.hpp"
#include "../channel/p2p_peers.hpp"
#include "../os/background_thread.hpp"
#include "../state/call_state.hpp"
#include "p2p_task.hpp"

namespace coll::detail {

/// A communicator's point-to-point calls on the host. They have links of their own, so they pass
/// its collectives. Any thread that waits for one moves them all; while asynchronous ones are in
/// flight, so does a thread of the engine's.
class p2p_engine : immovable {
 public:
  explicit p2p_engine(const call_state& state) : state_(state) {}

  /// Unless it is idle, the communicator must have failed.
  ~p2p_engine() {
    stopping_ = true;
    wakeup_.advance();
    thread_.join();
  }

  [[nodiscard]] bool is_idle() const { return in_background_ == 0; }

  /// Blocks.
  message_status run_blocking(const p2p_message& outgoing, const p2p_message& incoming,
                              seconds timeout) {
    engine_task own(*this, outgoing, incoming, timeout);
    if (!post(own)) drive(&own, true, [&own] { return own.is_done(); });
    own.throw_if_failed();
    return own.status();
  }

  std::shared_ptr<task> start(const p2p_message& outgoing, const p2p_message& incoming,
                              seconds timeout) {
    auto made = std::make_shared<engine_task>(*this, outgoing, incoming, timeout);
    made->history = state_.shared_history();
    made->state = &state_;
    if (!post(*made, made)) wakeup_.advance();
    return made;
  }

  /// Empty if no message for the probe has come.
  std::optional<message_status> try_probe(const p2p_message& wanted) {
    if (!wanted) return message_status{};
    p2p_transfer probe{wanted};
    const std::unique_lock lock = enter();
    state_.throw_if_failed();
    const clock::time_point now = clock::now();
    guarded([&] {
      peers_.look_for(probe, now);
      if (probe.done) peers_.finished().remove(probe);
      retire_finished();
      note_try(probe, now);
    });
    state_.throw_if_failed();
    return probe.done ? std::optional(probe.status()) : std::nullopt;
  }

  /// For `close`: waits for the asynchronous calls. As soon as only receives from any source are
  /// left, it lets the others know that it will send no more, since they may have such receives
  /// too.
  void drain() {
    drive(nullptr, true, [this] { return !peers_.has_named_transfers(); });
    {
      const std::unique_lock lock = enter();
      guarded([this] {
        peers_.end_sending();
        pump_all();
      });
      state_.history().set_closing();
    }
    drive(nullptr, true, [this] { return is_idle(); });
  }

  /// The communicator must have failed.
  void hang_up() {
    const std::lock_guard lock(mutex_);
    fail_all();
    peers_.hang_up();
  }

 private:
  struct engine_task final : p2p_task {
    engine_task(p2p_engine& by, const p2p_message& sent, const p2p_message& received,
                seconds timeout)
        : p2p_task(sent, received, timeout), owner(by) {
      if (by.state_.trace() != nullptr) start = clock::now();
    }

    void await() noexcept override {
      owner.drive(this, true, [this] { return is_done(); });
    }

    void note_poll() noexcept override { owner.is_polled_.store(true, std::memory_order_relaxed); }

    void advance() noexcept override {
      const std::unique_lock lock = owner.enter();
      owner.guarded([this] { owner.pump_all(); });
    }

    bool cancel() override {
      return is_running() ? owner.withdraw(*this) : is_done() && is_cancelled;
    }

    [[nodiscard]] bool awaits_any_source() override {
      const std::unique_lock lock = owner.enter();
      return late().peer() == any_peer;
    }

    [[nodiscard]] bool is_stranded() override { return owner.is_stranded_ && awaits_any_source(); }

    void set_holds_caller(bool holds) noexcept override { owner.set_holding(*this, holds); }

    /// It may be queued behind another message to the same peer.
    std::size_t progress() override {
      const std::lock_guard lock(owner.mutex_);
      return is_done() ? 0 : owner.peers_.moves(late().peer());
    }

    p2p_engine& owner;
  };

  /// Takes the mutex ahead of the threads in drive().
  std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) return lock;
    ++posting_;
    lock.lock();
    --posting_;
    return lock;
  }

  /// Returns whether it is done already.
  bool post(p2p_task& call, std::shared_ptr<p2p_task> kept = nullptr) {
    const std::unique_lock lock = enter();
    state_.throw_if_failed();
    if (has_try_note_) end_try_note();
    call.older = std::exchange(newest_, &call);
    (call.older != nullptr ? call.older->newer : oldest_) = &call;
    if (kept) ++in_background_;
    call.self = std::move(kept);
    auto& [sent, received] = call.halves;
    call.unfinished = (sent.done ? 0 : 1) + (received.done ? 0 : 1);
    guarded([&] {
      if (call.unfinished == 0) return retire(call, nullptr);
      peers_.post(sent, received);
      retire_finished();
      if (call.self) start_thread();
    });
    return call.is_done();
  }

  /// A call that both sends and receives is never taken back, since half of it may be done.
  bool withdraw(p2p_task& call) {
    const std::unique_lock lock = enter();
    auto& [sent, received] = call.halves;
    if (call.is_done()) return call.is_cancelled;
    if ((sent.what && received.what) || !peers_.withdraw(sent.what ? sent : received)) return false;
    call.is_cancelled = true;
    retire(call, nullptr);
    return true;
  }

  void set_holding(p2p_task& call, bool holds) {
    const std::unique_lock lock = enter();
    if (holds && holding_caller_ == nullptr && !call.is_done()) {
      holding_caller_ = &call;
      report_stall(call, false);
    } else if (!holds && holding_caller_ == &call) {
      forget_wait(call);
    }
  }

  void forget_wait(const p2p_task& call) {
    if (holding_caller_ == &call) holding_caller_ = nullptr;
    if (reported_ != &call) return;
    reported_ = nullptr;
    state_.history().waits().clear(true);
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

  void start_thread() {
    if (!thread_.is_started()) thread_.start([this] { serve(); });
  }

  void serve() {
    for (std::uint32_t seen = wakeup_.value();; seen = wakeup_.value()) {
      const bool is_last = stopping_;
      drive(nullptr, false, [this] { return is_idle() && (!owes_fetches_ || stopping_); });
      if (is_last) return;
      wakeup_.await_change(seen);
    }
  }

  /// Several links may be waited for, so a sleeper polls. It is at most a sixteenth late. `own` is
  /// the call that this thread is waiting for, if it is one in particular.
  template <class Done>
  void drive(p2p_task* own, bool is_caller, const Done& done) noexcept {
    std::optional<backoff> pace;
    std::optional<backoff> stall;  // Never restarted: what moves may not be what is waited for.
    while (true) {
      std::unique_lock lock(mutex_);
      if (done()) return;
      if (own != nullptr) own->is_awaited = true;
      if (own != nullptr && holding_caller_ == nullptr) holding_caller_ = own;
      caller_has_waited_ |= is_caller;
      bool moved = false;
      guarded([&] { moved = pump_all(); });
      if (done()) return;
      if (moved || !pace) pace.emplace(state_.facts().crowded);
      if (!stall) stall.emplace(*pace);
      const clock::time_point now = clock::now();
      if (now >= next_inspection_) guarded([&] { inspect(now); });
      if (done()) return;
      if (stall->is_due(now) && oldest_ != nullptr)
        report_stall(holding_caller_ != nullptr ? *holding_caller_ : *oldest_, false);
      lock.unlock();
      while (posting_ != 0) yield_processor();  // The mutex is not fair.
      if (moved) continue;
      if (const auto nap = pace->pass(now)) sleep_for(*nap / 8);
    }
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

  /// Any failure fails the communicator, and with it every call.
  template <class Step>
  void guarded(const Step& step) noexcept {
    try {
      step();
    } catch (const std::exception& failure) {
      state_.report_own_fault(errc::resource, concat("could not move a message: ", failure.what()));
    }
    if (state_.history().failure() != nullptr) fail_all();
  }

  void fail_all() {
    peers_.abandon();
    owes_fetches_ = false;
    while (oldest_ != nullptr)
      retire(*oldest_, std::make_exception_ptr(*state_.history().failure()));
  }

  void retire(p2p_task& call, std::exception_ptr failure) {
    (call.older != nullptr ? call.older->newer : oldest_) = call.newer;
    (call.newer != nullptr ? call.newer->older : newest_) = call.older;
    const std::shared_ptr<p2p_task> kept = std::move(call.self);
    if (kept) --in_background_;
    forget_wait(call);
    if (trace_sink* const trace = state_.trace()) {
      for (const p2p_transfer& each : call.halves) {
        if (each.what && each.what.peer() != any_peer && !call.is_cancelled)
          trace->record(state_.history(),
                        {trace_event::kind::transfer, call.start, 0, each.what.made});
      }
    }
    call.complete(std::move(failure));
  }

  void retire_finished() {
    while (peers_.finished().front() != nullptr) {
      p2p_task& call = *static_cast<p2p_task::half&>(peers_.finished().pop()).call;
      if (--call.unfinished == 0) retire(call, nullptr);
    }
    const bool owes = peers_.owes_fetches();
    if (std::exchange(owes_fetches_, owes) || !owes) return;
    start_thread();
    wakeup_.advance();
  }

  bool pump_all() {
    if (state_.history().failure() != nullptr) return false;
    const bool moved = peers_.pump_all();
    retire_finished();
    return moved;
  }

  /// Looks for deadlines that have passed, lost peers, and senders that must not be kept waiting.
  void inspect(clock::time_point now) {
    next_inspection_ = now + std::chrono::milliseconds(1);
    check_deadlines(now);
    if (state_.history().failure() != nullptr) return;
    const bool is_blocked = std::exchange(caller_has_waited_, false) ||
                            is_polled_.exchange(false) || holding_caller_ != nullptr ||
                            state_.history().waits().current()[0].peer >= 0;
    if (const int lost = peers_.inspect(now, is_blocked); lost != no_rank) report_loss(lost);
    if (state_.history().failure() != nullptr) return;
    is_stranded_ = peers_.is_stranded(now);
    pump_all();
    if (is_stranded_) report_stranded();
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

  const call_state& state_;
  std::mutex mutex_;
  p2p_peers peers_{state_};
  p2p_task* oldest_ = nullptr;  ///< Of the unfinished calls, as are the next three.
  p2p_task* newest_ = nullptr;
  p2p_task* holding_caller_ = nullptr;  ///< One that a thread of the application's waits for.
  const p2p_task* reported_ = nullptr;  ///< The one whose wait is posted for the monitor.
  bool caller_has_waited_ = false;      ///< Since the last inspection.
  bool owes_fetches_ = false;
  bool has_try_note_ = false;
  std::optional<backoff> tries_;  ///< Since the first try_probe() that failed.
  stopwatch waiting_;
  clock::duration next_due_ = clock::duration::max();
  clock::time_point next_inspection_;
  std::atomic<std::size_t> in_background_{};
  std::atomic<int> posting_{};
  std::atomic<bool> is_polled_{};    ///< Since the last inspection.
  std::atomic<bool> is_stranded_{};  ///< No receive from any source can get a message.
  std::atomic<bool> stopping_{};
  event_count wakeup_;
  background_thread thread_;
};

}  // namespace coll::detail
