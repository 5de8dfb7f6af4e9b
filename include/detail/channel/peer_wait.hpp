#pragma once

#include <memory>
#include <system_error>

#include "../os/resource_limits.hpp"
#include "../state/call_state.hpp"
#include "backoff.hpp"

// Waiting for a peer's data or link. This is where a collective's deadline is enforced.
namespace coll::detail {

/// A reference to a predicate, so that there is one copy of the slow path.
class predicate_ref {
 public:
  template <class F>
  predicate_ref(const F& test)
      : object_(&test), call_([](const void* f) { return (*static_cast<const F*>(f))(); }) {}
  bool operator()() const { return call_(object_); }

 private:
  const void* object_;
  bool (*call_)(const void*);
};

/// One wait of a collective for one peer.
class peer_wait : immovable {
 public:
  peer_wait(const call_state& state, deadline& limit, int peer)
      : state_(state), limit_(limit), peer_(peer), pace_(state.facts().crowded) {}
  ~peer_wait() {
    if (has_reported_) state_.history().waits().clear(false);
  }

  /// As backoff::pass(), but it throws if the call has failed.
  std::optional<std::chrono::microseconds> pass() {
    state_.throw_if_failed();
    const clock::time_point now = clock::now();
    const std::optional<seconds> queued_limit =
        state_.missed_queue_deadline(now, limit_.advance(now));
    if (limit_.has_passed() || queued_limit) {
      state_.report_timeout(peer_, {state_.history().calls()},
                            queued_limit.value_or(limit_.allowed()));
      state_.throw_failure();
    }
    if (const bool overdue = limit_.turns_overdue(); pace_.is_due(now) || overdue) {
      has_reported_ = true;
      state_.report_stall({.number = state_.history().calls(), .peer = peer_, .overdue = overdue});
      state_.check_interrupts();
    }
    const std::optional<std::chrono::microseconds> nap = pace_.pass(now);
    if (state_.progress() == nullptr) return nap;
    state_.progress()();
    if (!nap) return nap;
    yield_processor();
    return std::chrono::microseconds(0);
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
                                               std::uint64_t channel, call_position at) {
  try {
    auto link = state.owner()->try_open(state.history().members()[static_cast<std::size_t>(peer)],
                                        state.history().id(), channel);
    state.history().set_opening(link ? -1 : peer);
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
  const traced_wait traced(state.trace(), state.history(), trace_event::kind::wait_for_link, peer);
  for (peer_wait pace(state, limit, peer);; meanwhile()) {
    if (auto link = try_open_link(state, peer, channel, {state.history().calls()})) return link;
    if (const auto nap = pace.pass()) sleep_for(*nap / 8);
  }
}

}  // namespace coll::detail
