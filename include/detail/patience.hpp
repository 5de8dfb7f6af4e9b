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

/// A call's deadline. It starts at the first stall, so that a call without one reads no clock.
struct deadline {
  seconds allowed{};
  std::optional<clock::time_point> start;
};

/// Paces one wait for one peer: spin, then yield, then sleep.
class patience {
 public:
  /// A waiting rank has the histories compared after `first_report`, and then at each interval.
  static constexpr std::chrono::milliseconds first_report{100};
  static constexpr std::chrono::milliseconds report_interval{200};

  patience(const call_state& state, deadline& limit, int peer)
      : state_(state), limit_(limit), peer_(peer), crowded_(state.facts().crowded) {
    if (!limit_.start) limit_.start = start_;
  }

  /// Lets a moment pass, and throws if the call has failed. Once it is time to sleep, it returns
  /// for how long instead: the caller knows what to sleep on.
  std::optional<std::chrono::microseconds> pass() {
    state_.throw_if_failed();
    const clock::time_point now = clock::now();
    const clock::duration waited = now - start_;
    if (now - limit_.start.value_or(start_) > limit_.allowed) time_out();
    if (waited < spin_time && !crowded_) {
      pause_processor();
      return std::nullopt;
    }
    if (waited < yield_time) {
      ::sched_yield();
      return std::nullopt;
    }
    if (waited >= next_report_) {
      state_.owner()->report_stall(state_.book(), state_.book().calls(), peer_);
      next_report_ = waited + report_interval;
    }
    return std::min(std::chrono::duration_cast<std::chrono::microseconds>(waited / 2), longest_nap);
  }

 private:
  /// A futex wake costs about 8 us and a yield 1 us, so each phase ends well after it has paid.
  static constexpr std::chrono::microseconds spin_time{20};
  static constexpr std::chrono::microseconds yield_time{1000};
  /// Bounds how late a sleeper notices a verdict, a closed link or its deadline.
  static constexpr std::chrono::microseconds longest_nap{20'000};

  [[noreturn]] void time_out() const {
    state_.report_timeout(peer_, state_.book().calls(), limit_.allowed);
    state_.throw_failure();
  }

  const call_state& state_;
  deadline& limit_;
  int peer_;
  bool crowded_;
  clock::time_point start_ = clock::now();
  clock::duration next_report_ = first_report;
};

/// Waits for a link to open, doing `meanwhile` at each turn.
template <class Meanwhile>
std::unique_ptr<any_link> open_link(const call_state& state, deadline& limit, int peer,
                                    std::uint64_t channel, const Meanwhile& meanwhile) {
  try {
    for (patience pace(state, limit, peer);; meanwhile()) {
      if (std::unique_ptr<any_link> link = state.owner()->try_open(peer, channel)) return link;
      if (const auto nap = pace.pass()) sleep_for(*nap / 8);
    }
  } catch (const std::system_error& failure) {
    if (is_shortage(failure.code())) {
      state.refuse(errc::resource,
                   concat("could not open a link to rank ", peer, ": ", explain(failure)));
    }
    state.report_loss(peer, state.book().calls(), failure.what());
    state.throw_failure();
  }
}

}  // namespace coll::detail
