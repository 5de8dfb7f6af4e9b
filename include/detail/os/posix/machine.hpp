#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "../../base/location.hpp"
#include "../cpu_quota.hpp"
#include "../process.hpp"
#include "extensions.hpp"

// POSIX has no namespaces, affinity or quotas, and says nothing of caches or NUMA nodes.
namespace coll::detail {

/// The same for all processes under one kernel.
inline std::string machine_id() {
  const std::string boot = boot_id();
  return boot.empty() ? host_name() : boot;
}

/// The same for processes that can reach one another's loopback and local sockets.
inline std::string network_stack_id() { return machine_id().substr(0, 100); }

/// 0 stands for an unknown size.
inline std::size_t cache_bytes() { return 0; }

/// A bit for each core of the machine.
inline std::string affinity_mask() {
  const auto cores = static_cast<std::size_t>(std::max(1L, ::sysconf(_SC_NPROCESSORS_ONLN)));
  std::string mask(cores / 8, '\xFF');
  if (cores % 8 != 0) mask += static_cast<char>((1U << cores % 8) - 1);
  return mask;
}

inline location locate_cores(const std::string& /*mask*/) { return {}; }

inline std::vector<cpu_quota> cpu_quotas() { return {}; }

}  // namespace coll::detail
