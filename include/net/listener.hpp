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

  /// How long a stranger may be silent; and how long if they are many, or descriptors are short.
  /// Hundreds of ranks may call at once and be slow to speak, so their number alone drops none.
  static constexpr std::chrono::seconds patience{10};
  static constexpr std::chrono::milliseconds short_patience{1000};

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
  using steady = std::chrono::steady_clock;

  static constexpr std::size_t many_strangers = 64;
  static constexpr std::chrono::milliseconds sweep_interval{250};

  struct stranger {
    std::shared_ptr<std::weak_ptr<connection>> caller;  ///< Emptied by its first frame.
    steady::time_point since = steady::now();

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
      sweep(true);
      if (strangers_.empty()) trouble_ = failure;
      return retry_.set(std::chrono::milliseconds(10), [this] { await(); });
    }
    await();
    if (accepted) admit(std::make_shared<connection>(io_, std::move(accepted)));
  }

  void admit(const connection::pointer& caller) {
    const auto pending = std::make_shared<std::weak_ptr<connection>>(caller);
    if (strangers_.empty()) sweep_.set(sweep_interval, [this] { sweep(false); });
    strangers_.push_back({pending});
    caller->receive(
        connection::stranger_limit,
        [this, pending](std::string_view frame) {
          greet_(std::exchange(*pending, {}).lock(), frame);
        },
        nullptr);
  }

  void sweep(bool is_short) {
    std::erase_if(strangers_, [](const stranger& each) { return each.caller->expired(); });
    const steady::time_point cut =
        steady::now() -
        (is_short || strangers_.size() > many_strangers ? short_patience : patience);
    for (; !strangers_.empty() && strangers_.front().since < cut; strangers_.pop_front()) {
      strangers_.front().drop();
    }
    if (!strangers_.empty()) sweep_.set(sweep_interval, [this] { sweep(false); });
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
