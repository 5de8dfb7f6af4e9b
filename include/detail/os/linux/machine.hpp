#pragma once

#include <sched.h>
#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "../../base/parsing.hpp"
#include "../../base/text.hpp"
#include "../cpu_quota.hpp"
#include "../cpu_topology.hpp"
#include "../file.hpp"
#include "../process.hpp"

// What /proc and /sys say of the machine.
namespace coll::detail {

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

/// The NUMA node and the cache that hold all the cores of a mask.
inline location locate_cores(const std::string& mask) {
  return locate_cores(mask, "/sys/devices/system");
}

/// The limits on this process's processor time.
inline std::vector<cpu_quota> cpu_quotas() {
  return cpu_quotas(read_system_file("/proc/self/cgroup"),
                    read_system_file("/proc/self/mountinfo"));
}

}  // namespace coll::detail
