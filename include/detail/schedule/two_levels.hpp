#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string_view>

#include "../../coll/policy.hpp"
#include "costs.hpp"
#include "thresholds.hpp"
#include "topology.hpp"

// What the policies that go by host, lane or domain have in common.
namespace coll::detail {

/// What every `hierarchical` and `multilane` policy has, from those that it runs at each level.
template <class LocalPolicy, class AcrossPolicy, bool HasLanes = false>
struct two_levels {
 private:
  static constexpr std::string_view pieces[5] = {HasLanes ? "multilane<" : "hierarchical<",
                                                 LocalPolicy::name, ", ", AcrossPolicy::name, ">"};
  static constexpr auto letters = [] {
    std::array<char, pieces[0].size() + pieces[1].size() + pieces[3].size() + 3> joined{};
    std::size_t next = 0;
    for (const std::string_view piece : pieces) {
      for (const char letter : piece) joined[next++] = letter;
    }
    return joined;
  }();

 public:
  static constexpr std::string_view name{letters.data(), letters.size()};
  /// For an operator that needs the order, a host counts only as far as its ranks are consecutive.
  static constexpr bool keeps_rank_order = keeps_order<LocalPolicy> && keeps_order<AcrossPolicy>;
  static constexpr bool may_win(const call_shape& shape) {
    return has_levels(shape) && !shape.is_phase;
  }
};

/// Whether an all-gather or a reduce-scatter sends single parts on every host. Another algorithm
/// may do so on the largest, and not on one of another size.
template <class Policy>
inline constexpr bool always_sends_single_parts = false;
template <template <class> class Policy, class Algo>
inline constexpr bool always_sends_single_parts<Policy<Algo>> =
    std::same_as<Algo, direct> || std::same_as<Algo, ring>;

/// The plan of a `multilane` policy whose lanes have equal shares of one buffer.
template <class LocalPolicy, class AcrossPolicy>
constexpr plan plan_for_shares(const call_shape& shape) {
  const plan lane = plan_of<AcrossPolicy>(lane_shape(shape));
  const int share = slicing::parts_of(cutting::divided, shape.hosts, lane);
  return {.most_parts = always_sends_single_parts<LocalPolicy> ? share : 0,
          .parts = share * shape.smallest_host,
          .pipeline_depth = lane.pipeline_depth};
}

/// The same for one whose lanes carry their ranks' blocks. Its two phases share no link, so one
/// slice can cross the network while another is within the host.
template <class LocalPolicy>
constexpr plan plan_for_blocks(const call_shape& shape) {
  return {.most_parts = always_sends_single_parts<LocalPolicy> ? longest_lane(shape) : 0,
          .pipeline_depth = 1};
}

/// The cost of a phase within the largest host, with a buffer or blocks of that many bytes.
template <class Policy>
constexpr cost cost_within(const call_shape& shape, std::size_t bytes) {
  call_shape local = host_shape(shape);
  local.bytes = bytes;
  return cost_of<Policy>(local);
}

constexpr std::size_t share_bytes(const call_shape& shape) {
  return shape.bytes / static_cast<std::size_t>(shape.smallest_host);
}

/// For an all-gather of `whole` bytes within a host, in which some ranks may have nothing to give.
constexpr std::size_t mean_part(const call_shape& shape, std::size_t whole) {
  return whole / static_cast<std::size_t>(shape.largest_host);
}

constexpr std::size_t lane_bytes(const call_shape& shape) {
  return shape.bytes * static_cast<std::size_t>(longest_lane(shape));
}

/// The cost of a phase in which every lane has an equal share of the buffer.
template <class Policy>
constexpr cost cost_of_shares(const call_shape& shape) {
  cost lane = cost_of<Policy>(lane_shape(shape));
  lane.across.bytes /= static_cast<std::size_t>(shape.smallest_host);
  return lane;
}

/// The cost of a phase in which that many lanes exchange their ranks' blocks. With `each_once`, a
/// host sends no block twice; otherwise the largest host's may be those that it sends every time.
template <class Policy>
constexpr cost cost_of_blocks(const call_shape& shape, int lanes, bool each_once) {
  cost lane = cost_of<Policy>(lane_shape(shape));
  const auto others = static_cast<std::size_t>(larger(shape.hosts - 1, 1));
  const auto widest = static_cast<std::size_t>(shape.largest_host);
  const auto count = static_cast<std::size_t>(lanes);
  const std::size_t blocks =
      each_once ? static_cast<std::size_t>(shape.ranks - shape.smallest_host) : others * widest;
  const std::size_t in_lane =
      each_once ? (lanes == 1 ? blocks : static_cast<std::size_t>(longest_lane(shape) - 1))
                : others * divide_up(widest, count);
  lane.across.shared_bytes = lane.across.bytes / others * blocks;
  lane.across.bytes = lane.across.bytes / others * in_lane;
  return lane;
}

/// The ranks of this host whose blocks are in this rank's lane. The first of them runs it.
COLL_POLICY auto lane_mates(const primitives auto& p) {
  const int lanes = p.shape().smallest_host, lane = p.rank_in_host(p.rank()) % lanes;
  return p.host().subgroup(lane, (p.host_size(p.rank()) - lane + lanes - 1) / lanes, lanes);
}

/// A collective's `numa`. `Short` and `Long` are policies that go by host, here run by domain.
template <class Flat, class Short, class Long = Short>
struct by_domain {
  static constexpr std::string_view name = "numa";
  static constexpr bool keeps_rank_order = true;
  static constexpr bool may_win(const call_shape& shape) {
    return has_domains(shape) && goes_by_level(shape) && !shape.is_phase;
  }

  static constexpr plan plan_for(const call_shape& shape) {
    if (!goes_by_level(shape)) return plan_of<Flat>(shape);
    const call_shape split = domain_shape(shape);
    return is_short(shape) ? plan_of<Short>(split) : plan_of<Long>(split);
  }

  static constexpr cost cost_for(const call_shape& shape) {
    if (!goes_by_level(shape)) return Flat::cost_for(shape);
    const call_shape split = domain_shape(shape);
    const cost found = is_short(shape) ? Short::cost_for(split) : Long::cost_for(split);
    if (!has_domains(shape)) return found;
    if (has_domains(host_shape(split)))
      return {{}, found.across + found.within, found.within_domain, found.pipelined};
    return {{}, found.across, found.within, found.pipelined};
  }

  COLL_POLICY static void run(primitives auto& p) {
    if (!goes_by_level(p.shape())) return Flat::run(p);
    auto split = p.domains();
    is_short(p.shape()) ? Short::run(split) : Long::run(split);
  }
};

}  // namespace coll::detail
