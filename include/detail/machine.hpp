#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "parsing.hpp"
#include "text.hpp"

// What a rank can find out about the machine that it runs on.
namespace coll::detail {

/// The start of a small file; empty if it cannot be read.
inline std::string read_small_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  std::array<char, 4096> text{};
  return {text.data(), file ? std::fread(text.data(), 1, text.size(), file.get()) : 0};
}

inline std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// The same for all processes under one kernel, containers included: they compete for its cores.
inline std::string machine_id() {
  const std::string boot(trim(read_small_file("/proc/sys/kernel/random/boot_id")));
  return boot.empty() ? host_name() : boot;
}

/// Of one level-3 cache, or 0 if unknown. On AMD's processors sysconf adds up those of a socket.
inline std::size_t cache_bytes() {
  const std::string size = read_small_file("/sys/devices/system/cpu/cpu0/cache/index3/size");
  return parse_size(size).value_or(0);
}

/// A bit for each core that this thread may run on.
inline std::string affinity_mask() {
  std::array<cpu_set_t, 8> sets{};
  if (::sched_getaffinity(0, sizeof sets, sets.data()) != 0) return "\1";
  std::string mask(reinterpret_cast<const char*>(sets.data()), sizeof sets);
  return mask.erase(mask.find_last_not_of('\0') + 1);
}

inline int count_cores(const std::vector<std::string>& masks) {
  std::vector<unsigned> joined;
  for (const std::string& mask : masks) {
    joined.resize(std::max(joined.size(), mask.size()));
    for (std::size_t i = 0; i < mask.size(); ++i) joined[i] |= static_cast<unsigned char>(mask[i]);
  }
  int cores = 0;
  for (const unsigned byte : joined) cores += std::popcount(byte);
  return cores;
}

/// How many cores' worth of time the tightest enclosing cgroup allows, of version 1 or 2.
inline double core_quota(std::string_view memberships = read_small_file("/proc/self/cgroup"),
                         const std::string& mount = "/sys/fs/cgroup") {
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&least](std::string_view quota, std::string_view period) {
    const long allowed = parse_integer<long>(trim(quota)).value_or(0);
    const long per = parse_integer<long>(trim(period)).value_or(0);
    if (allowed <= 0 || per <= 0) return;
    least = std::min(least, static_cast<double>(allowed) / static_cast<double>(per));
  };
  while (!memberships.empty()) {
    const std::string_view line = memberships.substr(0, memberships.find('\n'));
    memberships.remove_prefix(std::min(line.size() + 1, memberships.size()));
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":cpu:") == line.npos && line.find(":cpu,") == line.npos) continue;
    std::string group = concat(line.substr(line.find(':', line.find(':') + 1) + 1), "/");
    for (std::size_t end = group.rfind('/'); end != group.npos; end = group.rfind('/')) {
      group.resize(end);
      if (unified) {
        const std::string both = read_small_file(concat(mount, group, "/cpu.max"));
        consider(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
      } else {
        consider(read_small_file(concat(mount, "/cpu", group, "/cpu.cfs_quota_us")),
                 read_small_file(concat(mount, "/cpu", group, "/cpu.cfs_period_us")));
      }
    }
  }
  return least;
}

}  // namespace coll::detail
