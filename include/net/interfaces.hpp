#pragma once

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <memory>
#include <string>
#include <system_error>
#include <tuple>
#include <vector>

#include "../coll/error.hpp"
#include "../detail/interface_filter.hpp"
#include "../detail/text.hpp"
#include "address.hpp"

namespace coll::detail {

struct interface_address {
  std::string name;
  address where;
};

/// Those that are up, with the likeliest to reach another host first. Link-local IPv6 addresses
/// are left out: they mean nothing without the reader's own interface.
inline std::vector<interface_address> list_interfaces() {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<interface_address> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_UP) == 0) continue;
    const int family = each->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const address where({reinterpret_cast<const char*>(each->ifa_addr),
                         family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)});
    if (!where.is_link_local()) found.push_back({each->ifa_name, where});
  }
  const interface_filter host_only = interface_filter::parse("docker,virbr,br-,cni,podman,lxc");
  std::ranges::sort(found, {}, [&](const interface_address& each) {
    return std::tuple(each.where.is_loopback(), host_only.admits(each.name),
                      each.where.family() == AF_INET6, each.name, each.where.bytes());
  });
  return found;
}

inline unsigned family_bit(const address& where) { return where.family() == AF_INET ? 1U : 2U; }

/// A bit for each family in which this host has an address beyond loopback.
inline unsigned own_families() {
  unsigned families = 0;
  try {
    for (const interface_address& each : list_interfaces()) {
      if (!each.where.is_loopback()) families |= family_bit(each.where);
    }
  } catch (const std::system_error&) {
    return ~0U;  // A sandbox may forbid asking.
  }
  return families;
}

/// `proved`, or if some rank lacks its family, another address of the same interface.
inline address in_common_family(const address& proved, unsigned families) {
  if ((families & family_bit(proved)) != 0) return proved;
  const std::vector<interface_address> all = list_interfaces();
  const auto own =
      std::ranges::find(all, proved.bytes(), [](const auto& each) { return each.where.bytes(); });
  for (const interface_address& each : all) {
    if (own != all.end() && each.name == own->name && (families & family_bit(each.where)) != 0)
      return each.where;
  }
  return proved;
}

/// Throws if there are none.
inline std::vector<interface_address> admitted_interfaces(const interface_filter& filter,
                                                          int rank) {
  std::vector<interface_address> found = list_interfaces();
  std::string all;
  for (const interface_address& each : found) {
    all += concat(all.empty() ? "" : ", ", each.name, " (", each.where.host_text(), ")");
  }
  std::erase_if(found, [&](const interface_address& each) { return !filter.admits(each.name); });
  if (!found.empty()) return found;
  throw error(errc::bootstrap, {rank},
              concat("coll: on rank ", rank, ", no network interface that is up ",
                     filter.source.empty() ? "has an address" : concat("matches ", filter.source),
                     all.empty() ? "" : concat("; it has ", all)));
}

}  // namespace coll::detail
