#pragma once

#include <sys/socket.h>

#include <array>

#include "../descriptor.hpp"
#include "extensions.hpp"

// An event is a pair of sockets. Writing to a pipe could raise SIGPIPE.
namespace coll::detail {

class event {
 public:
  /// The descriptor to poll. The caller keeps it open for as long as it uses this.
  descriptor open() {
    std::array<int, 2> ends{};
    checked(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "socketpair");
    descriptor made = adopt_socket(ends[0]);
    written_ = adopt_socket(ends[1]);
    polled_ = made.get();
    return made;
  }

  /// May be called from any thread. If the socket is full, the event is readable already.
  void signal() const { ::send(written_.get(), "!", 1, MSG_NOSIGNAL); }

  void clear() const {
    std::array<char, 256> signals{};
    while (::recv(polled_, signals.data(), signals.size(), 0) == std::ssize(signals)) continue;
  }

 private:
  int polled_ = -1;
  descriptor written_;
};

}  // namespace coll::detail
