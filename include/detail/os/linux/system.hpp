#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <span>
#include <string>

#include "../../base/text.hpp"

// Descriptors, memory and libraries, as Linux has them.
namespace coll::detail {

inline constexpr std::size_t descriptors_of_event = 1;

/// A descriptor that only keeps its number taken, or -1. It is safe in a forked child.
inline int open_filler() { return ::eventfd(0, EFD_CLOEXEC); }

/// Closes `number`, and makes it a copy of `filler`. It is safe in a forked child.
inline void replace_descriptor(int number, int filler) { ::dup3(filler, number, O_CLOEXEC); }

/// How many descriptors this process has open; 0 if that cannot be told.
inline std::size_t count_descriptors() {
  DIR* const folder = ::opendir("/proc/self/fd");
  if (folder == nullptr) return 0;
  std::size_t entries = 0;
  while (::readdir(folder) != nullptr) ++entries;  // NOLINT(concurrency-mt-unsafe)
  ::closedir(folder);
  return entries < 3 ? 0 : entries - 3;  // ".", ".." and the folder's own.
}

/// Gives the heap's free pages back to the system.
inline void release_free_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

/// Gives pages of a shared mapping back to the system. What they hold is then unspecified.
inline void release_shared_pages(std::span<std::byte> pages) {
  ::madvise(pages.data(), pages.size(), MADV_REMOVE);
}

/// Starts a shell command whose output can be read, or returns null.
inline std::FILE* open_command(const std::string& command) {
  return ::popen(command.c_str(), "re");  // NOLINT(cert-env33-c)
}

/// For example "libpmix.so.2".
inline std::string library_file(const std::string& stem, int version) {
  return concat(stem, ".so.", version);
}

}  // namespace coll::detail
