#pragma once

/// @file
/// The built-in algorithms of `coll::all_gather` and `coll::all_gather_v`. The input is this rank's
/// block, and the output has a part for each rank. `direct` and `butterfly` are in rounds.hpp.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <concepts>
#include <cstddef>
#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "broadcast.hpp"
#include "gather.hpp"
#include "rounds.hpp"

namespace coll {

/// Passes each block round the ring: in each step a rank keeps the block that arrives, and passes
/// it on.
///
/// Cost: n-1 steps; each rank sends n-1 blocks, the least possible.
template <>
struct all_gather_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, n - 1, (n - 1) * bytes, detail::partners::next);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int n = p.size(), next = p.neighbour(1), prev = p.neighbour(-1);
    const region out = p.output();
    p.fold(from(p.input()), to(next, out.part(p.rank())));
    for (int step = 1; step < n - 1; ++step)
      p.fold(from(prev), to(out.part(p.neighbour(-step)), next));
    p.recv(prev, out.part(next));
  }
};

/// Gathers the blocks up a binomial tree to rank 0, and broadcasts them all down the same tree.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends its subtree's blocks to its parent, and all n
/// blocks to each child.
template <>
struct all_gather_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, (log + 1) * n * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    delegate<gather_policy<tree>>(p, p.input(), p.output());
    delegate<broadcast_policy<tree>>(p, p.output(), p.output());
  }
};

/// All-gathers within each host with `Local` and among the hosts' leaders with `Across`, and
/// broadcasts within each host with `Local`.
///
/// Cost: the steps of the three phases together. With any `Across` but `tree`, a block enters each
/// other host once.
template <class Local, class Across>
  requires detail::defined<all_gather_policy<Local>> && detail::defined<broadcast_policy<Local>> &&
           detail::defined<all_gather_v_policy<Across>>
struct all_gather_policy<hierarchical<Local, Across>>
    : detail::two_levels<all_gather_policy<Local>, all_gather_v_policy<Across>> {
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<all_gather_policy<Local>> &&
             detail::states_cost<broadcast_policy<Local>> &&
             detail::states_cost<all_gather_v_policy<Across>>
  {
    const std::size_t whole = shape.bytes * static_cast<std::size_t>(shape.ranks);
    return detail::cost_within<all_gather_policy<Local>>(shape, shape.bytes) +
           detail::cost_of_blocks<all_gather_v_policy<Across>>(shape, 1,
                                                               std::same_as<Across, ring>) +
           detail::cost_within<broadcast_policy<Local>>(shape, whole);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region all = p.by_host(p.output()), ours = all.part(p.host_of(p.rank()));
    delegate<all_gather_policy<Local>>(p.host(), p.input(), ours);
    if (p.shape().hosts == 1) return;
    delegate<all_gather_v_policy<Across>>(p.leaders(), ours, all);
    delegate<broadcast_policy<Local>>(p.host(), p.output(), p.output());
  }
};

/// All-gathers each lane's blocks among the hosts with `Across`, and then the lanes within each
/// host with `Local`. A rank that is in no lane first gives its block to one that is.
///
/// Cost: the steps of both phases, and 1 more if hosts differ in size. With any `Across` but
/// `tree`, a block enters each other host once.
template <class Local, class Across>
  requires detail::defined<all_gather_v_policy<Local>> &&
           detail::defined<all_gather_v_policy<Across>>
struct all_gather_policy<multilane<Local, Across>>
    : detail::two_levels<all_gather_v_policy<Local>, all_gather_v_policy<Across>, true> {
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::plan_for_blocks<all_gather_v_policy<Local>>(shape);
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<all_gather_v_policy<Local>> &&
             detail::states_cost<all_gather_v_policy<Across>>
  {
    return detail::cost_of_blocks<all_gather_v_policy<Across>>(shape, shape.smallest_host,
                                                               std::same_as<Across, ring>) +
           detail::cost_within<all_gather_v_policy<Local>>(
               shape, detail::mean_part(shape, shape.bytes * detail::sizes_of(shape).n));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region lanes = p.by_lane(p.output()), lane = p.lane_blocks(p.output());
    const region ours = lane.part(p.host_of(p.rank()));
    delegate<gather_policy<direct>>(detail::lane_mates(p), p.input(), ours);
    delegate<all_gather_v_policy<Across>>(p.lane(), ours, lane);
    delegate<all_gather_v_policy<Local>>(p.host(), lanes.part(p.rank_in_host(p.rank())), lanes);
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct all_gather_policy<automatic>
    : detail::chooser_among<detail::all_gather_call, direct, ring, butterfly,
                            hierarchical<tree, butterfly>, multilane<direct, ring>,
                            multilane<direct, butterfly>> {};

}  // namespace coll
