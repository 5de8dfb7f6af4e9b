#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../detail/bits.hpp"
#include "../detail/deadline.hpp"
#include "../detail/parsing.hpp"
#include "../detail/text.hpp"
#include "posix.hpp"

namespace coll::detail {

/// A JSON array of trace events in a file that many ranks add to. It is whole after every addition,
/// so it opens while the job runs, and after a rank has died.
///
/// Two of its bytes are locks. Ranks share one for as long as they have the file open, so the first
/// to come knows that what it finds is from a job that has ended. They hold the other to write.
class timeline {
 public:
  /// Throws std::runtime_error.
  explicit timeline(const std::string& path)
      : file_(checked(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666),
                      "it cannot be opened")) {
    struct stat facts{};
    checked(::fstat(file_.get(), &facts), "fstat");
    if (!S_ISREG(facts.st_mode)) throw std::runtime_error("it is not a plain file");
    if (!await_turn(std::chrono::seconds(30)))
      throw std::runtime_error("another process keeps it locked");
    if (try_lock(presence, F_WRLCK)) {
      const auto now = std::chrono::system_clock::now().time_since_epoch();
      checked(::ftruncate(file_.get(), 0), "it cannot be emptied");
      write_at(0, concat(opening, std::chrono::duration_cast<std::chrono::seconds>(now).count(),
                         "}}", ending));
    }
    try_lock(presence, F_RDLCK);
    read_origin();
    try_lock(turn, F_UNLCK);
  }

  /// What events count their time from.
  [[nodiscard]] std::chrono::system_clock::time_point origin() const { return origin_; }

  /// Each event in `events` follows a comma. Returns false if another rank kept the file that long.
  bool append(std::string_view events, seconds patience) {
    if (!await_turn(patience)) return false;
    off_t end = -1;
    try {
      end = find_end();
      write_at(end, concat(events, ending));
    } catch (const std::exception&) {
      if (end >= 0 && ::ftruncate(file_.get(), end + std::ssize(ending)) == 0) {
        [[maybe_unused]] const auto mended =
            ::pwrite(file_.get(), ending.data(), ending.size(), end);
      }
      try_lock(turn, F_UNLCK);
      throw;
    }
    try_lock(turn, F_UNLCK);
    return true;
  }

 private:
  static constexpr off_t presence = 0;
  static constexpr off_t turn = 1;
  static constexpr std::string_view opening =
      R"([{"ph":"M","name":"coll_origin","pid":0,"args":{"unix_time":)";
  static constexpr std::string_view ending = "\n]\n";

  /// These locks belong to the open file, so they work between threads too.
  bool try_lock(off_t byte, short type) {
    struct flock range{};
    range.l_type = type;
    range.l_start = byte;
    range.l_len = 1;
    if (::fcntl(file_.get(), F_OFD_SETLK, &range) == 0) return true;
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) checked(-1, "it cannot be locked");
    return false;
  }

  /// Its holder may have been stopped, so this never blocks.
  bool await_turn(seconds patience) {
    for (const clock::time_point start = clock::now(); !try_lock(turn, F_WRLCK);) {
      if (clock::now() - start >= patience) return false;
      sleep_for(std::chrono::microseconds(500));
    }
    return true;
  }

  /// Where the last whole event ends. Each has a line of its own, so what a rank that was killed
  /// left of one can be cut off.
  off_t find_end() {
    std::array<char, 4096> block{};
    const off_t size = checked(::lseek(file_.get(), 0, SEEK_END), "lseek");
    for (off_t end = size; end > 0; end -= std::ssize(block) - 1) {
      const auto start = larger<off_t>(0, end - std::ssize(block));
      const auto read =
          ::pread(file_.get(), block.data(), static_cast<std::size_t>(end - start), start);
      const std::string_view text(block.data(), static_cast<std::size_t>(checked(read, "pread")));
      if (end == size && text.ends_with(ending)) return size - std::ssize(ending);
      if (const std::size_t comma = text.rfind(",\n"); comma != text.npos) {
        checked(::ftruncate(file_.get(), start + static_cast<off_t>(comma)), "ftruncate");
        return start + static_cast<off_t>(comma);
      }
    }
    throw std::runtime_error("something else has changed it");
  }

  void write_at(off_t place, std::string_view text) {
    // The kernel would answer with SIGXFSZ, which kills.
    if (rlimit most{}; ::getrlimit(RLIMIT_FSIZE, &most) == 0 &&
                       static_cast<rlim_t>(place) + text.size() > most.rlim_cur)
      throw std::runtime_error("it would pass the limit on a file's size (ulimit -f)");
    while (!text.empty()) {
      const ssize_t written = ::pwrite(file_.get(), text.data(), text.size(), place);
      if (written < 0 && errno == EINTR) continue;
      place += checked(written, "it cannot be written");
      text.remove_prefix(static_cast<std::size_t>(written));
    }
  }

  void read_origin() {
    std::array<char, 32> digits{};
    checked(::pread(file_.get(), digits.data(), digits.size(), std::ssize(opening)),
            "it cannot be read");
    const std::string_view text(digits.data(), digits.size());
    const auto time = parse_integer<std::uint32_t>(text.substr(0, text.find('}')));
    if (!time) throw std::runtime_error("another program is using it");
    origin_ += std::chrono::seconds(*time);
  }

  descriptor file_;
  std::chrono::system_clock::time_point origin_;
};

}  // namespace coll::detail
