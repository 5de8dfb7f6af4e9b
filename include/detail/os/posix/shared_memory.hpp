#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <string>

#include "../../base/bits.hpp"
#include "../descriptor.hpp"
#include "../process.hpp"

// Shared memory is an object of shm_open, which is passed on as a descriptor, and never by name.
namespace coll::detail {

/// On macOS the inode of every such object is 0.
inline constexpr bool shared_memory_has_inode = false;

/// The size of the file that holds this much memory. macOS rounds it up to pages of 16 KiB.
constexpr std::size_t shared_file_bytes(std::size_t bytes) {
  return round_up(bytes, 16 * kibibyte);
}

/// It has a name only between two system calls, and is empty while it does.
inline descriptor open_shared_memory(std::size_t bytes) {
  constexpr std::size_t longest_name = 31;  // On macOS.
  const std::string name = ("/coll-" + random_token()).substr(0, longest_name);
  descriptor file(checked(::shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600), "shm_open"));
  ::shm_unlink(name.c_str());
  checked(::ftruncate(file.get(), static_cast<off_t>(shared_file_bytes(bytes))), "ftruncate");
  return file;
}

}  // namespace coll::detail
