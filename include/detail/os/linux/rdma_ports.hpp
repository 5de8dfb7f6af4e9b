#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../../base/parsing.hpp"
#include "../../base/text.hpp"
#include "../cpu_topology.hpp"
#include "../file.hpp"

// This machine's RDMA ports, from sysfs, and how much memory they may pin.
namespace coll::detail {

struct rdma_port {
  std::string name;  ///< Such as "mlx5_0:1".
  bool is_active;
  int gigabits;   ///< A second.
  int numa_node;  ///< -1 if it is unknown.
};

/// In the order of their names.
inline std::vector<rdma_port> list_rdma_ports(const std::string& sysfs) {
  const auto entries = [](const std::filesystem::path& folder) {
    std::error_code missing;
    return std::filesystem::directory_iterator(folder, missing);
  };
  // The files hold lines such as "4: ACTIVE" and "100 Gb/sec (4X EDR)".
  const auto first_number = [](const std::filesystem::path& file) {
    const std::string text = read_system_file(file);
    return parse_integer<int>(text.substr(0, text.find_first_not_of("-0123456789"))).value_or(-1);
  };
  constexpr int active = 4;
  std::vector<rdma_port> ports;
  for (const std::filesystem::path& device : entries(sysfs + "/class/infiniband")) {
    for (const std::filesystem::path& port : entries(device / "ports")) {
      ports.push_back({concat(device.filename().string(), ":", port.filename().string()),
                       first_number(port / "state") == active, first_number(port / "rate"),
                       first_number(device / "device/numa_node")});
    }
  }
  std::ranges::sort(ports, {}, &rdma_port::name);
  return ports;
}

/// How far a NUMA node is from another, on the firmware's scale; 0 if either is unknown.
inline int numa_distance(int from, int to, const std::string& sysfs) {
  const std::string nodes = sysfs + "/devices/system/node";
  const std::string row = read_system_file(concat(nodes, "/node", from, "/distance"));
  const char* rest = row.c_str();
  for (const int node : read_number_list(nodes + "/online")) {
    char* end = nullptr;
    const long distance = std::strtol(rest, &end, 10);
    if (node == to) return static_cast<int>(distance);
    rest = end;
  }
  return 0;
}

/// Of the fastest active ports, the nearest to the processors in `mask`. The ranks of a host take
/// equally near ones in turn. Throws std::runtime_error if there is none.
inline std::string nearest_rdma_port(const std::string& mask, int rank_in_host,
                                     const std::string& sysfs = "/sys") {
  const int own_node = locate_cores(mask, sysfs + "/devices/system").numa_node;
  std::vector<std::string> best;
  std::pair<int, int> least;
  std::string down;
  for (const rdma_port& port : list_rdma_ports(sysfs)) {
    if (!port.is_active) {
      down += concat(down.empty() ? "" : ", ", port.name);
      continue;
    }
    const std::pair cost(-port.gigabits, numa_distance(own_node, port.numa_node, sysfs));
    if (!best.empty() && cost > least) continue;
    if (std::exchange(least, cost) != cost) best.clear();
    best.push_back(port.name);
  }
  if (best.empty()) {
    throw std::runtime_error(down.empty() ? "the host has no RDMA device"
                                          : "every RDMA port of the host is down: " + down);
  }
  return best[static_cast<std::size_t>(rank_in_host) % best.size()];
}

/// How many bytes this process may pin, or SIZE_MAX.
inline std::size_t pinnable_bytes() {
  constexpr int may_lock_any = 14;  // CAP_IPC_LOCK, which counts only outside a user namespace.
  const std::string status = read_system_file("/proc/self/status");
  const std::size_t at = status.find("CapEff:");
  if (at != std::string::npos &&
      (std::strtoull(&status[at + 7], nullptr, 16) >> may_lock_any & 1) &&
      read_system_file("/proc/self/uid_map").find("4294967295") != std::string::npos)
    return SIZE_MAX;
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

}  // namespace coll::detail
