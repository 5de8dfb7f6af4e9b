#pragma once

#include <ctime>
#include <exception>
#include <memory>
#include <utility>

#include "../../coll/request.hpp"
#include "../os/futex.hpp"
#include "../state/call_state.hpp"

namespace coll::detail {

/// A call that another thread may finish.
class task : public pending_call {
 public:
  /// Set if it is behind a request, which a forked child may have. There, nothing runs.
  std::shared_ptr<const call_history> history;
  const call_state* state = nullptr;  ///< Likewise. It lasts as long as the task runs.

  [[nodiscard]] bool is_done() const { return done_.value() != 0; }
  [[nodiscard]] bool is_running() const final { return !is_done() && !history->is_disowned(); }

  void await() noexcept override { done_.await_change(0); }

  void await_or_abort() noexcept final {
    const timespec nap = to_timespec(std::chrono::milliseconds(20));
    stopwatch still;
    for (std::size_t seen = progress(); !is_done(); wait_for(nap)) {
      if (const std::size_t now = progress(); std::exchange(seen, now) != now) still = {};
      still.advance(clock::now());
      if (still.elapsed() < patience()) continue;
      state->report_own_fault(errc::aborted, "left a request unfinished because of an exception");
      return await();
    }
  }

  /// For a task that is behind a request: sleeps until it is done, for at most `limit`.
  void wait_for(const timespec& limit) { done_.await_change(0, &limit); }

  void throw_if_failed() const final {
    if (!is_done()) throw error(*history->failure());
    if (failure_) std::rethrow_exception(failure_);
  }

  void forget_failure() noexcept final {
    if (is_done()) failure_ = nullptr;
  }

  void complete(std::exception_ptr failure = nullptr) {
    failure_ = std::move(failure);
    done_.advance();
  }

 private:
  /// A number that changes while the call is getting on.
  virtual std::size_t progress() = 0;
  /// How long an exception waits for it without any.
  [[nodiscard]] virtual std::chrono::milliseconds patience() const = 0;

  event_count done_;
  std::exception_ptr failure_;
};

}  // namespace coll::detail
