#pragma once

#include <cstdint>

#include "../../coll/policy.hpp"

// Where a group's ranks are, and the shape of a call among some of them.
namespace coll::detail {

/// How a group of ranks divides into hosts. Within a host the same type describes how it divides
/// into domains (NUMA nodes or shared caches), which then take the place of the hosts.
///
/// Hosts are numbered in the order of their lowest ranks. There are as many lanes as the smallest
/// host has ranks, and lane i is run by rank i of each host. It also carries the blocks of the
/// ranks i + lanes, i + 2 lanes and so on, which only larger hosts have. A `host_map` owns the
/// tables.
struct topology {
  int ranks;
  int hosts;
  int smallest_host;  ///< In ranks, as is the next.
  int largest_host;
  bool interleaved;      ///< Some host's ranks are not consecutive.
  bool is_communicator;  ///< Otherwise it describes the domains of a host.
  std::uint64_t digest;  ///< Of the hosts and all their domains.

  // In the group's numbers.
  const int* order;     ///< The ranks host by host, and then again lane by lane.
  const int* position;  ///< For each rank, where it is in the order by host.
  const int* host_of;
  const int* starts;       ///< Where each host starts in that order, and where the last one ends.
  const int* lane_starts;  ///< The same for the order by lane, with empty lanes up to the largest.
  const int* lane_cuts;    ///< The same for each host within each lane.
  const int* lane_counts;  ///< For 0 to `largest_host` ranks of a host, how many lanes they run.

  // In the communicator's numbers.
  const int* members;       ///< The ranks host by host.
  const int* lane_runners;  ///< Those that run each lane, lane by lane. The first are the leaders.

  const topology* const* domains;   ///< For each host; null if it does not divide.
  const topology* largest_domains;  ///< Those of the largest host.
};

/// The same call among other ranks, which are on one host or else each on its own.
COLL_HOST_DEVICE constexpr call_shape regrouped(call_shape shape, int ranks, int hosts,
                                                const topology* domains = nullptr) {
  shape.ranks = ranks;
  shape.hosts = hosts;
  shape.smallest_host = shape.largest_host = ranks / hosts;
  shape.root = 0;
  shape.tuned = -1;
  shape.layout = shape.on_device ? nullptr : domains;
  return shape;
}

/// The same call among the ranks that `layout` describes.
COLL_HOST_DEVICE constexpr call_shape laid_out(call_shape shape, const topology& layout) {
  shape.ranks = layout.ranks;
  shape.hosts = layout.hosts;
  shape.smallest_host = layout.smallest_host;
  shape.largest_host = layout.largest_host;
  shape.hosts_are_domains = !layout.is_communicator;
  shape.layout = layout.hosts > 1 ? &layout : shape.on_device ? nullptr : layout.largest_domains;
  return shape;
}

/// Whether there are several hosts, and some have several ranks.
COLL_HOST_DEVICE constexpr bool has_levels(const call_shape& shape) {
  return shape.hosts > 1 && shape.hosts < shape.ranks;
}

COLL_HOST_DEVICE constexpr bool has_domains(const call_shape& shape) {
  return shape.hosts == 1 && shape.layout != nullptr;
}

COLL_HOST_DEVICE constexpr bool crosses_network(const call_shape& shape) {
  return shape.hosts > 1 && !shape.hosts_are_domains;
}

/// The shape that `p.host()` has on the largest host. Costs go by that on every rank.
constexpr call_shape host_shape(const call_shape& shape) {
  if (shape.hosts == 1) return regrouped(shape, shape.ranks, 1, shape.layout);
  return regrouped(shape, shape.largest_host, 1,
                   shape.layout != nullptr ? shape.layout->largest_domains : nullptr);
}

/// The shape of `p.leaders()` and of `p.lane()`.
constexpr call_shape lane_shape(const call_shape& shape) {
  return regrouped(shape, shape.hosts, shape.hosts);
}

/// The shape of `p.domains()`.
COLL_HOST_DEVICE constexpr call_shape domain_shape(const call_shape& shape) {
  return has_domains(shape) ? laid_out(shape, *shape.layout) : shape;
}

/// The most blocks that one lane carries.
constexpr int longest_lane(const call_shape& shape) {
  return has_levels(shape) && shape.layout != nullptr ? shape.layout->lane_starts[1] : shape.hosts;
}

}  // namespace coll::detail
