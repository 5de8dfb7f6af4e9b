#pragma once

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "../base/text.hpp"
#include "platform.hpp"
#include "process.hpp"

#ifdef COLL_DETAIL_POSIX
#include "posix/machine.hpp"
#else
#include "linux/machine.hpp"
#endif

// What a rank can find out about the machine that it runs on.
namespace coll::detail {

/// For example "host node7, pid 4121".
inline std::string describe_process() { return concat("host ", host_name(), ", pid ", ::getpid()); }

/// How many cores are in any of these masks.
inline int count_cores(const std::vector<std::string>& masks) {
  std::string joined;
  for (const std::string& mask : masks) {
    joined.resize(std::max(joined.size(), mask.size()));
    for (std::size_t i = 0; i < mask.size(); ++i)
      joined[i] = static_cast<char>(joined[i] | mask[i]);
  }
  int cores = 0;
  for (const char byte : joined) cores += std::popcount(static_cast<unsigned char>(byte));
  return cores;
}

}  // namespace coll::detail
