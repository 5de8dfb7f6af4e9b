#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "../../detail/base/int_map.hpp"
#include "../../detail/base/serialization.hpp"
#include "../../detail/os/socket.hpp"
#include "event_loop.hpp"

namespace coll::detail {

/// The longest frame from a peer that has not yet shown the job's secret, and from one that has.
inline constexpr std::size_t longest_unverified_frame = 4096;
inline constexpr std::size_t longest_frame = std::size_t{1} << 28;

/// More than a jumbo frame. Sending it proves that a path passes long packets.
inline std::string long_packet() { return std::string(10'000, '.'); }

/// A frame with its length before it, as it is sent. Many connections can queue the same one.
using packet = std::shared_ptr<const std::string>;
inline packet pack(const std::string& frame) { return packet(new std::string(encode(frame))); }

using frame_handler = std::function<void(std::string_view)>;

template <class = void>
class connection;
using connection_ptr = std::shared_ptr<connection<>>;

/// A socket in the event loop that carries frames, each with its length before it.
template <class Lazy>
class connection : public watched_descriptor<> {
 public:
  static connection_ptr adopt(asio::io_context& io, descriptor socket) {
    set_no_delay(socket.get());
    return connection_ptr(new connection(io, std::move(socket)));
  }

  /// Starts to connect, and calls `done` with the outcome unless the connection is closed first.
  /// Throws if no socket can be had.
  static connection_ptr dial(asio::io_context& io, const address& to,
                             std::function<void(const connection_ptr&, std::error_code)> done) {
    descriptor socket = open_socket(to.family());
    const int status = start_connecting(socket, to);
    connection_ptr made = adopt(io, std::move(socket));
    made->on_dialled_ = std::move(done);
    post_to(io, [made, status] {
      if (made->is_open()) made->finish_dialling(status);
    });
    return made;
  }

  /// Starts reading, or replaces the handlers. A frame longer than `limit` ends the connection.
  /// `on_end` is for an end that the peer caused. Either handler may be null.
  void receive(std::size_t limit, frame_handler on_frame, action on_end) {
    limit_ = limit;
    on_frame_ = std::move(on_frame);
    on_end_ = std::move(on_end);
    if (!std::exchange(is_reading_, true)) await_input();
  }

  void send(const std::string& frame) { send(pack(frame)); }

  void send(const packet& frame) {
    if (!is_open()) return;
    queued_.append(frame);
    if (queued_.size() == 1) write();
  }

  /// Sends an empty frame, unless others are waiting. It allocates nothing.
  void ping() {
    if (!is_open() || !queued_.empty()) return;
    const std::size_t sent = write_some(std::string_view("\0\0\0", prefix));
    if (sent == 0 || sent == prefix) return;
    written_ = sent;
    send(std::string());
  }

  /// What broke the connection, such as a reset. That says nothing about the peer. Empty if the
  /// other end closed it in good order.
  [[nodiscard]] std::error_code failure() const { return {failure_, std::generic_category()}; }

  /// Closes it so that the peer does not take that for this process's end.
  void reset() {
    if (is_open()) reset_on_close(handle());
    close();
  }

 private:
  static constexpr std::size_t prefix = sizeof(std::uint32_t);

  connection(asio::io_context& io, descriptor socket)
      : watched_descriptor<>(io, std::move(socket)), io_(io) {}

  void finish_dialling(int status) {
    if (status == EINPROGRESS)
      return when_writable([this] { finish_dialling(connection_status(handle())); });
    on_dialled_(std::static_pointer_cast<connection<>>(shared_from_this()),
                {status, std::generic_category()});
  }

  void await_input() {
    when_readable([this] { read_frame(); });
  }

  [[nodiscard]] std::size_t claimed_length() const {
    std::uint32_t length = 0;
    if (filled_ >= prefix) std::memcpy(&length, arriving_.data(), prefix);
    return length;
  }

  /// Reads no further than one frame, so that a handler may detach() the socket.
  void read_frame() {
    while (filled_ < prefix + claimed_length()) {
      // The buffer grows as bytes arrive, not as the prefix claims.
      arriving_.resize(std::min(prefix + claimed_length(), 2 * filled_ + longest_unverified_frame));
      const auto got = receive_some(handle(), &arriving_[filled_], arriving_.size() - filled_);
      if (got < 0 && (may_retry() || lacks_buffers())) return await_input();
      if (got < 0) note_failure();
      if (got > 0) filled_ += static_cast<std::size_t>(got);
      if (got > 0 && claimed_length() <= limit_) continue;
      close();
      if (const action on_end = on_end_) on_end();
      return;
    }
    const std::string frame = std::exchange(arriving_, {});
    filled_ = 0;
    // A copy, since the handler may replace itself.
    if (const auto on_frame = on_frame_) on_frame(std::string_view(frame).substr(prefix));
    if (is_open()) await_input();
  }

  /// EPIPE follows an end in good order too.
  void note_failure() {
    if (!may_retry() && !lacks_buffers() && errno != EPIPE) failure_ = errno;
  }

  std::size_t write_some(std::string_view bytes) {
    const auto sent = send_some(handle(), bytes);
    if (sent < 0) note_failure();
    return sent < 0 ? 0 : static_cast<std::size_t>(sent);
  }

  /// Short frames are with the kernel when send() returns. A failed write is left for the reader to
  /// find, after whatever the peer sent first.
  void write() {
    while (!queued_.empty()) {
      const std::string& next = *queued_.front().value;
      const std::size_t sent = write_some(std::string_view(next).substr(written_));
      if (sent == 0) return write_later();
      written_ += sent;
      if (written_ < next.size()) continue;
      written_ = 0;
      queued_.pop_front();
    }
  }

  void write_later() {
    if (may_retry()) return when_writable([this] { write(); });
    if (!lacks_buffers()) return;
    // The socket counts as writable all the while.
    retry_.emplace(io_).set(std::chrono::milliseconds(5), [this] {
      if (is_open()) write();
    });
  }

  asio::io_context& io_;
  std::optional<timer<Lazy>> retry_;
  int failure_ = 0;
  bool is_reading_ = false;
  std::size_t limit_ = longest_unverified_frame;
  std::function<void(const connection_ptr&, std::error_code)> on_dialled_;
  frame_handler on_frame_;
  action on_end_;
  std::string arriving_;
  std::size_t filled_ = 0;
  stable_list<packet> queued_;
  std::size_t written_ = 0;  ///< Of the first packet in the queue.
};

/// Closes a connection, if there is one, and lets go of it.
template <class = void>
void hang_up(connection_ptr& socket) {
  if (socket) std::exchange(socket, nullptr)->close();
}

}  // namespace coll::detail
