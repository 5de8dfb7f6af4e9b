#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <array>
#include <string>

#include "../../base/text.hpp"
#include "../descriptor.hpp"

// The few calls beyond POSIX that this folder makes. What is under __APPLE__ is all of the library
// that a test on Linux cannot run, so keep it short.
namespace coll::detail {

#ifdef __APPLE__

inline void set_thread_name(const char* name) { ::pthread_setname_np(name); }

/// Older kernels ignore MSG_NOSIGNAL.
inline void forbid_sigpipe(int socket) {
  const int on = 1;
  ::setsockopt(socket, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
}

/// How many bytes TCP has yet to deliver; 0 if that is unknown.
inline int undelivered_bytes(int socket) {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  return ::getsockopt(socket, SOL_SOCKET, SO_NWRITE, &bytes, &size) == 0 ? bytes : 0;
}

/// Empty if it is unknown. A Mac's host name changes with its network, and is often not unique.
inline std::string boot_id() {
  std::array<char, 64> id{};
  std::size_t size = id.size() - 1;
  return ::sysctlbyname("kern.bootsessionuuid", id.data(), &size, nullptr, 0) == 0 ? id.data() : "";
}

inline std::string versioned_library(const std::string& stem, int version) {
  return concat(stem, ".", version, ".dylib");
}

#else

inline void set_thread_name(const char* name) { ::pthread_setname_np(::pthread_self(), name); }

inline void forbid_sigpipe(int /*socket*/) {}

inline int undelivered_bytes(int socket) {
  int bytes = 0;
  return ::ioctl(socket, TIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

inline std::string boot_id() { return {}; }

inline std::string versioned_library(const std::string& stem, int version) {
  return concat(stem, ".so.", version);
}

#endif

/// Takes over a new socket, or -1, and has it never block, raise SIGPIPE or outlive an exec. macOS
/// cannot do that as it makes the socket, and its sends block in spite of MSG_DONTWAIT.
inline descriptor adopt_socket(int number) {
  if (number < 0) return {};
  ::fcntl(number, F_SETFD, FD_CLOEXEC);
  ::fcntl(number, F_SETFL, O_NONBLOCK);
  forbid_sigpipe(number);
  return descriptor(number);
}

}  // namespace coll::detail
