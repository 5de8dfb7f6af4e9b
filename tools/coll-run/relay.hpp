#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string>
#include <string_view>
#include <utility>

#include <net/posix.hpp>

namespace coll_run {

/// One of this process's outputs. It never blocks, so a reader that stalls cannot keep signals from
/// being handled; it holds up the ranks instead, as it would with no relay.
class sink {
 public:
  explicit sink(int number) : number_(number) {}

  /// Negative if there is nothing to write.
  [[nodiscard]] int pending() const { return queued_.empty() ? -1 : number_; }
  [[nodiscard]] bool is_full() const { return queued_.size() > 65536; }
  [[nodiscard]] bool is_broken() const { return broken_; }

  void write(std::string_view text) {
    if (!broken_) queued_ += text;
  }

  /// A pipe that polls writable takes PIPE_BUF bytes at once, and whole, so lines stay apart even
  /// if both outputs are one pipe.
  void flush() {
    for (pollfd room{number_, POLLOUT, 0}; !queued_.empty() && ::poll(&room, 1, 0) > 0;) {
      const std::size_t line_end = queued_.rfind('\n', PIPE_BUF - 1);
      const std::size_t length = line_end == std::string::npos ? PIPE_BUF : line_end + 1;
      const ssize_t sent = ::write(number_, queued_.data(), std::min(length, queued_.size()));
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
      broken_ = sent < 0;
      queued_.erase(0, broken_ ? std::string::npos : static_cast<std::size_t>(sent));
    }
  }

 private:
  int number_;
  std::string queued_;
  bool broken_ = false;
};

/// Copies one rank's output to a sink, a whole prefixed line at a time.
class relay {
 public:
  relay(coll::detail::descriptor source, sink& to, std::string prefix)
      : source_(std::move(source)), sink_(&to), prefix_(std::move(prefix)) {}

  /// Negative once the stream has ended, and while the sink is full.
  [[nodiscard]] int source() const { return sink_->is_full() ? -1 : source_.get(); }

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
    sink_->write(lines);
    // If nobody reads this output any more, the rank finds out as it would without a relay.
    if (sink_->is_broken() || got <= 0) source_ = {};
    return got > 0;
  }

 private:
  static constexpr std::size_t longest_line = 65536;

  coll::detail::descriptor source_;
  sink* sink_;
  std::string prefix_;
  std::string pending_;
};

}  // namespace coll_run
