#pragma once

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include <net/posix.hpp>

namespace coll_run {

/// Copies one rank's output to one of this process's, a whole prefixed line at a time.
class relay {
 public:
  relay(coll::detail::descriptor source, int sink, std::string prefix)
      : source_(std::move(source)), sink_(sink), prefix_(std::move(prefix)) {}

  /// Negative once the stream has ended.
  [[nodiscard]] int source() const { return source_.get(); }

  /// Passes on what one read gives. Returns whether it gave anything.
  bool pump() {
    if (!source_) return false;
    std::array<char, longest_line> bytes;
    const ssize_t got = ::read(source_.get(), bytes.data(), bytes.size());
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (got > 0) pending_.append(bytes.data(), static_cast<std::size_t>(got));

    std::string lines;
    std::string_view rest = pending_;
    for (std::size_t end = rest.find('\n'); end != rest.npos; end = rest.find('\n')) {
      lines.append(prefix_).append(rest.substr(0, end + 1));
      rest.remove_prefix(end + 1);
    }
    if (!rest.empty() && (got <= 0 || rest.size() >= longest_line)) {
      lines.append(prefix_).append(std::exchange(rest, {})).append("\n");
    }
    pending_ = std::string(rest);
    // If nobody reads this output any more, the rank finds out as it would without a relay.
    if (!write_all(lines) || got <= 0) source_ = {};
    return got > 0;
  }

 private:
  static constexpr std::size_t longest_line = 65536;

  [[nodiscard]] bool write_all(std::string_view text) const {
    while (!text.empty()) {
      const ssize_t sent = ::write(sink_, text.data(), text.size());
      if (sent >= 0) {
        text.remove_prefix(static_cast<std::size_t>(sent));
      } else if (errno == EAGAIN) {
        pollfd room{sink_, POLLOUT, 0};
        ::poll(&room, 1, -1);
      } else if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

  coll::detail::descriptor source_;
  int sink_;
  std::string prefix_;
  std::string pending_;
};

}  // namespace coll_run
