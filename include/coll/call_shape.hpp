#pragma once

/// @file
/// What a policy is told of its call, and what it may promise and estimate in return.

#include <cstddef>

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

namespace detail {
struct topology;
struct cost_model;
}  // namespace detail

/// What a policy may know of its call, from `p.shape()`. It is the same on every rank.
struct call_shape {
  /// The number of ranks.
  int ranks = 1;
  /// The number of hosts, which are groups of ranks that share memory.
  int hosts = 1;
  /// The size of the whole call, not of the slice: the buffer, or where each rank has a block, the
  /// longest block. It is 0 where only a block's sender and receiver know its length.
  std::size_t bytes = 0;
  /// Whether the operator must be applied in rank order.
  bool ordered = false;
  /// Whether each fold reduces narrow floats in `float`, and rounds its result.
  bool widens = false;
  /// Whether the call runs in a CUDA kernel.
  bool on_device = false;
  /// The root, or 0 if the collective has none.
  int root = 0;
  /// For `coll::automatic` alone: the choice for this call if it has been made, or -1.
  int tuned = -1;
  /// The number of ranks on the smallest host, which is also the number of lanes.
  int smallest_host = ranks / hosts;
  /// The number of ranks on the largest host.
  int largest_host = (ranks + hosts - 1) / hosts;
  /// Whether the group comes from `p.domains()`, so that its hosts are parts of one real host.
  bool hosts_are_domains = false;
  /// For `coll::automatic` alone: whether this is one phase of another policy. It then keeps to
  /// algorithms that take any regions and at most two of the scratch regions.
  bool is_phase = false;
  /// For the library alone: the ranks of each host, or on one host those of each domain.
  const detail::topology* layout = nullptr;
  /// For `coll::automatic` alone: the site's cost model, if it has one.
  const detail::cost_model* model = nullptr;
  /// For `coll::automatic` alone: whether the hosts are ranks of one machine that were told not to
  /// share memory.
  bool is_loopback = false;
};

/// Promises that let the library run a policy better. A policy makes them with an optional
/// `static constexpr plan plan_for(const call_shape&)`, and `coll::verify` checks them.
struct plan {
  /// No message holds more than one part and no scratch is used, so a slice can be `ranks` times as
  /// large.
  bool sends_single_parts = false;
  /// Every fold of several sources takes all ranks' inputs, so `coll::avg` can divide before it
  /// rounds.
  bool folds_once = false;
  /// No message holds more than this many of the slice's parts, so a slice can be longer than a
  /// message. 0 promises nothing.
  int most_parts = 0;
  /// How many parts a slice has, in a call without blocks; at most, and by default, one for each
  /// rank. `region::part(i)` is then rank i's even share of them, which may be none.
  int parts = 0;
  /// How many hops a slice passes one after another. From 1 on, a rank works on several slices of
  /// a call across hosts at once. From 2 on, they are also made short enough to fill the pipeline.
  int pipeline_depth = 0;
};

/// What an algorithm costs, so that `coll::automatic_with` can compare it with others. A policy
/// states it with an optional `static coll::cost cost_for(const call_shape&)`, which must give the
/// same on every rank. docs/tuning.md says how it becomes a time.
struct cost {
  /// The work at one level of the machine.
  struct level {
    /// The longest chain of messages in one slice.
    std::size_t steps = 0;
    /// How many messages the busiest rank sends, or receives, in one slice.
    std::size_t messages = 0;
    /// How many peers it sends to, or receives from.
    std::size_t links = 0;
    /// How many bytes it sends, or receives, in the whole call.
    std::size_t bytes = 0;
    /// How many bytes the busiest host sends to other hosts in the whole call; or within a host,
    /// the busiest domain to other domains.
    std::size_t shared_bytes = 0;

    /// Returns the work of one phase and then another.
    constexpr level operator+(const level& next) const {
      return {steps + next.steps, messages + next.messages, links < next.links ? next.links : links,
              bytes + next.bytes, shared_bytes + next.shared_bytes};
    }
  };

  /// The messages between hosts.
  level across{};
  /// The messages within a host.
  level within{};
  /// Those of them that are known to stay within one domain, which `within` then leaves out.
  level within_domain{};
  /// Whether each step passes a whole slice on, and slices follow one another without waiting.
  bool pipelined = false;

  /// Returns the cost of one phase and then another.
  constexpr cost operator+(const cost& next) const {
    return {across + next.across, within + next.within, within_domain + next.within_domain,
            pipelined && next.pipelined};
  }
};

}  // namespace coll
