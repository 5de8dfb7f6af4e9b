#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../call/p2p_message.hpp"
#include "../channel/loopback_link.hpp"
#include "../channel/p2p_channel.hpp"
#include "../channel/peer_wait.hpp"
#include "../os/background_thread.hpp"
#include "../state/call_state.hpp"
#include "task.hpp"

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
  void run_blocking(const p2p_message& outgoing, const p2p_message& incoming, seconds timeout) {
    p2p_call own(*this, outgoing, incoming, timeout);
    if (!post(own)) drive(&own, true, [&own] { return own.is_done(); });
    own.throw_if_failed();
  }

  std::shared_ptr<task> start(const p2p_message& outgoing, const p2p_message& incoming,
                              seconds timeout) {
    auto made = std::make_shared<p2p_call>(*this, outgoing, incoming, timeout);
    made->history = state_.shared_history();
    made->state = &state_;
    if (!post(*made, made)) wakeup_.advance();
    return made;
  }

  /// Waits for the asynchronous calls.
  void drain() {
    if (!is_idle()) drive(nullptr, true, [this] { return is_idle(); });
  }

  /// The communicator must have failed.
  void hang_up() {
    const std::lock_guard lock(mutex_);
    cancel();
    dead_peers_.clear();
  }

 private:
  struct p2p_call;

  struct half : p2p_transfer {
    p2p_call* call = nullptr;
  };

  /// One call: a send, a receive or both.
  struct p2p_call final : task {
    p2p_call(p2p_engine& by, const p2p_message& sent, const p2p_message& received, seconds timeout)
        : owner(by),
          allowed(timeout),
          halves{{{{sent, !sent}, this}, {{received, !received}, this}}} {
      if (by.state_.trace() != nullptr) start = clock::now();
    }

    void await() noexcept override {
      owner.drive(this, true, [this] { return is_done(); });
    }

    void note_poll() noexcept override { owner.is_polled_.store(true, std::memory_order_relaxed); }

    /// It may be queued behind another message to the same peer.
    std::size_t progress() override {
      const std::lock_guard lock(owner.mutex_);
      return is_done() ? 0 : owner.peers_[static_cast<std::size_t>(late().peer())]->moves;
    }

    [[nodiscard]] std::chrono::milliseconds patience() const override {
      return std::chrono::milliseconds(250);
    }

    /// The half that it is waiting for.
    [[nodiscard]] const p2p_message& late() const { return halves[halves[1].done ? 0 : 1].what; }

    p2p_engine& owner;
    seconds allowed;
    std::optional<clock::duration> since;  ///< By `waiting_`, once it has been seen to wait.
    bool is_overdue = false;
    clock::time_point start;  ///< Only if there is a trace.
    std::array<half, 2> halves;
    int unfinished = 0;
    std::shared_ptr<p2p_call> self;  ///< If it is asynchronous, until it is done.
    p2p_call* older = nullptr;
    p2p_call* newer = nullptr;
  };

  struct peer_state {
    peer_state(int rank, transfer_queue& finished) : peer(rank), channel(finished) {}

    int peer;
    p2p_channel channel;
    const call* first = nullptr;  ///< The call that asks for the link, until that is open.
    bool is_active = false;
    std::size_t moves = 0;
  };

  /// Returns whether it is done already.
  bool post(p2p_call& call, std::shared_ptr<p2p_call> kept = nullptr) {
    ++posting_;
    const std::lock_guard lock(mutex_);
    --posting_;
    state_.throw_if_failed();
    call.older = std::exchange(newest_, &call);
    (call.older != nullptr ? call.older->newer : oldest_) = &call;
    if (kept) ++in_background_;
    call.self = std::move(kept);
    auto& [sent, received] = call.halves;
    call.unfinished = (sent.done ? 0 : 1) + (received.done ? 0 : 1);
    guarded([&] {
      if (call.unfinished == 0) return retire(call, nullptr);
      peer_state* const from = received.done ? nullptr : &activate(received.what);
      peer_state* const to = sent.done ? nullptr : &activate(sent.what);
      if (from != nullptr) from->channel.receive(received);
      if (to != nullptr) to->channel.send(sent);
      if (to != nullptr) pump(*to);
      if (from != nullptr && from != to) pump(*from);
      retire_finished();
      if (call.self) start_thread();
    });
    return call.is_done();
  }

  peer_state& activate(const p2p_message& message) {
    peers_.resize(static_cast<std::size_t>(state_.facts().size));
    std::unique_ptr<peer_state>& own = peers_[static_cast<std::size_t>(message.peer())];
    if (!own) {
      own = std::make_unique<peer_state>(message.peer(), finished_);
      own->first = &message.made;
    }
    if (!std::exchange(own->is_active, true)) active_.push_back(own.get());
    return *own;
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
  void drive(p2p_call* own, bool is_caller, const Done& done) noexcept {
    std::optional<backoff> pace;
    while (true) {
      std::unique_lock lock(mutex_);
      if (done()) return;
      if (own != nullptr && holding_caller_ == nullptr) holding_caller_ = own;
      caller_has_waited_ |= is_caller;
      bool moved = false;
      guarded([&] { moved = pump_all(); });
      if (done()) return;
      if (moved || !pace) pace.emplace(state_.facts().crowded);
      const clock::time_point now = clock::now();
      if (now >= next_inspection_) guarded([&] { inspect(now); });
      if (done()) return;
      if (pace->is_due(now) && oldest_ != nullptr)
        report_stall(holding_caller_ != nullptr ? *holding_caller_ : *oldest_, false);
      lock.unlock();
      while (posting_ != 0) yield_processor();  // The mutex is not fair.
      if (moved) continue;
      if (const auto nap = pace->pass(now)) sleep_for(*nap / 8);
    }
  }

  [[nodiscard]] call_position position_of(const p2p_message& message) const {
    const peer_state& with = *peers_[static_cast<std::size_t>(message.peer())];
    return {.transfer = &message.made, .unmatched = with.channel.unmatched()};
  }

  void report_stall(const p2p_call& call, bool overdue) {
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
    if (state_.history().failure() != nullptr) cancel();
  }

  void cancel() {
    active_.clear();
    finished_ = {};
    owes_fetches_ = false;
    // The links stay open: a peer that saw them close would take this rank for lost.
    for (std::unique_ptr<peer_state>& each : peers_) {
      if (!each) continue;
      each->channel.revoke();
      dead_peers_.push_back(std::move(each));
    }
    while (oldest_ != nullptr)
      retire(*oldest_, std::make_exception_ptr(*state_.history().failure()));
  }

  void retire(p2p_call& call, std::exception_ptr failure) {
    (call.older != nullptr ? call.older->newer : oldest_) = call.newer;
    (call.newer != nullptr ? call.newer->older : newest_) = call.older;
    const std::shared_ptr<p2p_call> kept = std::move(call.self);
    if (kept) --in_background_;
    if (holding_caller_ == &call) holding_caller_ = nullptr;
    if (reported_ == &call) {
      reported_ = nullptr;
      state_.history().waits().clear(true);
    }
    if (trace_sink* const trace = state_.trace()) {
      for (const p2p_transfer& each : call.halves) {
        if (each.what)
          trace->record(state_.history(),
                        {trace_event::kind::transfer, call.start, 0, each.what.made});
      }
    }
    call.complete(std::move(failure));
  }

  void retire_finished() {
    while (finished_.front() != nullptr) {
      p2p_call& call = *static_cast<half&>(finished_.pop()).call;
      if (--call.unfinished == 0) retire(call, nullptr);
    }
  }

  bool pump_all() {
    if (state_.history().failure() != nullptr) return false;
    bool moved = false;
    bool owes = false;
    for (peer_state* each : active_) {
      moved |= pump(*each);
      owes |= each->channel.owes_fetches();
      each->is_active = each->channel.has_unfinished() || each->channel.owes_fetches();
    }
    owes_fetches_ = owes;
    std::erase_if(active_, [](const peer_state* each) { return !each->is_active; });
    retire_finished();
    return moved;
  }

  bool pump(peer_state& with) {
    const int rank = state_.facts().rank;
    p2p_channel& channel = with.channel;
    if (channel.link() == nullptr) {
      std::unique_ptr<any_link> link =
          with.peer == rank
              ? std::make_unique<loopback_link>()
              : try_open_link(state_, with.peer, p2p_channel_id(state_.history().id()),
                              {.transfer = with.first});
      if (!link) return false;
      channel.attach(std::move(link), rank < with.peer);
    }
    const bool moved = channel.pump();
    with.moves += moved ? 1 : 0;
    if (const auto& fault = channel.fault()) {
      const p2p_message& own = fault->receive->what;
      state_.report_unpaired(with.peer, {.transfer = &own.made}, concat(own.bytes(), " bytes"),
                             concat(fault->bytes, fault->same_type ? "" : " of another type"));
      state_.throw_failure();
    }
    if (channel.owes_fetches() && !std::exchange(owes_fetches_, true)) {
      start_thread();
      wakeup_.advance();
    }
    return moved;
  }

  /// Looks for deadlines that have passed, closed links, and senders that must not be kept waiting.
  void inspect(clock::time_point now) {
    next_inspection_ = now + std::chrono::milliseconds(1);
    check_deadlines(now);
    const bool is_blocked = std::exchange(caller_has_waited_, false) ||
                            is_polled_.exchange(false) || holding_caller_ != nullptr ||
                            state_.history().waits().current()[0].peer >= 0;
    for (peer_state* each : active_) {
      if (state_.history().failure() != nullptr) return;
      each->channel.review_limit(now, is_blocked);
      if (each->channel.link() == nullptr || !each->channel.link()->closed()) continue;
      each->channel.note_end();
      while (pump(*each)) continue;
      if (each->channel.has_unfinished()) report_loss(each->peer);
    }
    pump_all();
  }

  /// Each call is visited when it is new, and after that only when some call is due.
  void check_deadlines(clock::time_point now) {
    waiting_.advance(now);
    const clock::duration time = waiting_.elapsed();
    for (p2p_call* call = newest_; call != nullptr && !call->since; call = call->older) {
      call->since = time;
      next_due_ = std::min(next_due_, time + warning_time(call->allowed));
    }
    if (time <= next_due_) return;
    next_due_ = clock::duration::max();
    for (p2p_call* call = oldest_; call != nullptr; call = call->newer) {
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
    for (const p2p_call* call = oldest_; call != nullptr; call = call->newer) {
      for (const p2p_transfer& each : call->halves) {
        if (!each.done && each.what.peer() == peer)
          return state_.report_loss(peer, position_of(each.what), "the link has closed");
      }
    }
  }

  const call_state& state_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<peer_state>> peers_;  ///< By rank, once there has been a call.
  std::vector<std::unique_ptr<peer_state>> dead_peers_;
  std::vector<peer_state*> active_;  ///< Those whose channels have work.
  transfer_queue finished_;
  p2p_call* oldest_ = nullptr;  ///< Of the unfinished calls, as are the next three.
  p2p_call* newest_ = nullptr;
  p2p_call* holding_caller_ = nullptr;  ///< One that a thread of the application's waits for.
  const p2p_call* reported_ = nullptr;  ///< The one whose wait is posted for the monitor.
  bool caller_has_waited_ = false;      ///< Since the last inspection.
  bool owes_fetches_ = false;
  stopwatch waiting_;
  clock::duration next_due_ = clock::duration::max();
  clock::time_point next_inspection_;
  std::atomic<std::size_t> in_background_{};
  std::atomic<int> posting_{};
  std::atomic<bool> is_polled_{};  ///< Since the last inspection.
  std::atomic<bool> stopping_{};
  event_count wakeup_;
  background_thread thread_;
};

}  // namespace coll::detail
