#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include <detail/os/descriptor.hpp>

namespace coll_run {

using coll::detail::checked;
using coll::detail::descriptor;
using clock = std::chrono::steady_clock;

/// The end to read from, and the end to write to.
using channel = std::array<descriptor, 2>;

inline channel make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe(ends.data()), "pipe");
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  return {descriptor(ends[0]), descriptor(ends[1])};
}

/// One of this process's outputs. It never blocks, so a reader that stalls cannot keep signals from
/// being handled; it holds up the ranks instead, as it would with no relay.
class sink {
 public:
  explicit sink(int number) : number_(number), is_terminal_(::isatty(number) != 0) {}

  /// Negative if there is nothing to write.
  [[nodiscard]] int pending() const { return queued_.empty() ? -1 : number_; }
  [[nodiscard]] bool is_full() const { return queued_.size() > 65536; }
  [[nodiscard]] int failure() const { return failure_; }  ///< The errno of a write, or 0.
  [[nodiscard]] bool is_terminal() const { return is_terminal_; }

  /// For a rank to write to in place of this. Programs hold their output back unless it goes to a
  /// terminal, so if this is one, so is that.
  [[nodiscard]] channel make_channel() const {
    termios modes{};
    winsize window{};
    if (::tcgetattr(number_, &modes) != 0) return make_pipe();
    modes.c_oflag &= ~tcflag_t{OPOST};
    ::ioctl(number_, TIOCGWINSZ, &window);
    descriptor source(::posix_openpt(O_RDWR | O_NOCTTY));
    if (!source || ::grantpt(source.get()) != 0 || ::unlockpt(source.get()) != 0)
      return make_pipe();
    ::fcntl(source.get(), F_SETFD, FD_CLOEXEC);
    const char* const name = ::ptsname(source.get());
    descriptor inlet(name != nullptr ? ::open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1);
    if (!inlet) return make_pipe();
    ::tcsetattr(inlet.get(), TCSANOW, &modes);
    ::ioctl(inlet.get(), TIOCSWINSZ, &window);
    return {std::move(source), std::move(inlet)};
  }

  /// Starts each line with `prefix`. A line that is left unfinished is continued by the next text
  /// with that prefix, unless other text comes first.
  void write(const std::string& prefix, std::string_view text) {
    while (failure_ == 0 && !text.empty()) {
      if (!unfinished_.empty() && unfinished_ != prefix) queued_ += '\n';
      if (unfinished_ != prefix || (has_returned_ && text.front() != '\n')) queued_ += prefix;
      const std::size_t end = text.find_first_of(is_terminal_ ? "\r\n" : "\n");
      const std::string_view line = text.substr(0, end == text.npos ? end : end + 1);
      queued_ += line;
      unfinished_ = line.ends_with('\n') ? "" : prefix;
      has_returned_ = is_terminal_ && line.ends_with('\r');
      text.remove_prefix(line.size());
    }
  }

  void finish_line(const std::string& prefix) {
    if (unfinished_ == prefix) write(prefix, "\n");
  }

  /// A pipe that polls writable takes PIPE_BUF bytes at once, and whole, so lines stay apart even
  /// if both outputs are one pipe.
  void flush() {
    for (pollfd room{number_, POLLOUT, 0}; !queued_.empty() && ::poll(&room, 1, 0) > 0;) {
      const std::size_t line_end = queued_.rfind('\n', PIPE_BUF - 1);
      const std::size_t length = line_end == std::string::npos ? PIPE_BUF : line_end + 1;
      const ssize_t sent = ::write(number_, queued_.data(), std::min(length, queued_.size()));
      if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
      if (sent < 0) failure_ = errno;
      queued_.erase(0, sent < 0 ? std::string::npos : static_cast<std::size_t>(sent));
    }
  }

 private:
  int number_;
  bool is_terminal_;
  std::string queued_;
  std::string unfinished_;     ///< The prefix of the last line, if that has no end yet.
  bool has_returned_ = false;  ///< The cursor is back at that line's start, as for a progress bar.
  int failure_ = 0;
};

/// Copies one rank's output to a sink, a whole prefixed line at a time.
class relay {
 public:
  relay(descriptor source, sink& to, std::string prefix)
      : source_(std::move(source)), sink_(&to), prefix_(std::move(prefix)) {
    checked(::fcntl(source_.get(), F_SETFL, O_NONBLOCK), "fcntl");
  }

  /// Negative once the stream has ended, and while the sink is full.
  [[nodiscard]] int source() const { return sink_->is_full() ? -1 : source_.get(); }

  /// Passes on what one read gives. Returns whether it gave anything.
  bool pump() {
    if (!source_) return false;
    std::array<char, longest_held> bytes;
    const ssize_t got = ::read(source_.get(), bytes.data(), bytes.size());
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    const bool was_holding = !held_.empty();
    if (got > 0) held_.append(bytes.data(), static_cast<std::size_t>(got));
    const std::size_t lines = held_.rfind('\n') + 1;
    pass_on(held_.size() - lines >= longest_held ? held_.size() : lines);
    if (!was_holding || lines != 0) held_since_ = clock::now();
    // If nobody reads this output any more, the rank finds out as it would without a relay.
    if (sink_->failure() != 0 || got <= 0) finish();
    return got > 0;
  }

  void finish() {
    pass_on(held_.size());
    sink_->finish_line(prefix_);
    source_ = {};
  }

  /// Someone at a terminal must see a prompt or a progress bar, though its line has no end. Returns
  /// whether there is one that is not due yet.
  bool show_unfinished() {
    if (!sink_->is_terminal()) return false;
    if (clock::now() - held_since_ > std::chrono::milliseconds(200)) pass_on(held_.size());
    return !held_.empty();
  }

 private:
  static constexpr std::size_t longest_held = 65536;

  void pass_on(std::size_t length) {
    sink_->write(prefix_, std::string_view(held_).substr(0, length));
    held_.erase(0, length);
  }

  descriptor source_;
  sink* sink_;
  std::string prefix_;
  std::string held_;
  clock::time_point held_since_;
};

}  // namespace coll_run
