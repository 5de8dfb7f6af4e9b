#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>

#include "../descriptor.hpp"
#include "extensions.hpp"
#include "socket_files.hpp"

// The calls on sockets for which Linux has shorter ways.
namespace coll::detail {

/// Empty on failure; errno says why.
inline descriptor try_open_socket(int family, int type) {
  return adopt_socket(::socket(family, type, 0));
}

/// Empty if there is no connection to accept; errno says why.
inline descriptor accept_connection(int listening) {
  return adopt_socket(::accept(listening, nullptr, nullptr));
}

/// Waits until a socket can be written or read, for at most `limit` rounded up to a millisecond.
/// Returns whether it can.
inline bool await_socket(int socket, bool to_write, std::chrono::microseconds limit) {
  pollfd watched{socket, static_cast<short>(to_write ? POLLOUT : POLLIN), 0};
  const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(limit).count();
  return ::poll(&watched, 1, static_cast<int>(std::clamp<long long>(rounded, 0, INT_MAX))) > 0;
}

/// Whether the other end has closed the connection, or it has broken. A close in good order may
/// show only when all that came before it has been read.
inline bool has_hung_up(int socket) {
  pollfd watched{socket, POLLIN, 0};
  if (::poll(&watched, 1, 0) <= 0) return false;
  char next = 0;
  return (watched.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0 ||
         ::recv(socket, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

/// How many bytes TCP has yet to deliver; 0 if that is unknown.
inline int queued_to_send(int socket) { return undelivered_bytes(socket); }

inline ssize_t receive_message(int socket, msghdr& message) {
  const ssize_t got = ::recvmsg(socket, &message, MSG_DONTWAIT);
  // With no number free for a descriptor, macOS drops that and fails, but keeps the bytes.
  const bool has_dropped = got < 0 && (errno == EMSGSIZE || errno == EMFILE);
  return has_dropped ? ::recvmsg(socket, &message, MSG_DONTWAIT) : got;
}

/// Takes over a descriptor that came with receive_message().
inline descriptor adopt_received(int number) {
  ::fcntl(number, F_SETFD, FD_CLOEXEC);
  return descriptor(number);
}

}  // namespace coll::detail
