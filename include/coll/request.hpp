#pragma once

#include <exception>
#include <memory>
#include <utility>

namespace coll {
namespace detail {

struct access;

/// What a request waits for.
class pending_call {
 public:
  pending_call() = default;
  pending_call(const pending_call&) = delete;
  pending_call& operator=(const pending_call&) = delete;
  virtual ~pending_call() = default;

  [[nodiscard]] virtual bool is_running() const = 0;
  /// Returns once it is not running.
  virtual void await() noexcept = 0;
  /// Given that.
  virtual void throw_if_failed() const = 0;
  /// Given that. The thread that ran the call may outlast the request, and must not be the one to
  /// destroy an exception that the caller has caught: ThreadSanitizer would report a race.
  virtual void forget_failure() noexcept = 0;
};

}  // namespace detail

/// An asynchronous call in flight. Its buffers are the call's until it has finished. A request that
/// is dropped waits; if its call failed, the communicator's next call says so.
class [[nodiscard]] request {
 public:
  /// One that has finished.
  request() = default;
  explicit request(std::shared_ptr<detail::pending_call> work) : work_(std::move(work)) {}
  request(request&&) noexcept = default;

  request& operator=(request&& other) noexcept {
    if (this == &other) return *this;
    let_go();
    work_ = std::move(other.work_);
    return *this;
  }

  ~request() { let_go(); }

  /// Blocks until the call has finished, and throws if it failed.
  void wait() {
    settle();
    if (work_) work_->throw_if_failed();
  }

  /// Whether the call has finished. It throws if it failed.
  bool test() {
    if (is_running()) return false;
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
};

/// Waits for every request of a range, and then throws the first failure, if there is one.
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
