#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "host_engine.hpp"
#include "quiet_thread.hpp"
#include "task.hpp"

namespace coll::detail {

/// Runs a communicator's asynchronous collectives in the order made. Its thread starts with the
/// first, and sleeps when there are none.
class call_queue {
 public:
  call_queue() = default;
  call_queue(const call_queue&) = delete;
  call_queue& operator=(const call_queue&) = delete;

  ~call_queue() {
    stopping_ = true;
    bell_.advance();
    thread_.join();
  }

  /// The acquire pairs with the decrement in perform(), so the next call may run on any thread.
  [[nodiscard]] bool is_idle() const { return pending_.load(std::memory_order_acquire) == 0; }
  [[nodiscard]] bool has_unfinished() const { return unfinished_ != 0; }

  std::shared_ptr<task> push(std::unique_ptr<deferred_call> work,
                             std::shared_ptr<const ledger> book) {
    auto made = std::make_shared<queued_call>();
    made->work = std::move(work);
    made->book = std::move(book);
    enqueue(made);
    return made;
  }

  [[gnu::noinline]] void drain() {
    for (std::uint32_t seen = finished_.value(); !is_idle(); seen = finished_.value()) {
      finished_.await_change(seen);
    }
  }

 private:
  struct queued_call final : task {
    std::unique_ptr<deferred_call> work;
  };

  void enqueue(std::shared_ptr<queued_call> made) {
    {
      const std::lock_guard lock(mutex_);
      if (!thread_.is_started()) thread_.start([this] { serve(); });
      waiting_.push_back(std::move(made));
      ++pending_;
      ++unfinished_;
    }
    bell_.advance();
  }

  void serve() {
    std::vector<std::shared_ptr<queued_call>> batch;
    for (;; batch.clear()) {
      const std::uint32_t seen = bell_.value();
      const bool is_last = stopping_;
      {
        const std::lock_guard lock(mutex_);
        batch.swap(waiting_);
      }
      for (std::shared_ptr<queued_call>& each : batch) perform(std::move(each));
      if (is_last) return;
      bell_.await_change(seen);
    }
  }

  void perform(const std::shared_ptr<queued_call> next) {
    std::exception_ptr failure;
    try {
      next->work->run();
    } catch (...) {
      failure = std::current_exception();
    }
    next->work.reset();  // The operator's destructor may use what the caller is about to free.
    // Whoever sees the last request finish finds nothing running, and whoever finds the queue idle
    // finds every request finished.
    --unfinished_;
    next->complete(std::move(failure));
    --pending_;
    finished_.advance();
  }

  std::atomic<std::size_t> pending_{};
  std::atomic<std::size_t> unfinished_{};
  std::atomic<bool> stopping_{};
  signal_word bell_;
  signal_word finished_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<queued_call>> waiting_;
  quiet_thread thread_;
};

}  // namespace coll::detail
