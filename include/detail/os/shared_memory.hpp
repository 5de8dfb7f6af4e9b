#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "../base/immovable.hpp"
#include "../base/int_map.hpp"
#include "descriptor.hpp"
#include "platform.hpp"
#include "resource_limits.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/shared_memory.hpp"
#else
#include "linux/shared_memory.hpp"
#endif

// Memory that two processes share.
namespace coll::detail {

/// Zeroed memory with no name in any file system.
inline descriptor make_shared_memory(std::size_t bytes) {
  if (!fits_file_limit(shared_file_bytes(bytes))) throw_system_error(EFBIG, "making shared memory");
  return open_shared_memory(bytes);
}

/// A shared mapping of a whole file.
struct mapping : immovable {
  mapping(const descriptor& file, std::size_t size)
      : bytes(static_cast<std::byte*>(
                  ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)),
              size) {
    if (bytes.data() == MAP_FAILED) throw_system_error(errno, "mmap");
  }
  ~mapping() { ::munmap(bytes.data(), bytes.size()); }

  const std::span<std::byte> bytes;
};

/// Maps each file once, if files can be told apart. Ranks that are threads share one table, so both
/// ends of a link use the same addresses; only then can ThreadSanitizer follow what passes between
/// them.
template <class = void>
class mapping_table {
 public:
  std::shared_ptr<mapping> map(const descriptor& file, std::size_t bytes) {
    struct stat status{};
    checked(::fstat(file.get(), &status), "fstat");
    if (static_cast<std::size_t>(status.st_size) != shared_file_bytes(bytes))
      throw_system_error(EPROTO, "shared memory of the wrong size");
    if (!shared_memory_has_inode) return std::make_shared<mapping>(file, bytes);
    const std::lock_guard lock(mutex_);
    if (by_inode_.size() >= sweep_at_) {
      by_inode_.erase_if([](const auto& each) { return each.expired(); });
      sweep_at_ = 2 * by_inode_.size() + 64;
    }
    std::weak_ptr<mapping>& known = by_inode_[status.st_ino];
    std::shared_ptr<mapping> found = known.lock();
    if (!found) known = found = std::make_shared<mapping>(file, bytes);
    return found;
  }

 private:
  std::mutex mutex_;
  int_map<ino_t, std::weak_ptr<mapping>> by_inode_;
  std::size_t sweep_at_ = 64;
};

}  // namespace coll::detail
