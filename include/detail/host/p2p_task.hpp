#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include "../channel/p2p_transfer.hpp"
#include "task.hpp"

namespace coll::detail {

/// One point-to-point call: a send, a receive or both. Until it is done, its engine's mutex guards
/// its members.
struct p2p_task : task {
  struct half : p2p_transfer {
    half(const p2p_message& given, p2p_task& whole) : p2p_transfer{given, !given}, call(&whole) {}

    p2p_task* call;
  };

  struct disown {
    void operator()(p2p_task* owned) const noexcept {
      if (owned->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) delete owned;
    }
  };
  using reference = std::unique_ptr<p2p_task, disown>;

  p2p_task(const p2p_message& sent, const p2p_message& received, seconds timeout)
      : allowed(timeout), halves{{{sent, *this}, {received, *this}}} {}

  [[nodiscard]] message_status status() const final {
    return is_cancelled ? message_status{} : halves[1].status();
  }

  [[nodiscard]] std::chrono::milliseconds patience() const final {
    return std::chrono::milliseconds(250);
  }

  void release() noexcept final {
    task::release();
    disown{}(this);
  }

  [[nodiscard]] bool is_blocking() const { return state == nullptr; }

  /// The half that it is waiting for.
  [[nodiscard]] const p2p_message& late() const { return halves[halves[1].done ? 0 : 1].what; }

  seconds allowed;
  std::optional<clock::duration> since;  ///< By the engine's stopwatch, once it is seen to wait.
  bool is_overdue = false;
  bool is_awaited = false;  ///< A thread of the application's waits for it alone.
  bool is_cancelled = false;
  clock::time_point start;  ///< Only if there is a trace.
  std::array<half, 2> halves;
  int unfinished = 0;  ///< Of its halves, while its engine has it.
  /// Behind a request, its owners are that and its pool. They are counted here since they start as
  /// two, for which a shared_ptr would need a locked instruction.
  std::atomic<int> owners{2};
  reference self;  ///< The pool's, from when that drops it until it is done.
  p2p_task* older = nullptr;
  p2p_task* newer = nullptr;
};

}  // namespace coll::detail
