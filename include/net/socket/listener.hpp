#pragma once

#include <cerrno>
#include <chrono>
#include <functional>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "../../detail/state/deadline.hpp"
#include "connection.hpp"

namespace coll::detail {

/// How long a new connection may stay silent; and how long if there are many such, or descriptors
/// are short. Hundreds of ranks may connect at once and be slow to speak, so their number alone
/// drops none.
inline constexpr std::chrono::seconds greeting_timeout{10};
inline constexpr std::chrono::milliseconds short_greeting_timeout{1000};

/// Accepts connections, and hands each over with its first frame. Until then a connection is
/// unverified: it gets one short frame and a few seconds, and holds up nobody.
template <class = void>
class listener : immovable {
 public:
  /// It must take the connection over with receive() or detach(), or close it.
  using handler = std::function<void(const connection_ptr&, std::string_view first_frame)>;

  listener(asio::io_context& io, descriptor socket, handler on_first_frame)
      : io_(io),
        where_(address::of(socket.get())),
        name_(where_),
        socket_(new watched_descriptor<>(io, std::move(socket))),
        on_first_frame_(std::move(on_first_frame)) {
    await();
  }

  ~listener() {
    name_.remove();
    socket_->close();
    for (auto& [serial, each] : unverified_) hang_up(each.socket);
  }

  [[nodiscard]] const address& where() const { return where_; }

  /// Why it could not accept the last connection, if it could not.
  [[nodiscard]] std::error_code trouble() const { return trouble_; }

 private:
  static constexpr std::size_t many_unverified = 64;
  static constexpr std::chrono::milliseconds sweep_interval{250};

  struct unverified {
    connection_ptr socket;
    clock::time_point since;
  };

  void await() {
    socket_->when_readable([this] { accept(); });
  }

  void accept() {
    descriptor accepted = accept_connection(socket_->handle());
    trouble_ = {};
    if (!accepted && !may_retry() && errno != ECONNABORTED) {
      const std::error_code failure(errno, std::generic_category());
      sweep(true);
      if (unverified_.empty()) trouble_ = failure;
      return retry_.set(std::chrono::milliseconds(10), [this] { await(); });
    }
    await();
    if (!accepted) return;
    const connection_ptr socket = connection<>::adopt(io_, std::move(accepted));
    if (unverified_.empty()) sweep_.set(sweep_interval, [this] { sweep(false); });
    unverified_[++accepted_] = {socket, clock::now()};
    socket->receive(
        longest_unverified_frame,
        [this, serial = accepted_](std::string_view frame) {
          on_first_frame_(release(serial), frame);
        },
        [this, serial = accepted_] { release(serial); });
  }

  connection_ptr release(std::int64_t serial) { return unverified_.take(serial).socket; }

  /// Closes the connections that have been silent for too long.
  void sweep(bool is_short) {
    is_short |= unverified_.size() > many_unverified;
    const clock::time_point cut =
        clock::now() - (is_short ? short_greeting_timeout : greeting_timeout);
    while (!unverified_.empty() && unverified_.front().value.since < cut)
      release(unverified_.front().key)->close();
    if (!unverified_.empty()) sweep_.set(sweep_interval, [this] { sweep(false); });
  }

  asio::io_context& io_;
  address where_;
  local_name_owner name_;
  std::shared_ptr<watched_descriptor<>> socket_;
  handler on_first_frame_;
  timer<> retry_{io_};
  timer<> sweep_{io_};
  std::int64_t accepted_ = 0;
  int_map<std::int64_t, unverified> unverified_;  ///< In the order of their arrival.
  std::error_code trouble_;
};

}  // namespace coll::detail
