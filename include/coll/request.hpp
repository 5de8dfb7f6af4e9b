#pragma once

/// @file
/// Requests: how to wait for calls that run in the background.

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "../detail/base/immovable.hpp"
#include "message_status.hpp"

namespace coll {
namespace detail {

struct request_access;

/// What a request waits for.
class pending_call : immovable {
 public:
  virtual ~pending_call() = default;

  [[nodiscard]] virtual bool is_running() const = 0;
  /// Returns once it is not running.
  virtual void await() noexcept = 0;
  /// The same, but if the call is making no progress, it fails the communicator to end it.
  virtual void await_or_abort() noexcept = 0;
  /// The application has found it running, and may do nothing else until it is done.
  virtual void note_poll() noexcept {}
  /// Returns once one of `calls` is not running. This is one of them.
  virtual void await_any(std::span<pending_call* const> calls) noexcept = 0;
  /// Given that it is running: does what work the calling thread can do for it without waiting.
  virtual void advance() noexcept {}
  /// Given that it is running: whether await() would fail, for want of a rank that could end it.
  [[nodiscard]] virtual bool is_stranded() { return false; }
  /// Given that it is running: whether it is a receive from any source that has no message yet.
  [[nodiscard]] virtual bool awaits_any_source() { return false; }
  /// Given that it is running: sets whether the other ranks are told that a caller waits for it.
  virtual void set_holds_caller(bool /*holds*/) noexcept {}
  /// As request::cancel().
  virtual bool cancel() { return false; }

  /// Call only once it has succeeded.
  [[nodiscard]] virtual message_status status() const { return {}; }
  /// Call only once it is not running.
  virtual void throw_if_failed() const = 0;
  /// The request's last use of it, made once, when it is not running. A call that counts its own
  /// owners may delete itself here. It drops its failure: the thread that ran the call may outlast
  /// the request, and if that destroyed an exception that the caller has caught, ThreadSanitizer
  /// would report a race.
  virtual void release() noexcept = 0;
};

}  // namespace detail

/// A call that is running in the background: the counterpart of `MPI_Request`.
///
/// A call returns one when its first argument is `comm.async()`. It progresses with no further
/// call. Its buffers must stay alive and untouched until it has finished. A request can be moved
/// but not copied.
///
/// @code{.cpp}
/// coll::request pending = coll::all_reduce(comm.async(), data);
/// compute();  // anything that does not touch `data`
/// pending.wait();
/// @endcode
class [[nodiscard]] request {
 public:
  /// Makes a request that has already finished, like `MPI_REQUEST_NULL`.
  request() = default;

  /// Wraps a call that the library has started. Programs get requests from calls instead.
  ///
  /// @param work  The running call, or null if the call has succeeded already.
  explicit request(std::shared_ptr<detail::pending_call> work)
      : work_(std::move(work)), is_unreported_(true) {}

  /// Takes over another request's call.
  ///
  /// @param other  Counts as finished afterwards.
  request(request&& other) noexcept { take_over(other); }

  /// Waits for this request's call, as the destructor does, and then takes over another's.
  ///
  /// @param other  Counts as finished afterwards.
  /// @return This request.
  request& operator=(request&& other) noexcept {
    if (this == &other) return *this;
    let_go();
    take_over(other);
    return *this;
  }

  /// Waits for the call to finish. If it failed, the communicator's next call throws the error.
  ///
  /// If an exception is unwinding past the request, the peers may never do their part. So it then
  /// waits only while the call makes progress, and otherwise aborts the communicator.
  ~request() {
    if (is_running() && std::uncaught_exceptions() > exceptions_) work_->await_or_abort();
    let_go();
  }

  /// Blocks until the call has finished, as `MPI_Wait` does. The calling thread does the call's
  /// work, unless another is doing it. It may be called again.
  ///
  /// @throws coll::error  If the call failed. An operator's own exception is rethrown unchanged.
  void wait() {
    settle();
    set_unreported(false);
    if (work_) work_->throw_if_failed();
  }

  /// Checks whether the call has finished, as `MPI_Test` does. It moves messages on as far as it
  /// can without waiting for a peer.
  ///
  /// @return Whether it has finished, so that its buffers may be used.
  /// @throws coll::error  If the call failed. An operator's own exception is rethrown unchanged.
  bool test() {
    if (is_running()) {
      work_->note_poll();
      work_->advance();
      if (is_running()) return false;
    }
    wait();
    return true;
  }

  /// Waits for the call, as `wait` does, and reports the message that it received or probed.
  ///
  /// @return The message's sender, tag and size. If the call received none, as a send, a collective
  ///     or a cancelled receive, its `source` is `coll::no_rank` and its `count` is 0.
  /// @throws coll::error  If the call failed.
  message_status status() {
    wait();
    return work_ ? work_->status() : message_status{};
  }

  /// Takes the call back if it has had no effect yet: the counterpart of `MPI_Cancel`, followed by
  /// `MPI_Test_cancelled`. It does not wait for any other rank.
  ///
  /// A receive or a probe can be cancelled until it has matched a message. A send can be only while
  /// it is queued, before anything of it has gone to the receiver. A collective or a `send_recv`
  /// between two peers never can.
  ///
  /// @code{.cpp}
  /// if (!pending.cancel()) use(pending.status());  // too late: it has its message
  /// @endcode
  ///
  /// @return `true` if the call is cancelled: the request has finished, its buffer is untouched,
  ///     and no message was sent or taken. `false` if it has finished or goes on, as if `cancel`
  ///     had not been called.
  bool cancel() {
    if (!work_ || !work_->cancel()) return false;
    set_unreported(false);
    return true;
  }

 private:
  friend struct detail::request_access;

  [[nodiscard]] bool is_running() const { return work_ && work_->is_running(); }

  [[nodiscard]] bool is_unreported() const {
    return is_unreported_.load(std::memory_order_relaxed);
  }
  void set_unreported(bool is) { is_unreported_.store(is, std::memory_order_relaxed); }

  void take_over(request& other) noexcept {
    work_ = std::move(other.work_);
    exceptions_ = other.exceptions_;
    set_unreported(other.is_unreported());
    other.set_unreported(false);
  }

  void settle() noexcept {
    if (is_running()) work_->await();
  }

  void let_go() noexcept {
    settle();
    if (work_) work_->release();
  }

  std::shared_ptr<detail::pending_call> work_;
  int exceptions_ = work_ ? std::uncaught_exceptions() : 0;
  /// It stands for a call, and the application has not been told that the call has ended.
  std::atomic<bool> is_unreported_{};
};

namespace detail {

struct request_access {
  static bool is_unreported(const request& started) { return started.is_unreported(); }
  static bool is_running(const request& started) { return started.is_running(); }
  /// Given that it is running.
  static pending_call* work(const request& started) { return started.work_.get(); }
};

}  // namespace detail

/// Waits for every request of a range, as `MPI_Waitall` does.
///
/// @code{.cpp}
/// std::vector<coll::request> requests;
/// for (auto& bucket : buckets) requests.push_back(coll::all_reduce(comm.async(), bucket));
/// coll::wait_all(requests);
/// @endcode
///
/// @param requests  A range of `coll::request`, which may belong to different communicators.
/// @throws coll::error  The failure of the first request in the range that failed, once all have
///     finished.
template <class Requests>
void wait_all(Requests&& requests) {
  std::exception_ptr first;
  for (request& each : requests) {
    try {
      each.wait();
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

/// Waits until one request of a range has finished, and says which, as `MPI_Waitany` does.
///
/// Each request is returned once. It passes over those that it has returned before, those that
/// `wait`, `test`, `status` or `cancel` has shown to be finished, and those that have no call. If
/// several have finished, it returns the first. The request keeps its `status()`.
///
/// @code{.cpp}
/// for (std::size_t i; (i = coll::wait_any(requests)) != requests.size();) unpack(i);
/// @endcode
///
/// @param requests  A range of `coll::request` that can be read more than once. They may be of any
///                  kind, and belong to different communicators.
/// @return The request's index, or the size of the range if none is left to wait for.
/// @throws coll::error  If that request failed. The next call passes over it.
template <class Requests>
std::size_t wait_any(Requests&& requests) {
  for (std::vector<detail::pending_call*> running;; running.clear()) {
    std::size_t index = 0;
    for (request& each : requests) {
      if (detail::request_access::is_unreported(each)) {
        if (each.test()) return index;
        running.push_back(detail::request_access::work(each));
      }
      ++index;
    }
    if (running.empty()) return index;
    running.front()->await_any(running);
  }
}

}  // namespace coll
