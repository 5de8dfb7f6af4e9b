#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../../coll/error.hpp"
#include "../base/immovable.hpp"
#include "../base/text.hpp"
#include "../os/process.hpp"
#include "../schedule/host_map.hpp"
#include "../schedule/selector.hpp"
#include "../schedule/slice.hpp"
#include "call_history.hpp"
#include "deadline.hpp"
#include "job.hpp"

namespace coll::detail {

/// What tells a communicator from the others of its job.
struct identity {
  std::uint64_t id;
  std::string name;
  std::vector<int> members;  ///< The job's number for each rank.
  bool is_whole = false;     ///< It is the world, or what is left of that.
};

inline job_facts facts_among(const job_facts& whole, const std::vector<int>& members) {
  job_facts some{.size = static_cast<int>(members.size()),
                 .host_of = {},
                 .places = {},
                 .local_group = whole.local_group,
                 .is_one_machine = whole.is_one_machine,
                 .crowded = whole.crowded,
                 .has_one_core_each = whole.has_one_core_each,
                 .prefers_long_messages = whole.prefers_long_messages,
                 .cache_bytes = whole.cache_bytes,
                 .timeout = whole.timeout,
                 .tuning = whole.tuning,
                 .trace = whole.trace};
  for (const int member : members) {
    if (member == whole.rank) some.rank = static_cast<int>(some.host_of.size());
    some.places.push_back(whole.places[static_cast<std::size_t>(member)]);
    some.host_of.push_back(some.places.back().host);
  }
  return some;
}

/// Where a rank is when it sees a fault: in a collective, or in a point-to-point call.
struct call_position {
  std::uint64_t number = 0;
  const call* transfer = nullptr;
  unmatched_messages unmatched{};
};

/// A communicator's sequence of calls, and the one way by which any of them fails.
class call_state : immovable {
 public:
  call_state(std::shared_ptr<job> owner, identity own)
      : job_(std::move(owner)),
        is_whole_(own.is_whole),
        history_(
            std::make_shared<call_history>(own.id, std::move(own.name), std::move(own.members))),
        facts_(facts_among(job_->facts(), history_->members())),
        hosts_(facts_.places, false),
        runs_(facts_.places, true) {
    choices_.use(facts_.tuning);
    facts_.hosts = hosts_.view().hosts;
    extents_.reserve(4 * history_->members().size());
    fork_guard_ = job_->add_communicator(history_);
  }
  ~call_state() { job_->remove_communicator(history_); }

  [[nodiscard]] const std::shared_ptr<job>& owner() const { return job_; }
  [[nodiscard]] const job_facts& facts() const { return facts_; }
  [[nodiscard]] trace_sink* trace() const { return facts_.trace.get(); }
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  /// The hosts as a call sees them, which depends on whether its operator needs the rank order.
  [[nodiscard]] const host_map& hosts(bool ordered) const { return ordered ? runs_ : hosts_; }
  [[nodiscard]] const selector& choices() const { return choices_; }
  [[nodiscard]] selector& choices() { return choices_; }
  /// Room for the current call's tables of blocks.
  [[nodiscard]] std::vector<extent>& extents() { return extents_; }
  [[nodiscard]] call_history& history() const { return *history_; }
  [[nodiscard]] std::shared_ptr<const call_history> shared_history() const { return history_; }

  /// From now on, an error on either communicator fails the other on this rank, even if the
  /// first has been destroyed here by the time that its diagnosis comes.
  void share_failure_with(const call_state& other) const {
    other.history_->pass_failure_to(history_);
    history_->pass_failure_to(other.history_);
  }

  /// Has collectives call `step` again and again while they wait, in place of sleeping. It is for
  /// another library that makes progress only when it is called.
  void set_progress(void (*step)()) { progress_ = step; }
  [[nodiscard]] auto progress() const { return progress_; }

  /// Has a collective that has stalled call `check` a few times a second. It is for a language
  /// whose signal handlers run only when it is asked. To end the call, `check` aborts.
  void set_interrupt_check(void (*check)()) { interrupt_check_ = check; }
  void check_interrupts() const {
    if (interrupt_check_ != nullptr) interrupt_check_();
  }

  /// Claims the communicator for a call, until end(). If it cannot, refuse_entry() says why.
  [[nodiscard]] bool try_claim() {
    // Pairs with the release in end(): successive calls may come from different threads.
    return history_->failure() == nullptr && !busy_.exchange(true, std::memory_order_acquire);
  }

  [[noreturn, gnu::cold]] void refuse_entry(const call& made) const {
    throw_if_failed();
    refuse(errc::invalid_argument,
           concat("called ", describe(made), " at ", locate(made),
                  " while another call was running; a communicator serves one thread at a time"));
  }

  void claim(const call& made) {
    if (!try_claim()) refuse_entry(made);
  }

  void end() { busy_.store(false, std::memory_order_release); }

  /// A blocking call that is queued behind asynchronous ones lends them its deadline, from now.
  void limit_queue(seconds allowed) {
    queued_since_ = clock::now();
    queue_timeout_ = allowed;
  }

  /// That deadline, if it has passed. The process was suspended for `asleep` since the last look.
  [[nodiscard]] std::optional<seconds> missed_queue_deadline(clock::time_point now,
                                                             clock::duration asleep) const {
    if (asleep.count() != 0) queued_since_ = std::min(now, queued_since_.load() + asleep);
    const seconds allowed = queue_timeout_;
    return now - queued_since_.load() > to_ticks(allowed) ? std::optional(allowed) : std::nullopt;
  }

  void throw_if_failed() const {
    if (history_->failure() != nullptr) [[unlikely]] {
      throw_failure();
    }
  }

  /// Fails the communicator on every rank for a fault of this one: "rank N <what>".
  [[gnu::cold]] void report_own_fault(errc code, std::string_view what) const {
    if (history_->failure() != nullptr) return;
    const int rank = facts().rank;
    const fault_report fault{.communicator = history_->id(),
                             .code = code,
                             .suspect = rank,
                             .call = history_->calls(),
                             .is_own_fault = true,
                             .text = concat("coll: rank ", rank, " ", what)};
    // Once the error is stored, another thread's call may throw and destroy the communicator.
    const std::shared_ptr<job> owner = job_;
    const std::shared_ptr<call_history> history = history_;
    history->fail(fault.as_error());
    submit(*owner, *history, fault);
  }

  /// The same, in the current call; then throws.
  [[noreturn, gnu::cold]] void refuse(errc code, std::string_view what) const {
    report_own_fault(code,
                     concat(what, "\n", describe_call(history_->recent(), history_->calls())));
    throw_failure();
  }

  [[noreturn, gnu::cold]] void refuse(errc code, std::string_view what,
                                      const call& transfer) const {
    report_own_fault(code, concat(what, "\n", describe_place({.transfer = &transfer})));
    throw_failure();
  }

  /// Has the ranks' histories compared. The note stands until it is cleared.
  void report_stall(const pending_wait& note) const {
    history_->waits().post(note);
    job_->report_stall();
  }

  // Each of these reports what this rank saw of a peer, and waits for the diagnosis.

  [[gnu::cold]] void report_loss(int peer, call_position at, std::string_view how) const {
    report_peer(errc::peer_lost, peer, at, concat("lost rank ", peer, ": ", how));
  }

  [[gnu::cold]] void report_no_senders(call_position at) const {
    report_peer(errc::peer_lost, any_peer, at,
                "was waiting for a message from any rank, but none is left to send one");
  }

  [[gnu::cold]] void report_unexpected(int peer, call_position at) const {
    report_peer(
        errc::mismatch, peer, at,
        concat("got a message from rank ", peer,
               " that belongs to another call, or is not of the length that the policy expects"));
  }

  /// For what only a sender and its receiver know: "expected <own>, but rank N sent <theirs>".
  [[gnu::cold]] void report_unpaired(int peer, call_position at, std::string_view own,
                                     std::string_view theirs) const {
    report_peer(errc::mismatch, peer, at,
                concat("expected ", own, ", but rank ", peer, " sent ", theirs), facts_.rank);
  }

  [[gnu::cold]] void report_timeout(int peer, call_position at, seconds allowed) const {
    report_peer(
        errc::timeout, peer, at,
        concat("was still waiting for ", peer == any_peer ? "any rank" : concat("rank ", peer),
               " at its deadline of ", allowed, " (COLL_TIMEOUT)"));
  }

  [[noreturn, gnu::cold]] void throw_failure() const { throw error(*history_->failure()); }

 private:
  /// The monitor answers within a second even if the coordinator does not, unless it is starved of
  /// time.
  static constexpr std::chrono::seconds diagnosis_timeout{3};

  void report_peer(errc code, int suspect, call_position at, std::string_view what,
                   int partner = -1) const {
    if (history_->failure() != nullptr) return;
    const std::string text =
        concat("coll: rank ", facts().rank, " ", what, "\n", describe_place(at));
    const fault_report fault{.communicator = history_->id(),
                             .code = code,
                             .suspect = suspect == any_peer ? facts_.rank : suspect,
                             .call = at.number,
                             .text = text,
                             .partner = partner,
                             .reporter = facts_.rank,
                             .awaits_any = suspect == any_peer};
    submit(*job_, *history_, fault);
    history_->fail(fault.as_error());
  }

  static void submit(job& owner, call_history& history, const fault_report& fault) {
    owner.report(history, fault);
    for (deadline limit(diagnosis_timeout); !history.announced() && !limit.has_passed();) {
      limit.advance(clock::now());
      sleep_for(std::chrono::microseconds(200));
    }
  }

  [[nodiscard]] std::string describe_place(call_position at) const {
    if (at.transfer == nullptr) return describe_call(history_->executed(), at.number);
    return concat("  on communicator \"", history_->name(), "\": ", describe(*at.transfer), "  at ",
                  locate(*at.transfer), at.unmatched.describe());
  }

  [[nodiscard]] std::string describe_call(const std::vector<recorded_call>& history,
                                          std::uint64_t number) const {
    std::string text = concat("  in call #", number, " of communicator \"", history_->name(), "\"");
    for (const recorded_call& entry : history) {
      if (entry.number != number) continue;
      text += concat(": ", describe(entry.made), "  at ", locate(entry.made));
    }
    return text;
  }

  std::shared_ptr<job> job_;
  bool is_whole_;
  std::shared_ptr<call_history> history_;
  fork_guard fork_guard_;
  job_facts facts_;
  host_map hosts_;
  host_map runs_;
  selector choices_;
  void (*progress_)() = nullptr;
  void (*interrupt_check_)() = nullptr;
  std::atomic<bool> busy_{};
  std::vector<extent> extents_;
  mutable std::atomic<clock::time_point> queued_since_{};
  std::atomic<seconds> queue_timeout_{seconds::max()};
};

/// Ends a claim.
class call_claim : immovable {
 public:
  explicit call_claim(call_state& state) : state_(state) {}
  ~call_claim() { state_.end(); }

 private:
  call_state& state_;
};

/// Claims a communicator for the length of a call, and records that.
class call_scope : call_claim {
 public:
  call_scope(call_state& state, const call& made)
      : call_claim((state.claim(made), state)), traced_(state.trace(), state.history()) {
    state.history().record(made, made.hash());
  }

 private:
  traced_call traced_;
};

}  // namespace coll::detail
