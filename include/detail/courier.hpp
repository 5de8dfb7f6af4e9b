#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "call_state.hpp"
#include "loopback_link.hpp"
#include "parcel.hpp"
#include "parcel_line.hpp"
#include "patience.hpp"
#include "quiet_thread.hpp"
#include "task.hpp"

namespace coll::detail {

/// A communicator's point-to-point calls on the host. They have links of their own, so they pass
/// its collectives. Any thread that waits for one moves them all; while asynchronous ones are in
/// flight, so does a thread of the courier's.
class courier {
 public:
  explicit courier(const call_state& state) : state_(state) {}
  courier(const courier&) = delete;
  courier& operator=(const courier&) = delete;

  /// Unless it is idle, the communicator must have failed.
  ~courier() {
    stopping_ = true;
    bell_.advance();
    thread_.join();
  }

  [[nodiscard]] bool is_idle() const { return in_background_ == 0; }

  /// Blocks.
  void carry(const parcel& outgoing, const parcel& incoming, seconds timeout) {
    errand own(*this, outgoing, incoming, timeout);
    if (!post(own)) drive(&own, [&own] { return own.is_done(); });
    own.throw_if_failed();
  }

  std::shared_ptr<task> start(const parcel& outgoing, const parcel& incoming, seconds timeout) {
    auto made = std::make_shared<errand>(*this, outgoing, incoming, timeout);
    made->book = state_.shared_book();
    if (!post(*made, made)) bell_.advance();
    return made;
  }

  /// Waits for the asynchronous calls.
  void drain() {
    if (!is_idle()) drive(nullptr, [this] { return is_idle(); });
  }

  /// The communicator must have failed.
  void hang_up() {
    const std::lock_guard lock(mutex_);
    cancel();
    dead_lines_.clear();
  }

 private:
  /// One call.
  struct errand final : task {
    errand(courier& by, const parcel& sent, const parcel& received, seconds timeout)
        : owner(by), limit(timeout), halves{{{sent, !sent}, {received, !received}}} {
      if (by.state_.trace() != nullptr) start = clock::now();
    }

    void await() noexcept override {
      owner.drive(this, [this] { return is_done(); });
    }

    /// The half that it is waiting for.
    [[nodiscard]] const parcel& late() const { return halves[halves[1].done ? 0 : 1].what; }

    courier& owner;
    bool holds_caller = false;
    deadline limit;
    clock::time_point start;  ///< Only if there is a trace.
    std::array<shipment, 2> halves;
    std::shared_ptr<errand> self;  ///< If it is asynchronous, until it is done.
  };

  /// Returns whether it is done already.
  bool post(errand& call, std::shared_ptr<errand> kept = nullptr) {
    ++posting_;
    const std::lock_guard lock(mutex_);
    --posting_;
    state_.throw_if_failed();
    errands_.push_back(&call);
    if (kept) ++in_background_;
    call.self = std::move(kept);
    guarded([&] {
      auto& [sent, received] = call.halves;
      if (!received.done) line_to(received.what.peer()).receive(received);
      if (!sent.done) line_to(sent.what.peer()).send(sent);
      pump();
      if (call.self && !thread_.is_started()) thread_.start([this] { serve(); });
    });
    return call.is_done();
  }

  parcel_line& line_to(int peer) {
    lines_.resize(static_cast<std::size_t>(state_.facts().size));
    std::unique_ptr<parcel_line>& line = lines_[static_cast<std::size_t>(peer)];
    if (!line) line = std::make_unique<parcel_line>();
    if (std::ranges::find(active_, peer) == active_.end()) active_.push_back(peer);
    return *line;
  }

  void serve() {
    for (std::uint32_t seen = bell_.value();; seen = bell_.value()) {
      const bool is_last = stopping_;
      drain();
      if (is_last) return;
      bell_.await_change(seen);
    }
  }

  /// Several links may be waited for, so a sleeper polls. It is at most a sixteenth late. `own` is
  /// the call that this thread is waiting for, if it is one in particular.
  template <class Done>
  void drive(errand* own, const Done& done) noexcept {
    std::optional<backoff> pace;
    while (true) {
      std::unique_lock lock(mutex_);
      if (done()) return;
      if (own != nullptr) own->holds_caller = true;
      bool moved = false;
      guarded([&] { moved = pump(); });
      if (done()) return;
      if (moved || !pace) pace.emplace(state_.facts().crowded);
      const clock::time_point now = clock::now();
      if (now >= next_inspection_) guarded([&] { inspect(now); });
      if (done()) return;
      if (pace->is_due(now) && !errands_.empty()) {
        const auto held = std::ranges::find(errands_, true, &errand::holds_caller);
        report_stall(held != errands_.end() ? **held : *errands_.front(), false);
      }
      lock.unlock();
      while (posting_ != 0) ::sched_yield();  // The mutex is not fair.
      if (moved) continue;
      if (const auto nap = pace->pass(now)) sleep_for(*nap / 8);
    }
  }

  void report_stall(const errand& call, bool overdue) {
    reported_ = &call;
    state_.report_stall(
        {state_.book().calls(), call.late().peer(), call.late().made, !call.holds_caller, overdue});
  }

  /// Any failure fails the communicator, and with it every call.
  template <class Step>
  void guarded(const Step& step) noexcept {
    try {
      step();
    } catch (const std::exception& failure) {
      state_.confess(errc::resource, concat("could not move a message: ", failure.what()));
    }
    if (state_.book().failure() != nullptr) cancel();
  }

  void cancel() {
    active_.clear();
    // The links stay open: a peer that saw them close would take this rank for lost.
    for (std::unique_ptr<parcel_line>& line : lines_) {
      if (line) dead_lines_.push_back(std::move(line));
    }
    for (errand* each : errands_) retire(*each, std::make_exception_ptr(*state_.book().failure()));
    errands_.clear();
  }

  void retire(errand& call, std::exception_ptr failure) {
    const std::shared_ptr<errand> kept = std::move(call.self);
    if (kept) --in_background_;
    if (reported_ == &call) {
      reported_ = nullptr;
      state_.book().waits().clear(true);
    }
    if (trace_sink* const trace = state_.trace()) {
      for (const shipment& half : call.halves) {
        if (half.what)
          trace->record(state_.book(),
                        {trace_event::kind::transfer, call.start, 0, half.what.made});
      }
    }
    call.complete(std::move(failure));
  }

  bool pump() {
    if (state_.book().failure() != nullptr) return false;
    bool moved = false;
    for (const int peer : active_) moved |= pump(peer, *lines_[static_cast<std::size_t>(peer)]);
    std::erase_if(active_, [this](int peer) {
      return lines_[static_cast<std::size_t>(peer)]->pending() == nullptr;
    });
    std::erase_if(errands_, [this](errand* each) {
      if (!each->halves[0].done || !each->halves[1].done) return false;
      retire(*each, nullptr);
      return true;
    });
    return moved;
  }

  bool pump(int peer, parcel_line& line) {
    const int rank = state_.facts().rank;
    if (line.link() == nullptr) {
      std::unique_ptr<any_link> link =
          peer == rank ? std::make_unique<loopback_link>()
                       : try_open_link(state_, peer, parcel_channel(state_.book().id()),
                                       {.transfer = &line.pending()->what.made});
      if (!link) return false;
      line.attach(std::move(link), rank < peer);
    }
    const bool moved = line.pump();
    if (const auto& fault = line.fault()) {
      const parcel& own = fault->receive->what;
      state_.report_unpaired(peer, {.transfer = &own.made}, concat(own.bytes(), " bytes"),
                             concat(fault->bytes, fault->same_type ? "" : " of another type"));
      state_.throw_failure();
    }
    return moved;
  }

  /// Looks for closed links and deadlines that have passed.
  void inspect(clock::time_point now) {
    next_inspection_ = now + std::chrono::milliseconds(1);
    for (errand* call : errands_) {
      call->limit.advance(now);
      if (call->limit.turns_overdue()) report_stall(*call, true);
      if (!call->limit.has_passed()) continue;
      const parcel& late = call->late();
      return state_.report_timeout(late.peer(), {.transfer = &late.made}, call->limit.allowed());
    }
    for (const int peer : active_) {
      parcel_line& line = *lines_[static_cast<std::size_t>(peer)];
      if (line.link() == nullptr || !line.link()->closed()) continue;
      while (pump(peer, line)) continue;
      if (const shipment* const lost = line.pending()) {
        return state_.report_loss(peer, {.transfer = &lost->what.made}, "the link has closed");
      }
    }
    pump();
  }

  const call_state& state_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<parcel_line>> lines_;  ///< By peer, once there has been a call.
  std::vector<std::unique_ptr<parcel_line>> dead_lines_;
  std::vector<int> active_;  ///< The peers whose lines have work.
  std::vector<errand*> errands_;
  const errand* reported_ = nullptr;  ///< The ledger says that it is waiting.
  clock::time_point next_inspection_;
  std::atomic<std::size_t> in_background_{};
  std::atomic<int> posting_{};
  std::atomic<bool> stopping_{};
  signal_word bell_;
  quiet_thread thread_;
};

}  // namespace coll::detail
