#pragma once

#include <string>
#include <system_error>
#include <utility>

#include "../../coll/error.hpp"
#include "../../detail/base/int_map.hpp"
#include "../../detail/base/rank_groups.hpp"
#include "../../detail/config/interface_filter.hpp"
#include "../../detail/os/socket_address.hpp"

// Choosing among this host's network interfaces.
namespace coll::detail {

struct interface_address {
  std::string name;
  address where;
};
using interface_list = stable_list<interface_address>;

/// The addresses of the interfaces that are up, with the likeliest to reach another host first.
/// Link-local IPv6 addresses are left out: they mean nothing without the reader's own interface.
template <class = void>
interface_list list_interfaces() {
  const interface_filter host_only = interface_filter::parse("docker,virbr,br-,cni,podman,lxc");
  interface_list found;
  rank_groups by_preference;
  for_each_interface([&](const std::string& name, const address& where) {
    if (where.is_link_local()) return;
    const std::string order = concat(where.is_loopback(), host_only.admits(name), where.is_ipv6(),
                                     name, " ", where.bytes());
    by_preference[order].push_back(static_cast<int>(found.size()));
    found.append() = {name, where};
  });
  interface_list sorted;
  for (const auto& [order, indices] : by_preference) sorted.append() = found.at(indices.front());
  return sorted;
}

inline unsigned family_bit(const address& where) { return where.is_ipv6() ? 2U : 1U; }

/// A bit for each family, IPv4 or IPv6, in which this host has an address beyond loopback.
template <class = void>
unsigned own_families() {
  unsigned families = 0;
  try {
    for (const auto& [index, each] : list_interfaces()) {
      if (!each.where.is_loopback()) families |= family_bit(each.where);
    }
  } catch (const std::system_error&) {
    return ~0U;  // A sandbox may forbid asking.
  }
  return families;
}

/// `proved`, or if some rank lacks its family, another address of the same interface.
template <class = void>
address in_common_family(const address& proved, unsigned families) {
  if ((families & family_bit(proved)) != 0) return proved;
  const interface_list all = list_interfaces();
  std::string own;
  for (const auto& [index, each] : all) {
    if (own.empty() && each.where == proved) own = each.name;
  }
  for (const auto& [index, each] : all) {
    if (each.name == own && (families & family_bit(each.where)) != 0) return each.where;
  }
  return proved;
}

/// The interfaces that pass a filter. Throws if there are none.
template <class = void>
interface_list admitted_interfaces(const interface_filter& filter, int rank) {
  interface_list found = list_interfaces();
  std::string all;
  for (const auto& [index, each] : found)
    all += concat(all.empty() ? "; it has " : ", ", each.name, " (", each.where.host_text(), ")");
  found.erase_if([&](const interface_address& each) { return !filter.admits(each.name); });
  if (!found.empty()) return found;
  throw error(errc::bootstrap, {rank},
              concat("coll: on rank ", rank, ", no network interface that is up ",
                     filter.source.empty() ? "has an address" : "matches ", filter.source, all));
}

}  // namespace coll::detail
