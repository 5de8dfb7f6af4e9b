#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <string>
#include <system_error>

#include "../base/text.hpp"
#include "system.hpp"

namespace coll::detail {

/// Whether a system error means that this process has run out of something.
inline bool is_shortage(const std::error_code& code) {
  return code == std::errc::too_many_files_open ||
         code == std::errc::too_many_files_open_in_system || code == std::errc::not_enough_memory ||
         code == std::errc::no_buffer_space || code == std::errc::resource_unavailable_try_again ||
         code == std::errc::file_too_large ||
         code == std::error_code(ETOOMANYREFS, std::generic_category());
}

/// How many descriptors a rank needs, beside one for each link, and on rank 0 one for each rank.
inline constexpr std::size_t descriptors_to_start = 11 + descriptors_of_event;

/// How many descriptors this process may have open.
inline std::size_t descriptor_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

/// Whether a file may be this long. Past the limit the kernel sends SIGXFSZ, which kills the
/// process.
inline bool fits_file_limit(std::size_t bytes) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return bytes <= limit.rlim_cur;
}

/// The error's text, with the limit and the remedy where they are known.
inline std::string explain(const std::system_error& failure) {
  if (failure.code() == std::errc::file_too_large)
    return concat(failure.what(), " (shared memory counts as a file; raise `ulimit -f`)");
  if (failure.code().value() == ETOOMANYREFS) {
    return concat(failure.what(), " (this user's processes may have only ", descriptor_limit(),
                  " file descriptors on their way at once; raise `ulimit -n`)");
  }
  if (failure.code() != std::errc::too_many_files_open) return failure.what();
  return concat(
      failure.what(), " (it needs ", descriptors_to_start,
      " file descriptors to start and 1 for each link, beside the application's; the limit is ",
      descriptor_limit(), "; raise it with `ulimit -n`)");
}

}  // namespace coll::detail
