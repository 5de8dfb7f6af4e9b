#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "../../net/transport.hpp"
#include "../base/copy.hpp"
#include "fork_guard.hpp"
#include "shared_memory.hpp"
#include "socket.hpp"

namespace coll::detail {

/// The link of the built-in transports: a connected socket, with or without shared memory beside
/// it. It is read and written directly. If Asio watched it, every message would wake the monitor.
class socket_link {
 public:
  socket_link(descriptor socket, std::shared_ptr<mapping> shared)
      : socket_(std::move(socket)), guard_(socket_.get()), shared_(std::move(shared)) {}

  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
    constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    const std::size_t total = head.size() + body.size();
    if (total <= short_message) {
      alignas(cache_line) std::array<std::byte, short_message> joined;  // See is_slow_for_kernel().
      copy_bytes(joined.data(), head.data(), head.size());
      copy_bytes(joined.data() + head.size(), body.data(), body.size());
      return moved(::send(socket_.get(), joined.data(), total, flags));
    }
    std::array<iovec, 2> pieces{piece(head), piece(body)};
    const msghdr message = header_for(pieces);
    return moved(::sendmsg(socket_.get(), &message, flags));
  }

  std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
    const std::size_t total = head.size() + body.size();
    if (total <= short_message) {
      std::array<std::byte, short_message> joined;
      const std::size_t got = moved(::recv(socket_.get(), joined.data(), total, MSG_DONTWAIT));
      const std::size_t of_head = smaller(got, head.size());
      copy_bytes(head.data(), joined.data(), of_head);
      copy_bytes(body.data(), joined.data() + of_head, got - of_head);
      return got;
    }
    std::array<iovec, 2> pieces{piece(head), piece(body)};
    msghdr message = header_for(pieces);
    return moved(::recvmsg(socket_.get(), &message, MSG_DONTWAIT));
  }

  void wait(net::direction way, std::chrono::microseconds limit) const {
    await_socket(socket_.get(), way == net::direction::send, limit);
  }

  [[nodiscard]] bool closed() const { return has_hung_up(socket_.get()); }

  [[nodiscard]] std::span<std::byte> memory() const {
    return shared_ ? shared_->bytes : std::span<std::byte>();
  }

  [[nodiscard]] bool send_file(const descriptor& file) const {
    return send_some(socket_.get(), "f", file) == 1;
  }

  /// Empty if this process has no descriptor to spare.
  [[nodiscard]] descriptor receive_file() const {
    descriptor file;
    char marker = 0;
    receive_some(socket_.get(), &marker, 1, &file);
    return file;
  }

 private:
  /// Up to here, joining the pieces costs less than having the kernel gather or scatter them. On
  /// Zen 3 it saves 5% at 2 KiB, and nothing at 16.
  static constexpr std::size_t short_message = 8 * kibibyte + cache_line;

  static iovec piece(std::span<const std::byte> bytes) {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
  }

  static msghdr header_for(std::array<iovec, 2>& pieces) {
    msghdr message{};
    message.msg_iov = pieces.data();
    message.msg_iovlen = 2;
    return message;
  }

  /// A failure that lasts shows in closed(); any other is worth another try.
  static std::size_t moved(ssize_t result) {
    return result < 0 ? 0 : static_cast<std::size_t>(result);
  }

  descriptor socket_;
  fork_guard guard_;
  std::shared_ptr<mapping> shared_;
};

}  // namespace coll::detail
