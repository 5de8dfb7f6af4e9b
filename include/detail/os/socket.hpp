#pragma once

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <cstring>
#include <string>
#include <string_view>

#include "descriptor.hpp"
#include "platform.hpp"
#include "process.hpp"
#include "resource_limits.hpp"
#include "socket_address.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/socket.hpp"
#else
#include "linux/socket.hpp"
#endif

// Stream sockets. None of these blocks, and none raises SIGPIPE.
namespace coll::detail {

inline descriptor open_socket(int family) {
  descriptor socket = try_open_socket(family, SOCK_STREAM);
  checked(socket.get(), "socket");
  return socket;
}

inline void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

inline void set_no_delay(int socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

/// Closing the socket will reset its connection, where it would otherwise end in good order.
inline void reset_on_close(int socket) {
  const linger reset{1, 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

/// A job that restarts at once can bind its old port again, and `[::]` takes IPv4 as well.
inline descriptor bind_socket(const address& where) {
  descriptor socket = open_socket(where.family());
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (where.is_ipv6()) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  checked(::bind(socket.get(), where.data(), where.size()), "bind");
  return socket;
}

/// What is made at a local address needs a local_name_owner.
inline descriptor listen_on(const address& where) {
  if (where.is_local()) return listen_on_local(open_socket(AF_UNIX), where);
  descriptor socket = bind_socket(where);
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

/// Empty, with the reason in `failure`, if the address cannot be used. It still throws if the
/// process has run out of something.
inline descriptor try_listen_on(const address& where, std::error_code& failure) {
  try {
    return listen_on(where);
  } catch (const std::system_error& thrown) {
    if (is_shortage(thrown.code())) throw;
    failure = thrown.code();
    return {};
  }
}

/// Whether an IP address is one of this host's.
inline bool is_own_address(const address& where) {
  const descriptor probe = try_open_socket(where.family(), SOCK_DGRAM);
  return ::bind(probe.get(), where.data(), where.size()) == 0;
}

/// Returns 0, EINPROGRESS or the error.
inline int start_connecting(const descriptor& socket, const address& to) {
  if (to.is_local()) return connect_to_local(socket, to);
  return ::connect(socket.get(), to.data(), to.size()) == 0 ? 0 : errno;
}

/// Listens on loopback, or where even that is down, on a local socket.
inline descriptor listen_locally() {
  std::error_code ignored;
  for (const char* host : {"127.0.0.1", "::1"}) {
    descriptor socket = try_listen_on(address::numeric(host, 0), ignored);
    if (!socket) continue;
    const address bound = address::of(socket.get());
    // Connecting a datagram socket looks up the route, and sends nothing.
    const descriptor probe = try_open_socket(bound.family(), SOCK_DGRAM);
    if (start_connecting(probe, bound) == 0) return socket;
  }
  return listen_on(new_local_address());
}

/// How start_connecting() has turned out: 0, EINPROGRESS or the error.
inline int connection_status(int socket) {
  if (!await_socket(socket, true, {})) return EINPROGRESS;
  int failure = 0;
  socklen_t size = sizeof failure;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &size);
  if (failure != 0 || address::of(socket) != address::of_peer(socket)) return failure;
  // Where nothing listens, TCP may pick that port as the source and connect the socket to itself.
  reset_on_close(socket);  // Or TIME_WAIT would keep the port from a listener.
  return ECONNREFUSED;
}

/// Whether TCP holds bytes that the other host has yet to acknowledge.
inline bool has_unacknowledged(int socket) {
  return !address::of(socket).is_local() && queued_to_send(socket) != 0;
}

/// Whether the other end of a local socket is this user's. Other sockets pass.
inline bool is_trusted(int socket) {
  return !address::of(socket).is_local() || leads_to_own_user(socket);
}

/// Tells a socket from a later one with the same number; 0 if it is no socket. On macOS
/// every TCP socket has the inode 0.
inline std::uint64_t socket_identity(int socket) {
  struct stat status{};
  return ::fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino + 1 : 0;
}

/// A message with room to pass one descriptor over a local socket.
struct socket_message {
  socket_message(const char* data, std::size_t size) : piece{const_cast<char*>(data), size} {
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = sizeof control;
  }

  /// macOS refuses a buffer of length 0.
  void drop_control() {
    header.msg_control = nullptr;
    header.msg_controllen = 0;
  }

  iovec piece;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

/// Returns how many bytes were sent, or -1 with errno set. `file` goes with them, if there is one.
inline std::ptrdiff_t send_some(int socket, std::string_view bytes, const descriptor& file = {}) {
  socket_message message(bytes.data(), bytes.size());
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = file.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  if (!file) message.drop_control();
  return ::sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/// Returns how many bytes were received, 0 at the end, or -1 with errno set. A descriptor that
/// comes with them is put in `file`, if that is given.
inline std::ptrdiff_t receive_some(int socket, char* into, std::size_t most,
                                   descriptor* file = nullptr) {
  socket_message message(into, most);
  if (file == nullptr) message.drop_control();
  const ssize_t got = receive_message(socket, message.header);
  const cmsghdr* const rights = got > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (file && rights && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len >= CMSG_LEN(sizeof(int))) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    *file = adopt_received(number);
  }
  return got;
}

}  // namespace coll::detail
