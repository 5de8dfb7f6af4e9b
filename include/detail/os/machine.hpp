#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <string_view>
#include <vector>

#include "../base/parsing.hpp"
#include "../base/text.hpp"
#include "file.hpp"

// What a rank can find out about the machine that it runs on.
namespace coll::detail {

inline std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// For example "host node7, pid 4121".
inline std::string describe_process() { return concat("host ", host_name(), ", pid ", ::getpid()); }

/// The same for all processes under one kernel, containers included: they compete for its cores.
inline std::string machine_id() {
  const std::string boot(trim(read_system_file("/proc/sys/kernel/random/boot_id")));
  return boot.empty() ? host_name() : boot;
}

/// The same for processes that can reach one another's loopback and local sockets.
inline std::string network_stack_id() {
  std::array<char, 64> link{};
  const bool known = ::readlink("/proc/self/ns/net", link.data(), link.size() - 1) > 0;
  return concat(machine_id(), known ? link.data() : host_name()).substr(0, 100);
}

/// The size of one level-3 cache, or 0 if unknown. On AMD's processors sysconf adds up those of a
/// socket.
inline std::size_t cache_bytes() {
  const std::string size = read_system_file("/sys/devices/system/cpu/cpu0/cache/index3/size");
  return parse_size(size).value_or(0);
}

/// A bit for each core that this thread may run on.
inline std::string affinity_mask() {
  std::array<cpu_set_t, 8> sets{};
  if (::sched_getaffinity(0, sizeof sets, sets.data()) != 0) return "\1";
  std::string mask(reinterpret_cast<const char*>(sets.data()), sizeof sets);
  return mask.erase(mask.find_last_not_of('\0') + 1);
}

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
