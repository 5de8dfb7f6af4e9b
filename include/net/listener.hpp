#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "address.hpp"
#include "connection.hpp"

namespace coll::detail {

/// Accepts connections, and hands each over with its first frame. Until then a caller is a
/// stranger: it gets one short frame and a few seconds, and holds up nobody.
class listener {
 public:
  using greeter = std::function<void(const connection::pointer&, std::string_view)>;

  /// `greet` must take the connection over with receive() or detach(), or close it.
  listener(asio::io_context& io, descriptor socket, greeter greet)
      : io_(io),
        where_(address::of(socket.get())),
        socket_(std::make_shared<connection>(io, std::move(socket))),
        greet_(std::move(greet)),
        retry_(io),
        sweep_(io) {
    await();
  }
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;

  ~listener() {
    socket_->close();
    for (const stranger& each : strangers_) each.drop();
  }

  [[nodiscard]] const address& where() const { return where_; }

  /// Why it could not accept the last caller, if it could not.
  [[nodiscard]] std::error_code trouble() const { return trouble_; }

 private:
  static constexpr std::chrono::seconds sweep_interval{5};
  static constexpr std::size_t most_strangers = 64;

  struct stranger {
    std::shared_ptr<std::weak_ptr<connection>> caller;  ///< Emptied by its first frame.
    bool swept_once = false;

    void drop() const {
      if (const connection::pointer silent = caller->lock()) silent->close();
    }
  };

  void await() {
    socket_->when_readable([this] { accept(); });
  }

  void accept() {
    descriptor accepted(
        ::accept4(socket_->handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    trouble_ = {};
    if (!accepted && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      const std::error_code failure(errno, std::generic_category());
      if (drop_oldest()) return await();
      trouble_ = failure;
      return retry_.set(std::chrono::milliseconds(10), [this] { await(); });
    }
    await();
    if (accepted) admit(std::make_shared<connection>(io_, std::move(accepted)));
  }

  void admit(const connection::pointer& caller) {
    const auto pending = std::make_shared<std::weak_ptr<connection>>(caller);
    if (strangers_.empty()) sweep_.set(sweep_interval, [this] { sweep(); });
    std::erase_if(strangers_, [](const stranger& each) { return each.caller->expired(); });
    if (strangers_.size() >= most_strangers) drop_oldest();
    strangers_.push_back({pending});
    caller->receive(
        connection::stranger_limit,
        [this, pending](std::string_view frame) {
          greet_(std::exchange(*pending, {}).lock(), frame);
        },
        nullptr);
  }

  /// A rank that is dropped for being slow calls again.
  bool drop_oldest() {
    while (!strangers_.empty() && strangers_.front().caller->expired()) strangers_.pop_front();
    if (strangers_.size() < 2) return false;
    strangers_.front().drop();
    strangers_.pop_front();
    return true;
  }

  void sweep() {
    for (; !strangers_.empty() && strangers_.front().swept_once; strangers_.pop_front()) {
      strangers_.front().drop();
    }
    for (stranger& each : strangers_) each.swept_once = true;
    if (!strangers_.empty()) sweep_.set(sweep_interval, [this] { sweep(); });
  }

  asio::io_context& io_;
  address where_;
  connection::pointer socket_;
  greeter greet_;
  alarm retry_;
  alarm sweep_;
  std::deque<stranger> strangers_;
  std::error_code trouble_;
};

}  // namespace coll::detail
