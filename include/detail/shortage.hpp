#pragma once

#include <dirent.h>
#include <sys/resource.h>

#include <cstddef>
#include <memory>
#include <string>
#include <system_error>

#include "text.hpp"

namespace coll::detail {

/// Whether a system error means that this process has run out of something.
inline bool is_shortage(const std::error_code& code) {
  return code == std::errc::too_many_files_open ||
         code == std::errc::too_many_files_open_in_system || code == std::errc::not_enough_memory ||
         code == std::errc::no_buffer_space || code == std::errc::resource_unavailable_try_again;
}

/// Beside one for each link, and on rank 0 one for each rank.
inline constexpr std::size_t descriptors_to_start = 12;

/// That this process has open; 0 if that cannot be told.
inline std::size_t count_descriptors() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir("/proc/self/fd"), ::closedir);
  std::size_t entries = 0;
  while (folder && ::readdir(folder.get()) != nullptr) ++entries;  // NOLINT(concurrency-mt-unsafe)
  return entries < 3 ? 0 : entries - 3;  // ".", ".." and the folder's own.
}

/// The error's text, with the limit and the remedy where they are known.
inline std::string explain(const std::system_error& failure) {
  rlimit limit{};
  if (failure.code() != std::errc::too_many_files_open || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    return failure.what();
  }
  return concat(
      failure.what(), " (it needs ", descriptors_to_start,
      " file descriptors to start and 1 for each link, beside the application's; the limit is ",
      limit.rlim_cur, "; raise it with `ulimit -n`)");
}

}  // namespace coll::detail
