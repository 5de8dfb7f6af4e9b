#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../channel/backoff.hpp"
#include "../os/background_thread.hpp"
#include "../state/call_state.hpp"
#include "call_log.cuh"
#include "fabric.cuh"
#include "inspector.cuh"
#include "layout.cuh"

namespace coll::detail::device {

/// A device communicator's first thread. It pumps the proxies, does for waiting kernels what a host
/// call does for itself (deadline, stall reports, closed links), and stops them when the
/// communicator fails. It makes no CUDA call, and it must poll: a replayed graph tells the host
/// nothing.
class watcher : immovable {
 public:
  /// An abort of `parent`, the host communicator, is an abort of this one.
  watcher(const call_state& state, std::shared_ptr<const call_history> parent, fabric& links,
          inspector& device, std::function<bool(const error&)> on_failure)
      : state_(state),
        parent_(std::move(parent)),
        links_(links),
        status_(links.status()),
        inspector_(device),
        on_failure_(std::move(on_failure)) {
    thread_.start([this] { serve(); });
  }

  /// No kernel may be running.
  ~watcher() { finish(goodbye_timeout); }

  /// Passes on what the kernels have sent by proxy, unless a peer is silent for `patience`; and
  /// then stops them. Any thread may call it. The communicator must be failed or destroyed next.
  void finish(clock::duration patience) {
    const std::lock_guard lock(finish_mutex_);
    if (finishing_) return;
    patience_ = patience;
    finishing_ = true;
    thread_.join();
  }

  /// Whether a kernel may have given up. Then the call history has the reason, or soon will.
  [[nodiscard]] bool kernels_stopped() const {
    // Pairs with the release in block_waits::report().
    return load_acquire(status_.stop) != 0;
  }

  void inherit_abort() const {
    const error* const cause = parent_->failure();
    if (cause != nullptr && cause->code() == errc::aborted) state_.history().fail(*cause);
  }

 private:
  static constexpr std::chrono::microseconds look_interval{2000};
  /// After traffic a proxy stays awake this long, and then naps for longer and longer.
  static constexpr std::chrono::microseconds busy_time{2000};
  static constexpr std::chrono::microseconds longest_proxy_nap{1000};

  /// Runs out only if a peer is frozen or cut off.
  static constexpr std::chrono::seconds goodbye_timeout{10};

  void serve() {
    try {
      watch();
    } catch (const std::exception& failure) {
      state_.report_own_fault(errc::resource, concat("lost its device proxy: ", failure.what()));
    }
    store_release(status_.stop, 1U);
    const error* const cause = state_.history().failure();
    const bool may_trap = cause == nullptr || !on_failure_ || on_failure_(*cause);
    // A trap ends the kernels of every thread on the GPU, so those ranks get the real cause first.
    if (links_.for_kernels().traps && links_.shares_streams() && !finishing_)
      sleep_for(std::chrono::milliseconds(50));
    store_release(status_.diagnosed, may_trap ? status_page::may_trap : status_page::spared);
  }

  void watch() {
    const bool relays = std::ranges::any_of(
        links_.routes(), [](const fabric::route& each) { return each.relay.has_value(); });
    clock::time_point last_traffic = clock::now();
    clock::time_point next_look = last_traffic;
    bool leaving = false;
    while (state_.history().failure() == nullptr) {
      const bool moved = pump();
      const clock::time_point now = clock::now();
      if (moved) last_traffic = now;
      if (finishing_) {
        if (!std::exchange(leaving, true)) last_traffic = now;
        if (take_leave() || now - last_traffic > patience_) return;
      }
      if (now >= next_look) {
        look(now);
        next_look = now + look_interval;
      }
      const auto idle = std::chrono::duration_cast<std::chrono::microseconds>(now - last_traffic);
      if (relays && idle < busy_time) {
        yield_processor();
      } else {
        sleep_for(relays ? std::min(idle / 32, longest_proxy_nap) : look_interval);
      }
    }
  }

  bool pump() {
    bool moved = false;
    for (fabric::route& each : links_.routes()) moved |= each.relay && each.relay->pump();
    return moved;
  }

  bool take_leave() {
    bool released = true;
    for (fabric::route& each : links_.routes())
      released &= !each.relay || each.relay->take_leave() || each.link->closed();
    return released;
  }

  void look(clock::time_point now) {
    inherit_abort();
    if (kernels_stopped()) return explain(load_relaxed(status_.fault), now);
    // A load and a store, since the bus may have no atomics; a note that is lost is repeated.
    const std::uint64_t stall = load_relaxed(status_.stall);
    if (stall == 0) {
      if (has_reported_ && now - last_stall_ > backoff::first_report) end_wait();
      return;
    }
    last_stall_ = now;
    store_relaxed(status_.stall, std::uint64_t{0});
    attend(link_of(stall), now);
  }

  static int link_of(std::uint64_t note) { return static_cast<int>(note & 0xFFFFU); }

  void attend(int link, clock::time_point now) {
    const int peer = peer_of(link);
    fabric::route& to = links_.routes()[static_cast<std::size_t>(peer)];
    if (fabric::has_left(to)) {
      pump();
      // Whether that matters is the kernel's to say: what it waits for may have just arrived.
      store_release(status_.gone[peer], 1U);
      return;
    }
    const std::optional<current_call> current = current_call::of(status_, link);
    if (!current) return;
    const std::uint64_t serial = current->collectives + current->transfers;
    if (std::exchange(stalled_call_, serial) != serial) {
      end_wait();
      limit_ = deadline(current->logged.timeout);
      limit_.advance(now);
      next_report_ = now + backoff::first_report;
      return;  // The note may be from the call before.
    }
    limit_.advance(now);
    if (limit_.has_passed()) return state_.report_timeout(peer, current->place(), limit_.allowed());
    const bool overdue = limit_.turns_overdue();
    if (now < next_report_ && !overdue) return;
    has_reported_ = true;
    state_.report_stall({.number = current->collectives,
                         .peer = peer,
                         .transfer = current->is_transfer() ? current->logged.entry.made : call{},
                         .overdue = overdue});
    next_report_ = now + backoff::report_interval;
  }

  void end_wait() {
    if (!std::exchange(has_reported_, false)) return;
    for (const bool transfer : {false, true}) state_.history().waits().clear(transfer);
  }

  void explain(std::uint64_t fault, clock::time_point now) {
    const std::optional<current_call> current = current_call::of(status_, link_of(fault));
    faulted_at_ = std::min(faulted_at_, now);
    // Another block may find a fault before block 0 has logged the call.
    const bool is_logged = current && current->logged.mark == (fault >> 16 & 0xFFFFU);
    if (!is_logged && now - faulted_at_ < std::chrono::milliseconds(200))
      return inspector_.refresh();
    const call_position at = current ? current->place() : call_position{};
    const int peer = peer_of(link_of(fault));
    if (flag_of(fault) == status_page::peer_gone) {
      state_.report_loss(peer, at, "its device communicator is gone");
    } else if (flag_of(fault) == status_page::peer_failed) {
      // The peer's own error is usually on its way, and says more.
      if (now - faulted_at_ > std::chrono::milliseconds(500))
        state_.report_loss(peer, at, "it gave up the call");
    } else if (flag_of(fault) == status_page::no_window) {
      state_.report_own_fault(
          errc::invalid_argument,
          concat("was lent a buffer that is no longer registered, by rank ", peer,
                 "; no call or graph may use a buffer that a rank has deregistered"));
    } else if (flag_of(fault) == status_page::overlap) {
      state_.report_own_fault(errc::invalid_argument,
                              "ran two calls of a device communicator at once; with order_graphs "
                              "off, the program must order each replay among the other calls");
    } else if (current && current->is_transfer()) {
      state_.report_unpaired(peer, at, "one type, length and tag", "another, or made another call");
    } else if (current && current->logged.entry.made.kind->is_pairwise()) {
      state_.report_unpaired(peer, at, "a block of one length", "another");
    } else {
      state_.report_unexpected(peer, at);
    }
  }

  const call_state& state_;
  std::shared_ptr<const call_history> parent_;
  fabric& links_;
  status_page& status_;
  inspector& inspector_;
  std::function<bool(const error&)> on_failure_;
  std::uint64_t stalled_call_ = 0;
  deadline limit_;
  bool has_reported_ = false;
  clock::time_point last_stall_;
  clock::time_point next_report_;
  clock::time_point faulted_at_ = clock::time_point::max();
  std::mutex finish_mutex_;
  clock::duration patience_{};
  std::atomic<bool> finishing_{};
  background_thread thread_;
};

}  // namespace coll::detail::device
