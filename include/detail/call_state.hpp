#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "../coll/error.hpp"
#include "job.hpp"
#include "ledger.hpp"
#include "text.hpp"

namespace coll::detail {

using clock = std::chrono::steady_clock;

/// A signal may cut it short.
inline void sleep_for(std::chrono::microseconds time) {
  const timespec length{time.count() / 1'000'000, time.count() % 1'000'000 * 1000};
  ::nanosleep(&length, nullptr);
}

/// A communicator's sequence of calls, and the one way by which any of them fails.
class call_state {
 public:
  call_state(std::shared_ptr<job> owner, std::uint64_t id, std::string name)
      : job_(std::move(owner)), ledger_(std::make_shared<ledger>(id, std::move(name))) {
    job_->enrol(ledger_);
  }

  [[nodiscard]] const std::shared_ptr<job>& owner() const { return job_; }
  [[nodiscard]] const job_facts& facts() const { return job_->facts(); }
  [[nodiscard]] ledger& book() const { return *ledger_; }
  [[nodiscard]] std::shared_ptr<const ledger> shared_book() const { return ledger_; }

  /// Claims the communicator for a call, and returns the hash that its messages carry.
  std::uint64_t begin(const call& made) {
    throw_if_failed();
    // Pairs with the release in end(): successive calls may come from different threads.
    if (busy_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      refuse_second_thread(made);
    }
    return ledger_->record(made);
  }

  void end() { busy_.store(false, std::memory_order_release); }

  void throw_if_failed() const {
    if (ledger_->failure() != nullptr) [[unlikely]] {
      throw_failure();
    }
  }

  /// Fails the communicator on every rank for a fault of this one: "rank N <what>".
  [[gnu::cold]] void confess(errc code, std::string_view what) const {
    if (ledger_->failure() != nullptr) return;
    const int rank = facts().rank;
    const complaint fault{.communicator = ledger_->id(),
                          .code = code,
                          .suspect = rank,
                          .call = ledger_->calls(),
                          .confession = true,
                          .text = concat("coll: rank ", rank, " ", what)};
    // Once the ledger has failed, another thread's call may throw and destroy the communicator.
    const std::shared_ptr<job> owner = job_;
    const std::shared_ptr<ledger> book = ledger_;
    book->fail(fault.as_error());
    submit(*owner, *book, fault);
  }

  /// The same, in the current call; then throws.
  [[noreturn, gnu::cold]] void refuse(errc code, std::string_view what) const {
    confess(code, concat(what, "\n", describe_call(ledger_->recent(), ledger_->calls())));
    throw_failure();
  }

  // Each of these reports what this rank saw of a peer in call `number`, and waits for the verdict.

  [[gnu::cold]] void report_loss(int peer, std::uint64_t number, std::string_view how) const {
    accuse(errc::peer_lost, peer, number, concat("lost rank ", peer, ": ", how));
  }

  [[gnu::cold]] void report_unexpected(int peer, std::uint64_t number) const {
    accuse(
        errc::mismatch, peer, number,
        concat("got a message from rank ", peer,
               " that belongs to another call, or is not of the length that the policy expects"));
  }

  [[gnu::cold]] void report_timeout(int peer, std::uint64_t number, seconds allowed) const {
    accuse(errc::timeout, peer, number,
           concat("was still waiting for rank ", peer, " at its deadline of ", allowed,
                  " (COLL_TIMEOUT)"));
  }

  [[noreturn, gnu::cold]] void throw_failure() const { throw error(*ledger_->failure()); }

 private:
  /// Twice what an inquiry may take. It runs out only if the rank that judges is frozen or cut off.
  static constexpr std::chrono::milliseconds verdict_patience{1000};

  void accuse(errc code, int suspect, std::uint64_t number, std::string_view what) const {
    if (ledger_->failure() != nullptr) return;
    const std::string text = concat("coll: rank ", facts().rank, " ", what, "\n",
                                    describe_call(ledger_->executed(), number));
    const complaint fault{ledger_->id(), code, suspect, number, false, text};
    submit(*job_, *ledger_, fault);
    ledger_->fail(fault.as_error());
  }

  static void submit(job& owner, const ledger& book, const complaint& fault) {
    owner.report(fault);
    const clock::time_point limit = clock::now() + verdict_patience;
    while (!book.announced() && clock::now() < limit) {
      sleep_for(std::chrono::microseconds(200));
    }
  }

  [[nodiscard]] std::string describe_call(const std::vector<recorded_call>& history,
                                          std::uint64_t number) const {
    std::string text = concat("  in call #", number, " of communicator \"", ledger_->name(), "\"");
    for (const recorded_call& entry : history) {
      if (entry.number != number) continue;
      text += concat(": ", describe(entry.made), "  at ", locate(entry.made));
    }
    return text;
  }

  [[noreturn, gnu::cold]] void refuse_second_thread(const call& made) const {
    refuse(errc::invalid_argument,
           concat("called ", describe(made), " at ", locate(made),
                  " while another call was running; a communicator serves one thread at a time"));
  }

  std::shared_ptr<job> job_;
  std::shared_ptr<ledger> ledger_;
  std::atomic<bool> busy_{};
};

/// Holds a communicator for the length of a call.
class call_scope {
 public:
  call_scope(call_state& state, const call& made)
      : state_(state), made_(made), hash_(state.begin(made)) {}
  call_scope(const call_scope&) = delete;
  call_scope& operator=(const call_scope&) = delete;
  ~call_scope() { state_.end(); }

  [[nodiscard]] const call& made() const { return made_; }
  /// Of this call and all before it.
  [[nodiscard]] std::uint64_t hash() const { return hash_; }

 private:
  call_state& state_;
  call made_;
  std::uint64_t hash_;
};

}  // namespace coll::detail
