#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <string>

#include "posix.hpp"

// Making memory to share, and passing it to another process.
namespace coll::detail {

/// Zeroed memory with no name in any file system. Its size is sealed, so no access can fault.
inline descriptor make_shared_file(std::size_t bytes) {
  descriptor file(checked(::memfd_create("coll", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  checked(::ftruncate(file.get(), static_cast<off_t>(bytes)), "ftruncate");
  checked(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), "fcntl");
  return file;
}

/// Some bytes, and on a local socket perhaps a descriptor with it.
class file_message {
 public:
  file_message() {
    message_.msg_iov = &piece_;
    message_.msg_iovlen = 1;
  }
  file_message(const file_message&) = delete;
  file_message& operator=(const file_message&) = delete;
  ~file_message() = default;

  std::string bytes;  ///< For receive(), as many as may be read.
  descriptor file;

  ssize_t send(int socket) {
    piece_ = {bytes.data(), bytes.size()};
    if (file) {
      cmsghdr* const rights = attach_control();
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      const int number = file.get();
      std::memcpy(CMSG_DATA(rights), &number, sizeof number);
    }
    return ::sendmsg(socket, &message_, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  ssize_t receive(int socket) {
    piece_ = {bytes.data(), bytes.size()};
    const cmsghdr* const rights = attach_control();
    const ssize_t got = ::recvmsg(socket, &message_, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got > 0) bytes.resize(static_cast<std::size_t>(got));
    if (got > 0 && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len >= CMSG_LEN(sizeof(int))) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
      file = descriptor(number);
    }
    return got;
  }

 private:
  cmsghdr* attach_control() {
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
    return reinterpret_cast<cmsghdr*>(control_.data());
  }

  iovec piece_{};
  msghdr message_{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
};

}  // namespace coll::detail
