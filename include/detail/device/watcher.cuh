#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "../call_state.hpp"
#include "../patience.hpp"
#include "../quiet_thread.hpp"
#include "../step.hpp"
#include "call_log.cuh"
#include "fabric.cuh"
#include "layout.cuh"

namespace coll::detail::device {

/// A device communicator's thread. It pumps the proxies, does for waiting kernels what a host call
/// does for itself (deadline, stall reports, closed links), and stops them when the communicator
/// fails. It makes no CUDA call, and it must poll: a replayed graph tells the host nothing.
class watcher {
 public:
  /// An abort of `parent`, the host communicator, is an abort of this one.
  watcher(const call_state& state, std::shared_ptr<const ledger> parent, fabric& links)
      : state_(state), parent_(std::move(parent)), links_(links), status_(links.status()) {
    thread_.start([this] { serve(); });
  }
  watcher(const watcher&) = delete;
  watcher& operator=(const watcher&) = delete;

  /// No kernel may be running. What they sent by proxy is passed on first.
  ~watcher() {
    finishing_ = true;
    thread_.join();
  }

  /// Whether a kernel may have given up. Then the ledger has the reason, or soon will.
  [[nodiscard]] bool kernels_stopped() const {
    // Pairs with the release in exchange::report().
    return shared_word<std::uint32_t>(status_.stop).load(cuda::memory_order_acquire) != 0;
  }

  void inherit_abort() const {
    const error* const cause = parent_->failure();
    if (cause != nullptr && cause->code() == errc::aborted) state_.book().fail(*cause);
  }

 private:
  static constexpr std::chrono::microseconds look_interval{2000};
  /// After traffic a proxy stays awake this long, and then naps for longer and longer.
  static constexpr std::chrono::microseconds busy_time{2000};
  static constexpr std::chrono::microseconds longest_proxy_nap{1000};

  /// Runs out only if a peer is frozen or cut off.
  static constexpr std::chrono::seconds farewell_patience{10};

  void serve() {
    try {
      watch();
    } catch (const std::exception& failure) {
      state_.confess(errc::resource, concat("lost its device proxy: ", failure.what()));
    }
    shared_word<std::uint32_t>(status_.stop).store(1, cuda::memory_order_release);
  }

  void watch() {
    const bool relays = std::ranges::any_of(
        links_.routes(), [](const fabric::route& each) { return each.relay.has_value(); });
    clock::time_point last_traffic = clock::now();
    clock::time_point next_look = last_traffic;
    bool leaving = false;
    while (state_.book().failure() == nullptr) {
      const bool moved = pump();
      const clock::time_point now = clock::now();
      if (moved) last_traffic = now;
      if (finishing_) {
        if (!std::exchange(leaving, true)) last_traffic = now;
        if (take_leave() || now - last_traffic > farewell_patience) return;
      }
      if (now >= next_look) {
        look(now);
        next_look = now + look_interval;
      }
      const auto idle = std::chrono::duration_cast<std::chrono::microseconds>(now - last_traffic);
      if (relays && idle < busy_time) {
        ::sched_yield();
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
    for (fabric::route& each : links_.routes()) {
      released &= !each.relay || each.relay->take_leave() || each.link->closed();
    }
    return released;
  }

  void look(clock::time_point now) {
    inherit_abort();
    if (kernels_stopped()) return explain(shared_word<std::uint64_t>(status_.fault).load(), now);
    // A load and a store, since the bus may have no atomics; a note that is lost is repeated.
    const std::uint64_t stall = shared_word<std::uint64_t>(status_.stall).load();
    if (stall == 0) {
      if (has_reported_ && now - last_stall_ > backoff::first_report) end_wait();
      return;
    }
    last_stall_ = now;
    shared_word<std::uint64_t>(status_.stall).store(0);
    attend(peer_of(stall), now);
  }

  static int peer_of(std::uint64_t note) { return static_cast<int>(note & 0xFFFFU); }

  void attend(int peer, clock::time_point now) {
    fabric::route& to = links_.routes()[static_cast<std::size_t>(peer)];
    if (fabric::has_left(to)) {
      pump();
      // Whether that matters is the kernel's to say: what it waits for may have just arrived.
      shared_word<std::uint32_t>(status_.gone[peer]).store(1, cuda::memory_order_release);
      return;
    }
    const std::optional<current_call> current = current_call::of(status_);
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
    for (const bool transfer : {false, true}) state_.book().waits().clear(transfer);
  }

  void explain(std::uint64_t fault, clock::time_point now) {
    const std::optional<current_call> current = current_call::of(status_);
    // Another block may find a fault before block 0 has logged the call.
    const bool is_logged =
        current && mark_of(record_of(current->logged.entry.made, {})) == (fault >> 16 & 0xFFFFU);
    faulted_at_ = std::min(faulted_at_, now);
    if (!is_logged && now - faulted_at_ < std::chrono::milliseconds(200)) return;
    const whereabouts at = current ? current->place() : whereabouts{};
    const int peer = peer_of(fault);
    if (flag_of(fault) == status_page::peer_gone) {
      state_.report_loss(peer, at, "its device communicator is gone");
    } else if (flag_of(fault) == status_page::bad_step) {
      state_.confess(errc::invalid_argument, blame_policy(static_cast<step_fault>(peer)));
    } else if (current && current->is_transfer()) {
      state_.report_unpaired(peer, at, "one type, length and tag", "another, or made another call");
    } else if (current && current->logged.entry.made.kind->is_pairwise()) {
      state_.report_unpaired(peer, at, "a block of one length", "another");
    } else {
      state_.report_unexpected(peer, at);
    }
  }

  const call_state& state_;
  std::shared_ptr<const ledger> parent_;
  fabric& links_;
  status_page& status_;
  std::uint64_t stalled_call_ = 0;
  deadline limit_;
  bool has_reported_ = false;
  clock::time_point last_stall_;
  clock::time_point next_report_;
  clock::time_point faulted_at_ = clock::time_point::max();
  std::atomic<bool> finishing_{};
  quiet_thread thread_;
};

}  // namespace coll::detail::device
