#pragma once

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "address.hpp"
#include "event_loop.hpp"
#include "fork_guard.hpp"
#include "posix.hpp"
#include "wire.hpp"

namespace coll::detail {

/// A socket that carries length-prefixed frames. Its pending operations keep it alive.
class connection : public std::enable_shared_from_this<connection> {
 public:
  using pointer = std::shared_ptr<connection>;

  /// The longest frame from a stranger, and from a rank that has shown the job's secret.
  static constexpr std::size_t stranger_limit = 4096;
  static constexpr std::size_t member_limit = std::size_t{1} << 28;

  connection(asio::io_context& io, descriptor socket)
      : socket_(adopt(io, std::move(socket))), guard_(handle()) {
    set_option(handle(), IPPROTO_TCP, TCP_NODELAY, 1);
  }

  /// Calls `done` with the outcome, unless it is closed first. Throws if no socket can be had.
  static pointer dial(asio::io_context& io, const address& to,
                      std::function<void(const pointer&, std::error_code)> done) {
    auto made = std::make_shared<connection>(io, open_socket(to.family()));
    made->socket_.async_connect(
        asio_protocol::endpoint(to.data(), to.size()),
        [made, done = std::move(done)](const boost::system::error_code& failure) {
          if (!made->open_) return;
          done(made, {failure ? failure.value() : made->refuse_self(), std::generic_category()});
        });
    return made;
  }

  [[nodiscard]] int handle() { return socket_.native_handle(); }

  /// Starts reading, or changes who hears of it. `on_end` is for an end that the peer caused.
  void receive(std::size_t limit, std::function<void(std::string_view)> on_frame,
               std::function<void()> on_end) {
    limit_ = limit;
    on_frame_ = std::move(on_frame);
    on_end_ = std::move(on_end);
    if (!std::exchange(reading_, true)) read();
  }

  /// For a caller that reads the socket itself, in place of receive().
  void when_readable(std::function<void()> action) {
    socket_.async_wait(
        asio_socket::wait_read,
        [self = shared_from_this(), action = std::move(action)](const boost::system::error_code&) {
          if (self->open_) action();
        });
  }

  /// A frame as it travels. Many connections can queue the same one.
  using packet = std::shared_ptr<const std::string>;
  static packet pack(const std::string& frame) {
    return std::make_shared<const std::string>(encode(frame));
  }

  void send(const std::string& frame) { send(pack(frame)); }

  void send(packet frame) {
    if (!open_) return;
    queued_.push_back(std::move(frame));
    if (queued_.size() == 1) write();
  }

  /// Sends an empty frame, unless others are waiting. It allocates nothing.
  void ping() {
    if (!open_ || !queued_.empty()) return;
    const std::size_t sent = write_some(std::string_view("\0\0\0", prefix));
    if (sent == 0 || sent == prefix) return;
    written_ = sent;
    send(std::string());
  }

  /// Whether the network gave out, so that its end says nothing about the peer.
  [[nodiscard]] bool was_cut() const { return was_cut_; }

  [[nodiscard]] bool was_reset() const { return was_reset_; }

  void close() {
    guard_ = {};
    boost::system::error_code ignored;
    std::ignore = socket_.close(ignored);
    retire();
  }

  /// Hands the socket over. Reads are exact, so nothing past the last frame has been consumed.
  descriptor detach() {
    guard_ = {};
    descriptor socket(socket_.release());
    retire();
    return socket;
  }

 private:
  static constexpr std::size_t prefix = sizeof(std::uint32_t);

  /// Where nothing listens, TCP may pick that port as the source and connect the socket to itself.
  int refuse_self() {
    if (address::of(handle()).bytes() != address::of_peer(handle()).bytes()) return 0;
    const linger reset{1, 0};  // Or TIME_WAIT would keep the port from a listener.
    ::setsockopt(handle(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    return ECONNREFUSED;
  }

  void retire() {
    open_ = false;
    on_frame_ = nullptr;
    on_end_ = nullptr;
  }

  void end() {
    const std::function<void()> on_end = on_end_;
    close();
    if (on_end) on_end();
  }

  [[nodiscard]] std::size_t claimed_length() const {
    std::uint32_t length = 0;
    if (filled_ >= prefix) std::memcpy(&length, arriving_.data(), prefix);
    return length;
  }

  void read() {
    // The buffer grows as bytes arrive, not as the prefix claims.
    arriving_.resize(std::min(prefix + claimed_length(), 2 * filled_ + stranger_limit));
    socket_.async_read_some(
        asio::buffer(arriving_.data() + filled_, arriving_.size() - filled_),
        [self = shared_from_this()](const boost::system::error_code& failure, std::size_t got) {
          self->note_failure(failure.value());
          if (self->open_) self->on_read(failure.failed(), got);
        });
  }

  void on_read(bool failed, std::size_t got) {
    filled_ += got;
    if (failed || claimed_length() > limit_) return end();
    if (filled_ == prefix + claimed_length()) {
      const std::string frame = std::exchange(arriving_, {});
      filled_ = 0;
      const auto on_frame = on_frame_;  // It may replace itself.
      on_frame(std::string_view(frame).substr(prefix));
    }
    if (open_) read();
  }

  void note_failure(int code) {
    was_reset_ |= code == ECONNRESET;
    was_cut_ |=
        code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH || code == ECONNREFUSED;
  }

  std::size_t write_some(std::string_view bytes) {
    const ssize_t sent = ::send(handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) note_failure(errno);
    return sent < 0 ? 0 : static_cast<std::size_t>(sent);
  }

  /// Short frames are with the kernel when send() returns. A failed write is left for the reader to
  /// find, after whatever the peer sent first.
  void write() {
    while (!queued_.empty()) {
      const std::string& next = *queued_.front();
      const std::size_t sent = write_some(std::string_view(next).substr(written_));
      if (sent == 0 && errno != EAGAIN && errno != EINTR) return;
      if (sent == 0) break;
      written_ += sent;
      if (written_ < next.size()) continue;
      written_ = 0;
      queued_.pop_front();
    }
    if (queued_.empty()) return;
    socket_.async_wait(asio_socket::wait_write,
                       [self = shared_from_this()](const boost::system::error_code&) {
                         if (self->open_) self->write();
                       });
  }

  asio_socket socket_;
  fork_guard guard_;
  bool open_ = true;
  bool was_cut_ = false;
  bool was_reset_ = false;
  bool reading_ = false;
  std::size_t limit_ = stranger_limit;
  std::function<void(std::string_view)> on_frame_;
  std::function<void()> on_end_;
  std::string arriving_;
  std::size_t filled_ = 0;
  std::list<packet> queued_;
  std::size_t written_ = 0;  ///< Of the first.
};

}  // namespace coll::detail
