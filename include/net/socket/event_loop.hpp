#pragma once

// Boost 1.74's Asio uses std::exchange without including its header.
#include <utility>
// The rest, in order.
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <tuple>

#include "../../detail/base/immovable.hpp"
#include "../../detail/os/descriptor.hpp"
#include "../../detail/os/event.hpp"
#include "../../detail/os/fork_guard.hpp"

// The parts of Asio that coll uses: posted work, timers, and waiting for a descriptor. Each takes a
// std::function, so that Asio's templates are instantiated once. Those functions run on the thread
// that runs the io_context.
namespace coll::detail {

namespace asio = boost::asio;
using action = std::function<void()>;

/// May be called from any thread.
template <class = void>
void post_to(asio::io_context& io, action work) {
  asio::post(io, std::move(work));
}

/// Runs a function later, unless the timer is set again or destroyed first.
template <class = void>
class timer {
 public:
  explicit timer(asio::io_context& io) : timer_(io) {}

  void set(std::chrono::milliseconds delay, action due) {
    timer_.expires_after(delay);
    // Asio cannot cancel a wait that has already expired, so each wait checks that it is the
    // latest.
    timer_.async_wait([due = std::move(due), own = ++*waits_,
                       waits = std::weak_ptr(waits_)](const boost::system::error_code&) {
      if (const auto latest = waits.lock(); latest && *latest == own) due();
    });
  }

  void cancel() {
    ++*waits_;
    timer_.cancel();
  }

 private:
  // The executor is named because nvcc cannot compile the default one.
  asio::basic_waitable_timer<std::chrono::steady_clock,
                             asio::wait_traits<std::chrono::steady_clock>,
                             asio::io_context::executor_type>
      timer_;
  std::shared_ptr<std::uint64_t> waits_{new std::uint64_t()};
};

/// A descriptor in the event loop. A pending wait keeps it alive, so it needs a shared_ptr.
template <class = void>
class watched_descriptor : public std::enable_shared_from_this<watched_descriptor<>> {
 public:
  watched_descriptor(asio::io_context& io, descriptor given)
      : watched_(io), number_(given.get()), guard_(number_) {
    boost::system::error_code failure;
    std::ignore = watched_.assign(number_, failure);
    if (failure) throw_system_error(failure.value(), "watching a descriptor");
    given.release();
  }

  [[nodiscard]] int handle() const { return number_; }
  [[nodiscard]] bool is_open() const { return watched_.is_open(); }

  // These run `ready` once, unless the descriptor is closed first. It may find nothing to do.
  void when_readable(action ready) { await(asio::posix::descriptor_base::wait_read, ready); }
  void when_writable(action ready) { await(asio::posix::descriptor_base::wait_write, ready); }

  /// Takes the descriptor out of the event loop, and hands it over.
  descriptor detach() {
    guard_ = {};
    return descriptor(is_open() ? watched_.release() : -1);
  }

  void close() { detach(); }

 private:
  void await(asio::posix::descriptor_base::wait_type way, action& ready) {
    watched_.async_wait(way, [self = this->shared_from_this(),
                              ready = std::move(ready)](const boost::system::error_code&) {
      if (self->is_open()) ready();
    });
  }

  asio::posix::basic_stream_descriptor<asio::io_context::executor_type> watched_;
  int number_;
  fork_guard guard_;
};

/// Has the event loop run a function. Unlike post_to(), signalling it allocates nothing.
template <class = void>
class wakeup_event : immovable {
 public:
  wakeup_event(asio::io_context& io, action woken)
      : polled_(new watched_descriptor<>(io, event_.open())), woken_(std::move(woken)) {
    await();
  }
  ~wakeup_event() { polled_->close(); }

  /// May be called from any thread.
  void signal() const { event_.signal(); }

 private:
  void await() {
    polled_->when_readable([this] {
      event_.clear();
      await();
      woken_();
    });
  }

  event event_;
  std::shared_ptr<watched_descriptor<>> polled_;
  action woken_;
};

}  // namespace coll::detail
