#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <span>
#include <string>

#include "extensions.hpp"

// Descriptors, memory and libraries, as POSIX has them.
namespace coll::detail {

inline constexpr std::size_t descriptors_of_event = 2;

/// A descriptor that only keeps its number taken, or -1. It is safe in a forked child.
inline int open_filler() { return ::open("/dev/null", O_RDONLY | O_CLOEXEC); }

/// Closes `number`, and makes it a copy of `filler`. It is safe in a forked child.
inline void replace_descriptor(int number, int filler) {
  if (::dup2(filler, number) >= 0) ::fcntl(number, F_SETFD, FD_CLOEXEC);
}

/// How many descriptors this process has open. Each number has to be tried, and the lowest free one
/// is always given out, so the search ends at a long gap.
inline std::size_t count_descriptors() {
  std::size_t open = 0;
  for (int number = 0, last_open = 0; number < last_open + 256; ++number) {
    if (::fcntl(number, F_GETFD) < 0) continue;
    ++open;
    last_open = number;
  }
  return open;
}

/// The allocator alone decides when to give the heap's free pages back.
inline void release_free_memory() {}

/// Shared memory keeps its pages until the last process lets go of it.
inline void release_shared_pages(std::span<std::byte> /*pages*/) {}

/// Starts a shell command whose output can be read, or returns null.
inline std::FILE* open_command(const std::string& command) {
  std::FILE* const output = ::popen(command.c_str(), "r");  // NOLINT(cert-env33-c)
  if (output != nullptr) ::fcntl(::fileno(output), F_SETFD, FD_CLOEXEC);
  return output;
}

/// For example "libpmix.2.dylib".
inline std::string library_file(const std::string& stem, int version) {
  return versioned_library(stem, version);
}

}  // namespace coll::detail
