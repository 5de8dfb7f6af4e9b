#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>
#include <tuple>

#include "../base/immovable.hpp"

// Descriptors 0 to 2, which belong to the application even while they are closed.
namespace coll::detail {

/// Fills those that are closed for as long as it lives, so that another library cannot take them.
class standard_descriptors_reserved : immovable {
 public:
  standard_descriptors_reserved() {
    for (int& filler : fillers_) {
      filler = ::eventfd(0, EFD_CLOEXEC);
      if (filler <= STDERR_FILENO) continue;
      ::close(filler);
      filler = -1;
      return;
    }
  }

  ~standard_descriptors_reserved() {
    for (const int filler : fillers_) {
      if (filler >= 0) ::close(filler);
    }
  }

 private:
  std::array<int, 3> fillers_{-1, -1, -1};
};

/// Prints a line on the standard error, unless that would block: a monitor that waited for a full
/// pipe would send no heartbeats.
inline void print_without_waiting(const std::string& text) {
  const std::string line = text.substr(0, 4000) + "\n";  // A pipe with any room takes this much.
  pollfd stream{::fileno(stderr), POLLOUT, 0};
  if (::poll(&stream, 1, 0) > 0 && stream.revents == POLLOUT)
    std::ignore = ::write(stream.fd, line.data(), line.size());
}

}  // namespace coll::detail
