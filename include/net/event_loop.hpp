#pragma once

// Boost 1.74's Asio uses std::exchange without including its header.
#include <utility>
// The rest, in order.
#include <sys/eventfd.h>

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <system_error>
#include <tuple>

#include "address.hpp"
#include "posix.hpp"

// The parts of Asio that the project uses. Handlers run on the thread that runs the io_context.
namespace coll::detail {

namespace asio = boost::asio;
// The executor is named because nvcc cannot compile the default one.
using asio_protocol = asio::generic::stream_protocol;
using asio_socket = asio::basic_stream_socket<asio_protocol, asio::io_context::executor_type>;
using asio_timer = asio::basic_waitable_timer<std::chrono::steady_clock,
                                              asio::wait_traits<std::chrono::steady_clock>,
                                              asio::io_context::executor_type>;

inline std::system_error to_system_error(const boost::system::error_code& code,
                                         const std::string& what) {
  return {code.value(), std::generic_category(), what};
}

/// Takes over an open socket.
inline asio_socket adopt(asio::io_context& io, descriptor socket) {
  asio_socket adopted(io);
  boost::system::error_code failure;
  std::ignore =
      adopted.assign(asio_protocol(address::of(socket.get()).family(), 0), socket.get(), failure);
  if (failure) throw to_system_error(failure, "epoll_ctl");
  socket.release();
  return adopted;
}

/// Runs a function later, unless it is set again or destroyed first.
class alarm {
 public:
  explicit alarm(asio::io_context& io) : timer_(io) {}

  void set(std::chrono::milliseconds delay, std::function<void()> action) {
    // Asio cannot cancel a wait that has already expired; dropping the action can.
    action_ = std::make_shared<std::function<void()>>(std::move(action));
    timer_.expires_after(delay);
    timer_.async_wait([pending = std::weak_ptr(action_)](const boost::system::error_code&) {
      if (const auto due = pending.lock()) (*due)();
    });
  }

  void cancel() {
    action_.reset();
    timer_.cancel();
  }

 private:
  asio_timer timer_;
  std::shared_ptr<std::function<void()>> action_;
};

/// Runs a function again and again, with a pause between. It allocates nothing.
class metronome {
 public:
  metronome(asio::io_context& io, std::chrono::milliseconds pause, std::function<void()> action)
      : timer_(io), pause_(pause), action_(std::move(action)) {
    await();
  }

 private:
  void await() {
    timer_.expires_after(pause_);
    timer_.async_wait([this](const boost::system::error_code& failure) {
      if (failure) return;
      await();
      action_();
    });
  }

  asio_timer timer_;
  std::chrono::milliseconds pause_;
  std::function<void()> action_;
};

/// Has the io_context's thread run a function. Unlike a post, ringing allocates nothing.
class doorbell {
 public:
  doorbell(asio::io_context& io, std::function<void()> action)
      : event_(io, checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
        number_(event_.native_handle()),
        action_(std::move(action)) {
    await();
  }

  /// From any thread.
  void ring() const { ::eventfd_write(number_, 1); }

 private:
  void await() {
    event_.async_wait(asio::posix::descriptor_base::wait_read,
                      [this](const boost::system::error_code& failure) {
                        if (failure) return;
                        eventfd_t rings = 0;
                        ::eventfd_read(number_, &rings);
                        await();
                        action_();
                      });
  }

  asio::posix::basic_stream_descriptor<asio::io_context::executor_type> event_;
  int number_;
  std::function<void()> action_;
};

}  // namespace coll::detail
