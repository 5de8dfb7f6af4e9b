#pragma once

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
#include "../state/call_state.hpp"
#include "p2p_calls.hpp"
#include "p2p_task.hpp"
#include "progress_thread.hpp"
#include "spin_mutex.hpp"
#include "task_pool.hpp"

namespace coll::detail {

/// A communicator's point-to-point calls on the host. They have links of their own, so they pass
/// its collectives. Any thread that waits for one moves them all; while none does and asynchronous
/// ones are in flight, a thread of the engine's does.
class p2p_engine : immovable {
 public:
  explicit p2p_engine(const call_state& state) : state_(state) {}

  /// Whether no asynchronous call is unfinished. If one is, the engine may be destroyed only once
  /// the communicator has failed.
  [[nodiscard]] bool is_idle() const { return calls_.in_background() == 0; }

  /// Blocks.
  message_status run_blocking(const p2p_message& outgoing, const p2p_message& incoming,
                              seconds timeout) {
    std::unique_lock lock = enter();
    const bool is_sent = try_send(outgoing, !incoming);
    if (is_sent && !incoming) return {};
    if (is_sent && calls_.oldest() == nullptr && try_receive(incoming, true))
      return {incoming.peer(), incoming.tag(), incoming.made.count, incoming.bytes()};
    state_.throw_if_failed();
    engine_task own(*this, outgoing, incoming, timeout);
    add(own, is_sent);
    guarded([this] { post_new_calls(); });
    if (!own.is_done()) await(lock, &own, [&own] { return own.is_done(); });
    lock.unlock();
    own.throw_if_failed();
    return own.status();
  }

  /// A receive from shared memory is posted only when something else is, or when the channels are
  /// next moved. If its request is waited for before that, it needs no matching.
  [[gnu::flatten]] request start(const p2p_message& outgoing, const p2p_message& incoming,
                                 seconds timeout) {
    std::unique_lock lock = enter();
    if (!incoming && try_send(outgoing)) return request(nullptr);
    state_.throw_if_failed();
    p2p_task& made = tasks_.make(*this, outgoing, incoming, timeout);
    const bool is_sent = incoming && try_send(outgoing);
    add(made, is_sent);
    guarded([&] {
      if (!is_sent || peers_.find_in_memory(incoming.peer()) == nullptr) post_new_calls();
      if (!made.is_done()) need_thread();
    });
    const bool is_done = made.is_done();
    lock.unlock();
    if (!is_done) thread_.notify();
    return request({std::shared_ptr<void>(), &made});  // It counts its owners itself.
  }

  /// Empty if no message for the probe has come.
  std::optional<message_status> try_probe(const p2p_message& wanted) {
    if (!wanted) return message_status{};
    p2p_transfer probe{wanted};
    const std::unique_lock lock = enter();
    state_.throw_if_failed();
    const clock::time_point now = clock::now();
    guarded([&] {
      post_new_calls();
      peers_.look_for(probe, now);
      if (probe.done) peers_.finished().remove(probe);
      retire_finished();
      calls_.note_try(probe, now);
    });
    state_.throw_if_failed();
    return probe.done ? std::optional(probe.status()) : std::nullopt;
  }

  /// For `close`: waits for the asynchronous calls. As soon as only receives from any source are
  /// left, it lets the others know that it will send no more, since they may have such receives
  /// too.
  void drain() {
    std::unique_lock lock = enter();
    guarded([this] { post_new_calls(); });
    await(lock, nullptr, [this] { return !peers_.has_named_transfers(); });
    guarded([this] {
      peers_.end_sending();
      pump_all();
    });
    state_.history().set_closing();
    await(lock, nullptr, [this] { return is_idle(); });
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

    [[gnu::flatten]] void await() noexcept override {
      std::unique_lock lock = owner.enter();
      owner.guarded([this] { owner.try_finish_unposted(*this); });
      if (is_done()) return owner.end_wait();
      owner.await(lock, this, [this] { return is_done(); });
    }

    void note_poll() noexcept override { owner.is_polled_.store(true, std::memory_order_relaxed); }

    void advance() noexcept override {
      const std::unique_lock lock = owner.enter();
      owner.guarded([this] { owner.pump_all(); });
      if (!owner.has_background_work()) owner.thread_.note_caller();
    }

    void hand_over() noexcept override { owner.thread_.wake(); }

    bool cancel() override {
      return is_running() ? owner.withdraw(*this) : is_done() && is_cancelled;
    }

    [[nodiscard]] bool awaits_any_source() override {
      const std::unique_lock lock = owner.enter();
      return late().peer() == any_peer;
    }

    [[nodiscard]] bool is_stranded() override { return owner.is_stranded_ && awaits_any_source(); }

    void set_holds_caller(bool holds) noexcept override {
      const std::unique_lock lock = owner.enter();
      owner.calls_.set_holding(*this, holds);
    }

    /// It may be queued behind another message to the same peer.
    std::size_t progress() override {
      const std::unique_lock lock = owner.enter();
      return is_done() ? 0 : owner.peers_.moves(late().peer());
    }

    p2p_engine& owner;
  };

  /// Takes the mutex ahead of the threads in drive().
  [[gnu::always_inline]] std::unique_lock<spin_mutex> enter() {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) return lock;
    ++posting_;
    lock.lock();
    --posting_;
    return lock;
  }

  /// Most short messages need no task. These two return whether the message, if there is one, has
  /// gone or come.
  [[gnu::flatten]] bool try_send(const p2p_message& outgoing, bool is_one_way = false) {
    calls_.end_try_note();
    has_sent_last_ |= static_cast<bool>(outgoing);
    return !outgoing || (state_.trace() == nullptr && peers_.try_send(outgoing, is_one_way));
  }

  /// Given that no call is older. A request may yet be cancelled, so unless the call `is_blocking`,
  /// a try that fails writes nothing.
  [[gnu::flatten]] bool try_receive(const p2p_message& incoming, bool is_blocking) {
    p2p_channel* const from = peers_.find_in_memory(incoming.peer());
    if (from == nullptr || owes_fetches_ || state_.trace() != nullptr ||
        !from->can_take_next(incoming))
      return false;
    // As in shm_queue::try_exchange(), an early poll would take the line from the peer.
    if (std::exchange(has_sent_last_, false)) hold_loads();
    for (int spins = spins_; !from->has_frame(); --spins) {
      if (spins == 0 || posting_ != 0) return false;
      pause_processor();
    }
    return from->try_take_next(incoming, is_blocking ? spins_ : 0);
  }

  void add(p2p_task& call, bool is_sent) {
    auto& [sent, received] = call.halves;
    sent.done = is_sent;
    call.unfinished = (sent.done ? 0 : 1) + (received.done ? 0 : 1);
    calls_.add(call);
  }

  [[gnu::noinline]] void post_new_calls() {
    while (p2p_task* const call = calls_.take_unposted())
      peers_.post(call->halves[0], call->halves[1], call->is_blocking());
    retire_finished();
  }

  void try_finish_unposted(p2p_task& call) {
    p2p_transfer& received = call.halves[1];
    if (!calls_.is_oldest_and_unposted(call) || !try_receive(received.what, false)) return;
    received.bytes = received.what.bytes();
    const p2p_task::reference kept = remove(call);
    call.set_done();
  }

  /// A call that both sends and receives is never taken back, since half of it may be done.
  bool withdraw(p2p_task& call) {
    const std::unique_lock lock = enter();
    auto& [sent, received] = call.halves;
    guarded([this] { post_new_calls(); });
    if (call.is_done()) return call.is_cancelled;
    if ((sent.what && received.what) || !peers_.withdraw(sent.what ? sent : received)) return false;
    call.is_cancelled = true;
    retire(call, nullptr);
    return true;
  }

  void need_thread() {
    if (!thread_.is_started()) start_thread();
  }

  [[gnu::cold, gnu::noinline]] void start_thread() {
    thread_.start([this] { return serve(); });
  }

  [[nodiscard]] bool has_background_work() const {
    return !is_idle() || (owes_fetches_ && !thread_.is_stopping());
  }

  progress_thread::finding serve() {
    using enum progress_thread::finding;
    std::unique_lock lock = enter();
    const auto is_spare = [this] { return callers_ != 0 && !thread_.is_stopping(); };
    if (!has_background_work()) return nothing;
    if (is_spare()) return left_to_caller;
    drive(lock, nullptr, false, [&] { return !has_background_work() || is_spare(); });
    return served;
  }

  /// For a thread of the application's. `own` is the call that it waits for, if it is one in
  /// particular. Most waits end in the first loop, which reads no clock.
  template <class Done>
  [[gnu::noinline]] void await(std::unique_lock<spin_mutex>& lock, p2p_task* own,
                               const Done& done) noexcept {
    guarded([&] {
      for (int spins = spins_; spins > 0 && !done() && posting_ == 0; --spins) {
        if (!pump_all()) pause_processor();
      }
    });
    ++callers_;
    if (!done()) drive(lock, own, true, done);
    --callers_;
    end_wait();
  }

  void end_wait() {
    caller_has_waited_ = true;
    has_background_work() ? thread_.notify() : thread_.note_caller();
  }

  /// Several links may be waited for, so a sleeper polls. It is at most a sixteenth late.
  template <class Done>
  void drive(std::unique_lock<spin_mutex>& lock, p2p_task* own, bool is_caller,
             const Done& done) noexcept {
    std::optional<backoff> pace;
    std::optional<backoff> stall;  // Never restarted: what moves may not be what is waited for.
    for (; !done(); lock = enter()) {
      if (own != nullptr) calls_.note_awaited(*own);
      caller_has_waited_ |= is_caller;
      bool moved = false;
      guarded([&] { moved = pump_all(); });
      if (done()) return;
      if (moved || !pace) pace.emplace(state_.facts().crowded);
      if (!stall) stall.emplace(*pace);
      const clock::time_point now = clock::now();
      if (now >= next_inspection_) guarded([&] { inspect(now); });
      if (done()) return;
      if (stall->is_due(now)) calls_.report_stall();
      lock.unlock();
      while (posting_ != 0) yield_processor();  // The mutex is not fair.
      if (moved) continue;
      if (const auto nap = pace->pass(now)) sleep_for(*nap / 8);
    }
  }

  /// Any failure fails the communicator, and with it every call.
  template <class Step>
  [[gnu::always_inline]] void guarded(const Step& step) noexcept {
    try {
      step();
    } catch (const std::exception& failure) {
      report_exception(failure);
    }
    if (state_.history().failure() != nullptr) fail_all();
  }

  [[gnu::cold, gnu::noinline]] void report_exception(const std::exception& failure) const {
    state_.report_own_fault(errc::resource, concat("could not move a message: ", failure.what()));
  }

  [[gnu::cold, gnu::noinline]] void fail_all() {
    peers_.abandon();
    owes_fetches_ = false;
    while (calls_.oldest() != nullptr)
      retire(*calls_.oldest(), std::make_exception_ptr(*state_.history().failure()));
  }

  /// Returns what keeps it alive, if the pool does not.
  [[nodiscard]] p2p_task::reference remove(p2p_task& call) {
    calls_.remove(call);
    call.unfinished = 0;
    return std::move(call.self);
  }

  void retire(p2p_task& call, std::exception_ptr failure) {
    const p2p_task::reference kept = remove(call);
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
    need_thread();
    thread_.notify();
  }

  bool pump_all() {
    if (state_.history().failure() != nullptr) return false;
    if (calls_.has_unposted()) post_new_calls();
    const bool moved = peers_.pump_all();
    retire_finished();
    return moved;
  }

  /// Looks for deadlines that have passed, lost peers, and senders that must not be kept waiting.
  void inspect(clock::time_point now) {
    next_inspection_ = now + std::chrono::milliseconds(1);
    calls_.check_deadlines(now);
    if (state_.history().failure() != nullptr) return;
    const bool is_blocked = std::exchange(caller_has_waited_, false) ||
                            is_polled_.exchange(false) || calls_.holds_caller() ||
                            state_.history().waits().current()[0].peer >= 0;
    if (const int lost = peers_.inspect(now, is_blocked); lost != no_rank) calls_.report_loss(lost);
    if (state_.history().failure() != nullptr) return;
    is_stranded_ = peers_.is_stranded(now);
    pump_all();
    if (is_stranded_) calls_.report_stranded();
  }

  const call_state& state_;
  const int spins_ = state_.facts().crowded ? 0 : 256;
  spin_mutex mutex_;
  p2p_peers peers_{state_};
  p2p_calls calls_{state_, peers_};
  task_pool<engine_task> tasks_{state_};
  int callers_ = 0;                 ///< The application's threads in drive().
  bool caller_has_waited_ = false;  ///< Since the last inspection.
  bool has_sent_last_ = false;      ///< And has not tried to receive since.
  bool owes_fetches_ = false;
  clock::time_point next_inspection_;
  std::atomic<int> posting_{};
  std::atomic<bool> is_polled_{};    ///< Since the last inspection.
  std::atomic<bool> is_stranded_{};  ///< No receive from any source can get a message.
  progress_thread thread_;           // Last, so that it stops before the rest goes.
};

}  // namespace coll::detail
