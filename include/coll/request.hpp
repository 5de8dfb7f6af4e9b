#pragma once

/// @file
/// Requests: how to wait for calls that run in the background.

#include <exception>
#include <memory>
#include <utility>

#include "../detail/base/immovable.hpp"

namespace coll {
namespace detail {

struct access;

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

  /// Call only once it is not running.
  virtual void throw_if_failed() const = 0;
  /// Call only once it is not running. The thread that ran the call may outlast the request, and
  /// must not be the one to destroy an exception that the caller has caught: ThreadSanitizer would
  /// report a race.
  virtual void forget_failure() noexcept = 0;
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
  /// @param work  The running call.
  explicit request(std::shared_ptr<detail::pending_call> work) : work_(std::move(work)) {}

  /// Takes over another request's call. The other then counts as finished.
  request(request&&) noexcept = default;

  /// Waits for this request's call, as the destructor does, and then takes over another's.
  ///
  /// @param other  Counts as finished afterwards.
  /// @return This request.
  request& operator=(request&& other) noexcept {
    if (this == &other) return *this;
    let_go();
    work_ = std::move(other.work_);
    exceptions_ = other.exceptions_;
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

  /// Blocks until the call has finished, as `MPI_Wait` does. It may be called again.
  ///
  /// @throws coll::error  If the call failed. An operator's own exception is rethrown unchanged.
  void wait() {
    settle();
    if (work_) work_->throw_if_failed();
  }

  /// Checks without blocking whether the call has finished, as `MPI_Test` does.
  ///
  /// @return Whether it has finished, so that its buffers may be used.
  /// @throws coll::error  If the call failed. An operator's own exception is rethrown unchanged.
  bool test() {
    if (is_running()) {
      work_->note_poll();
      return false;
    }
    wait();
    return true;
  }

 private:
  friend struct detail::access;

  [[nodiscard]] bool is_running() const { return work_ && work_->is_running(); }

  void settle() noexcept {
    if (is_running()) work_->await();
  }

  void let_go() noexcept {
    settle();
    if (work_) work_->forget_failure();
  }

  std::shared_ptr<detail::pending_call> work_;
  int exceptions_ = std::uncaught_exceptions();
};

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

}  // namespace coll
