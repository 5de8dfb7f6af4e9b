#pragma once

#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <string>
#include <string_view>

#include "../base/immovable.hpp"
#include "system.hpp"

// Descriptors 0 to 2, which belong to the application even while they are closed.
namespace coll::detail {

/// Fills those that are closed for as long as it lives, so that another library cannot take them.
class standard_descriptors_reserved : immovable {
 public:
  standard_descriptors_reserved() {
    for (int& filler : fillers_) {
      filler = open_filler();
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
  const std::string line = text.substr(0, 4000) + "\n";
  // A pipe with any room takes PIPE_BUF bytes: the whole line on Linux, but only 512 on macOS.
  for (std::size_t done = 0; done < line.size(); done += PIPE_BUF) {
    const std::string_view piece = std::string_view(line).substr(done, PIPE_BUF);
    pollfd stream{::fileno(stderr), POLLOUT, 0};
    if (::poll(&stream, 1, 0) <= 0) return;
    // macOS says POLLNVAL of the devices that it cannot poll, such as /dev/tty.
    if (stream.revents != POLLOUT && stream.revents != POLLNVAL) return;
    if (::write(stream.fd, piece.data(), piece.size()) != std::ssize(piece)) return;
  }
}

}  // namespace coll::detail
