#pragma once

#include <sys/resource.h>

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

/// The error's text, with the limit and the remedy where they are known.
inline std::string explain(const std::system_error& failure) {
  rlimit limit{};
  if (failure.code() != std::errc::too_many_files_open || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    return failure.what();
  }
  return concat(failure.what(), " (the limit is ", limit.rlim_cur, "; raise it with `ulimit -n`)");
}

}  // namespace coll::detail
