#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "wire.hpp"

// Owners for what the kernel hands out.
namespace coll::detail {

/// Returns a system call's result, or throws its error.
template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

class descriptor {
 public:
  descriptor() = default;
  /// If the application has closed a standard stream, its prints must not land in a link.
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

/// A shared mapping of a whole file.
class mapping {
 public:
  mapping(const descriptor& file, std::size_t bytes)
      : address_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)),
        bytes_(bytes) {
    checked(address_ == MAP_FAILED ? -1 : 0, "mmap");
  }
  mapping(const mapping&) = delete;
  mapping& operator=(const mapping&) = delete;
  ~mapping() { ::munmap(address_, bytes_); }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(address_), bytes_};
  }

 private:
  void* address_;
  std::size_t bytes_;
};

/// Maps each file once. Ranks that are threads share one of these, so both ends of a link use the
/// same addresses; only then can ThreadSanitizer follow what passes between them.
class mapping_table {
 public:
  std::shared_ptr<mapping> map(const descriptor& file, std::size_t bytes) {
    struct stat status{};
    checked(::fstat(file.get(), &status), "fstat");
    if (static_cast<std::size_t>(status.st_size) != bytes) {
      throw std::system_error(EPROTO, std::generic_category(), "shared memory of the wrong size");
    }
    const std::lock_guard lock(mutex_);
    if (by_inode_.size() >= sweep_at_) {
      std::erase_if(by_inode_, [](const auto& each) { return each.second.expired(); });
      sweep_at_ = 2 * by_inode_.size() + 64;
    }
    std::weak_ptr<mapping>& known = by_inode_[status.st_ino];
    std::shared_ptr<mapping> found = known.lock();
    if (!found) known = found = std::make_shared<mapping>(file, bytes);
    return found;
  }

 private:
  std::mutex mutex_;
  std::map<ino_t, std::weak_ptr<mapping>> by_inode_;
  std::size_t sweep_at_ = 64;
};

/// 128 random bits, in hexadecimal.
inline std::string random_token() {
  std::array<char, 16> bytes{};
  ssize_t got = 0;
  do {
    got = ::getrandom(bytes.data(), bytes.size(), 0);
  } while (got < 0 && errno == EINTR);
  checked(got, "getrandom");
  return to_hex({bytes.data(), bytes.size()});
}

/// Takes the same time wherever the first difference is.
inline bool same_secret(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  unsigned difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) difference |= static_cast<unsigned char>(a[i] ^ b[i]);
  return difference == 0;
}

}  // namespace coll::detail
