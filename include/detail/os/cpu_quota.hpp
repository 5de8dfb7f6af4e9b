#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../base/parsing.hpp"
#include "../base/text.hpp"
#include "file.hpp"

// The limits that cgroups, of version 1 or 2, put on this process's processor time.
namespace coll::detail {

struct cpu_quota {
  std::uint64_t group = 0;  ///< The same for all processes of a machine that share the quota.
  long cores = 0;           ///< How many whole cores' worth of time it allows.
};

/// Removes the text up to the first `separator`, and returns it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(taken.size() + (taken.size() < text.size() ? 1 : 0));
  return taken;
}

inline bool lists_cpu(std::string_view controllers) {
  return concat(",", controllers, ",").find(",cpu,") != std::string::npos;
}

/// Adds the quotas of a group, and of those above it as far as the mount point.
inline void read_quotas(std::string_view mount, std::string_view group, bool unified,
                        std::vector<cpu_quota>& found) {
  for (;; group = group.substr(0, group.rfind('/'))) {
    const std::string folder = concat(mount, group);
    const std::string both = unified ? read_system_file(folder + "/cpu.max")
                                     : concat(trim(read_system_file(folder + "/cpu.cfs_quota_us")),
                                              " ", read_system_file(folder + "/cpu.cfs_period_us"));
    std::string_view rest = trim(both);
    const long allowed = parse_integer<long>(take_until(rest, ' ')).value_or(0);
    const long period = parse_integer<long>(rest).value_or(0);
    if (struct stat status{}; allowed > 0 && period > 0 && ::stat(folder.c_str(), &status) == 0)
      found.push_back({status.st_ino, allowed / period});
    if (group.find('/') == group.npos) return;
  }
}

/// From the text of a process's files `cgroup` and `mountinfo`.
inline std::vector<cpu_quota> cpu_quotas(std::string_view memberships, std::string_view mounts) {
  std::string_view groups[2];  // In version 1, and in version 2.
  while (!memberships.empty()) {
    std::string_view line = take_until(memberships, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (controllers.empty() || lists_cpu(controllers)) groups[controllers.empty() ? 1 : 0] = line;
  }
  std::vector<cpu_quota> found;
  while (!mounts.empty()) {
    std::string_view line = take_until(mounts, '\n');
    for (int skipped = 0; skipped < 3; ++skipped) take_until(line, ' ');
    const std::string_view top = take_until(line, ' ');  // A container's mount starts at its group.
    const std::string_view mount = take_until(line, ' ');
    const bool unified = line.find(" - cgroup2 ") != line.npos;
    const bool has_cpu =
        line.find(" - cgroup ") != line.npos && lists_cpu(line.substr(line.rfind(' ') + 1));
    const std::string_view group = groups[unified ? 1 : 0];
    if ((unified || has_cpu) && !group.empty() && group.starts_with(top))
      read_quotas(mount, top == "/" ? group : group.substr(top.size()), unified, found);
  }
  return found;
}

}  // namespace coll::detail
