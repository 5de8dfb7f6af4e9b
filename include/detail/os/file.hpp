#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "descriptor.hpp"
#include "resource_limits.hpp"

// Reading a file whole, and sharing one for writing.
namespace coll::detail {

/// The file's text, or its start if it is longer than `most`. If it cannot be read, errno says why.
inline std::optional<std::string> read_file(const std::string& path, std::size_t most) {
  const descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  for (std::array<char, 4096> block{}; text.size() <= most;) {
    // The analyzer counts each of Asio's locks twice, and so takes one to be held here.
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection)
    const ssize_t got = ::read(file.get(), block.data(), block.size());
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) text.append(block.data(), static_cast<std::size_t>(got));
  }
  return text;
}

/// A file of /proc or /sys; empty if it cannot be read.
inline std::string read_system_file(const std::string& path) {
  return read_file(path, std::size_t{1} << 26).value_or("");
}

/// A plain file that several processes have open for writing. Failures throw std::runtime_error.
class shared_file {
 public:
  enum class lock : short { shared = F_RDLCK, exclusive = F_WRLCK, none = F_UNLCK };

  explicit shared_file(const std::string& path)
      : file_(checked(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666),
                      "it cannot be opened")) {
    struct stat status{};
    checked(::fstat(file_.get(), &status), "fstat");
    if (!S_ISREG(status.st_mode)) throw std::runtime_error("it is not a plain file");
  }

  /// Locks one byte without waiting. The lock belongs to this object, so it works between threads.
  bool try_lock(off_t byte, lock kind) {
    struct flock range{};
    range.l_type = static_cast<short>(kind);
    range.l_start = byte;
    range.l_len = 1;
    if (::fcntl(file_.get(), F_OFD_SETLK, &range) == 0) return true;
    if (!may_retry() && errno != EACCES) throw_system_error(errno, "it cannot be locked");
    return false;
  }

  [[nodiscard]] std::size_t size() const {
    return static_cast<std::size_t>(checked(::lseek(file_.get(), 0, SEEK_END), "lseek"));
  }

  void truncate(std::size_t size) {
    checked(::ftruncate(file_.get(), static_cast<off_t>(size)), "it cannot be shortened");
  }

  [[nodiscard]] std::string read_at(std::size_t place, std::size_t most) const {
    std::string text(most, '\0');
    const ssize_t got = ::pread(file_.get(), text.data(), most, static_cast<off_t>(place));
    return text.erase(static_cast<std::size_t>(checked(got, "it cannot be read")));
  }

  void write_at(std::size_t place, std::string_view text) {
    if (!fits_file_limit(place + text.size()))
      throw std::runtime_error("it would pass the limit on a file's size (ulimit -f)");
    for (std::size_t done = 0; done < text.size();) {
      const ssize_t more =
          ::pwrite(file_.get(), &text[done], text.size() - done, static_cast<off_t>(place + done));
      if (more >= 0 || errno != EINTR)
        done += static_cast<std::size_t>(checked(more, "it cannot be written"));
    }
  }

 private:
  descriptor file_;
};

}  // namespace coll::detail
