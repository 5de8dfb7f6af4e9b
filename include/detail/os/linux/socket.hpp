#pragma once

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <chrono>
#include <string>
#include <utility>

#include "../../base/serialization.hpp"
#include "../descriptor.hpp"
#include "../process.hpp"
#include "../socket_address.hpp"

// The calls on sockets that are particular to Linux.
namespace coll::detail {

/// Empty on failure; errno says why.
inline descriptor try_open_socket(int family, int type) {
  return descriptor(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

/// Empty if there is no connection to accept; errno says why.
inline descriptor accept_connection(int listening) {
  return descriptor(::accept4(listening, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

/// Waits until a socket can be written or read, for at most `limit`. Returns whether it can.
inline bool await_socket(int socket, bool to_write, std::chrono::microseconds limit) {
  pollfd watched{socket, static_cast<short>(to_write ? POLLOUT : POLLIN), 0};
  const timespec length = to_timespec(limit);
  return ::ppoll(&watched, 1, &length, nullptr) > 0;
}

/// Whether the other end has closed the connection, or it has broken.
inline bool has_hung_up(int socket) {
  pollfd watched{socket, POLLRDHUP, 0};
  return ::poll(&watched, 1, 0) > 0;
}

/// How many bytes TCP has yet to deliver; 0 if that is unknown.
inline int queued_to_send(int socket) {
  int bytes = 0;
  return ::ioctl(socket, TIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

inline ssize_t receive_message(int socket, msghdr& message) {
  return ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
}

/// Takes over a descriptor that came with receive_message().
inline descriptor adopt_received(int number) { return descriptor(number); }

/// A name in the abstract namespace: no file, and gone with its socket.
inline address local_address(const std::string& name) {
  return address(encode(sa_family_t{AF_UNIX}, '\0') + name);
}

/// One that nothing else has.
inline address new_local_address() { return local_address("coll-" + random_token()); }

inline descriptor listen_on_local(descriptor socket, const address& where) {
  checked(::bind(socket.get(), where.data(), where.size()), "bind");
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

/// Returns 0 or the error, which is EAGAIN if the listener's queue is full.
inline int connect_to_local(const descriptor& socket, const address& to) {
  return ::connect(socket.get(), to.data(), to.size()) == 0 ? 0 : errno;
}

/// Anyone may bind or connect to a local socket's name, but the kernel says which user did.
inline bool leads_to_own_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == user_id();
}

/// An abstract name needs no removal.
struct local_name_owner {
  explicit local_name_owner(const address& /*bound*/) {}
  void remove() {}
};

}  // namespace coll::detail
