#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <system_error>

#include "call_state.hpp"
#include "cpu.hpp"
#include "job.hpp"
#include "shortage.hpp"
#include "text.hpp"

namespace coll::detail {

/// Paces a wait: spin, then yield, then sleep.
class backoff {
 public:
  /// A waiting rank has the histories compared after `first_report`, and then at each interval.
  static constexpr std::chrono::milliseconds first_report{100};
  static constexpr std::chrono::milliseconds report_interval{200};

  explicit backoff(bool crowded) : crowded_(crowded) {}

  /// Lets a moment pass. Once it is time to sleep, it returns for how long instead: the caller
  /// knows what to sleep on.
  [[nodiscard]] std::optional<std::chrono::microseconds> pass(clock::time_point now) const {
    const clock::duration waited = now - start_;
    if (waited < spin_time && !crowded_) {
      pause_processor();
      return std::nullopt;
    }
    if (waited < yield_time) {
      ::sched_yield();
      return std::nullopt;
    }
    return std::min(std::chrono::duration_cast<std::chrono::microseconds>(waited / 2), longest_nap);
  }

  /// Whether it is time to report the stall again.
  bool is_due(clock::time_point now) {
    if (now - start_ < next_report_) return false;
    next_report_ = now - start_ + report_interval;
    return true;
  }

 private:
  /// A futex wake costs about 8 us and a yield 1 us, so each phase ends well after it has paid.
  static constexpr std::chrono::microseconds spin_time{20};
  static constexpr std::chrono::microseconds yield_time{1000};
  /// Bounds how late a sleeper notices a verdict, a closed link or its deadline.
  static constexpr std::chrono::microseconds longest_nap{20'000};

  bool crowded_;
  clock::time_point start_ = clock::now();
  clock::duration next_report_ = first_report;
};

/// One wait of a collective for one peer.
class patience {
 public:
  patience(const call_state& state, deadline& limit, int peer)
      : state_(state), limit_(limit), peer_(peer), pace_(state.facts().crowded) {}
  patience(const patience&) = delete;
  patience& operator=(const patience&) = delete;
  ~patience() {
    if (has_reported_) state_.book().waits().clear(false);
  }

  /// As backoff::pass(), but it throws if the call has failed.
  std::optional<std::chrono::microseconds> pass() {
    state_.throw_if_failed();
    const clock::time_point now = clock::now();
    const std::optional<seconds> hurried = state_.missed_hurry(now, limit_.advance(now));
    if (limit_.has_passed() || hurried) {
      state_.report_timeout(peer_, {state_.book().calls()}, hurried.value_or(limit_.allowed()));
      state_.throw_failure();
    }
    if (const bool overdue = limit_.turns_overdue(); pace_.is_due(now) || overdue) {
      has_reported_ = true;
      state_.report_stall({.number = state_.book().calls(), .peer = peer_, .overdue = overdue});
    }
    return pace_.pass(now);
  }

 private:
  const call_state& state_;
  deadline& limit_;
  int peer_;
  backoff pace_;
  bool has_reported_ = false;
};

/// Null until the link is open. If it never will be, this fails the communicator and throws.
inline std::unique_ptr<any_link> try_open_link(const call_state& state, int peer,
                                               std::uint64_t channel, whereabouts at) {
  try {
    auto link =
        state.owner()->try_open(state.book().members()[static_cast<std::size_t>(peer)], channel);
    state.book().set_opening(link ? -1 : peer);
    return link;
  } catch (const std::system_error& failure) {
    if (!is_shortage(failure.code())) {
      state.report_loss(peer, at, failure.what());
      state.throw_failure();
    }
    const std::string what = concat("could not open a link to rank ", peer, ": ", explain(failure));
    if (at.transfer != nullptr) state.refuse(errc::resource, what, *at.transfer);
    state.refuse(errc::resource, what);
  }
}

/// Waits for a link to open, doing `meanwhile` at each turn.
template <class Meanwhile>
std::unique_ptr<any_link> open_link(const call_state& state, deadline& limit, int peer,
                                    std::uint64_t channel, const Meanwhile& meanwhile) {
  const traced_wait traced(state.trace(), state.book(), trace_event::kind::wait_for_link, peer);
  for (patience pace(state, limit, peer);; meanwhile()) {
    if (auto link = try_open_link(state, peer, channel, {state.book().calls()})) return link;
    if (const auto nap = pace.pass()) sleep_for(*nap / 8);
  }
}

}  // namespace coll::detail
