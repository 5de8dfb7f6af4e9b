#pragma once

#include <exception>
#include <memory>
#include <utility>

#include "../detail/ledger.hpp"
#include "../detail/task.hpp"
#include "error.hpp"

namespace coll {

/// An asynchronous call in flight. Its buffers are the call's until it has finished. A request that
/// is dropped waits; if its call failed, the communicator's next call says so.
class [[nodiscard]] request {
 public:
  /// One that has finished.
  request() = default;
  request(std::shared_ptr<detail::task> work, std::shared_ptr<const detail::ledger> book)
      : work_(std::move(work)), book_(std::move(book)) {}
  request(request&&) noexcept = default;

  request& operator=(request&& other) noexcept {
    if (this == &other) return *this;
    settle();
    work_ = std::move(other.work_);
    book_ = std::move(other.book_);
    return *this;
  }

  ~request() { settle(); }

  /// Blocks until the call has finished, and throws if it failed.
  void wait() {
    settle();
    if (!work_) return;
    if (!work_->is_done()) throw error(*book_->failure());
    work_->throw_if_failed();
  }

  /// Whether the call has finished. It throws if it failed.
  bool test() {
    if (is_running()) return false;
    wait();
    return true;
  }

 private:
  /// In a forked child, nothing runs.
  [[nodiscard]] bool is_running() const {
    return work_ && !work_->is_done() && !book_->is_disowned();
  }

  void settle() noexcept {
    if (is_running()) work_->await();
  }

  std::shared_ptr<detail::task> work_;
  std::shared_ptr<const detail::ledger> book_;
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
