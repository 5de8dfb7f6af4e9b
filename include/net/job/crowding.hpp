#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "../../detail/os/cpu_quota.hpp"
#include "../../detail/os/machine.hpp"
#include "../bootstrap/handshake.hpp"

namespace coll::detail {

/// The cores that the ranks on a machine may use, less the number of those ranks.
template <class = void>
long spare_cores(const member_table& members, const std::string& machine) {
  std::vector<std::string> masks;
  for (const auto& [rank, member] : members) {
    if (member.machine == machine) masks.push_back(member.cores);
  }
  return count_cores(masks) - std::ssize(masks);
}

/// Whether the ranks on a machine outnumber their cores, or those that share one of this rank's
/// quotas outnumber the cores that it allows.
template <class = void>
bool is_crowded(const member_table& members, const std::string& machine,
                const std::vector<cpu_quota>& quotas) {
  for (const cpu_quota& quota : quotas) {
    long sharers = 0;
    for (const auto& [rank, member] : members) {
      const auto& groups = member.quotas;
      if (member.machine == machine && std::count(groups.begin(), groups.end(), quota.group) != 0)
        ++sharers;
    }
    if (sharers > quota.cores) return true;
  }
  return spare_cores(members, machine) < 0;
}

}  // namespace coll::detail
