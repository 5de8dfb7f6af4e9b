#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

// The owner of a file descriptor, and the errors of system calls.
namespace coll::detail {

[[noreturn, gnu::cold]] inline void throw_system_error(int code, const std::string& what) {
  throw std::system_error(code, std::generic_category(), what);
}

/// Returns a system call's result, or throws its error.
template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw_system_error(errno, what);
  return result;
}

/// Whether the system call that just failed is worth trying again.
inline bool may_retry() { return errno == EAGAIN || errno == EINTR; }

/// Whether it failed because the kernel is short of buffers, which may pass.
inline bool lacks_buffers() { return errno == ENOBUFS || errno == ENOMEM; }

class descriptor {
 public:
  descriptor() = default;
  /// Numbers 0 to 2 are moved up: if the application has closed a standard stream, what it prints
  /// must not land in a link.
  explicit descriptor(int number) : number_(number) {
    if (number < 0 || number > STDERR_FILENO) return;
    const int moved = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved >= 0) ::close(std::exchange(number_, moved));
  }
  descriptor(descriptor&& other) noexcept : number_(other.release()) {}
  descriptor& operator=(descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

}  // namespace coll::detail
