#pragma once

/// @file
/// The built-in algorithms of `coll::reduce_scatter` and `coll::reduce_scatter_v`. The input has a
/// part for each rank, and the output is this rank's block. `direct` and `butterfly` are in
/// rounds.hpp.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <cstddef>
#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "all_reduce.hpp"
#include "reduce.hpp"
#include "rounds.hpp"
#include "scatter.hpp"

namespace coll {

/// Passes each block round the ring, so that it ends at its owner, and each rank adds its input. It
/// needs a commutative operator.
///
/// Cost: n-1 steps; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, n - 1, (n - 1) * bytes, detail::partners::next);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int n = p.size(), next = p.neighbour(1), prev = p.neighbour(-1);
    const region in = p.input();
    p.send(next, in.part(prev));
    for (int step = 2; step < n; ++step) p.fold(from(prev, in.part(p.neighbour(-step))), to(next));
    p.fold(from(prev, in.part(p.rank())), to(p.output()));
  }
};

/// Reduces the whole input up a binomial tree to rank 0, and scatters the blocks down the same
/// tree. It keeps the rank order.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends all n blocks to its parent, and to each child
/// those of the child's subtree.
template <>
struct reduce_scatter_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, (log + 1) * n * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch();
    delegate<reduce_policy<tree>>(p, p.input(), sums);
    delegate<scatter_policy<tree>>(p, sums, p.output());
  }
};

namespace detail {
struct doubling;
}

/// Reduces the whole input on every rank by the recursive doubling of the `butterfly` all-reduce,
/// and keeps this rank's block. `automatic` holds it for short blocks and an operator that needs
/// the rank order, where it takes half the steps of `tree`.
///
/// Cost: at most ceil(log2 n) + 1 steps; a rank sends all n blocks in each.
template <>
struct reduce_scatter_policy<detail::doubling> {
  static constexpr std::string_view name = "doubling";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    const std::size_t steps = n == std::size_t{1} << log ? log : log + 1;
    return detail::stepwise(shape, steps, steps * n * bytes);
  }
  /// Whether `automatic` considers it.
  static constexpr bool may_win(const call_shape& shape) {
    return shape.ordered && detail::is_short(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch();
    delegate<all_reduce_policy<butterfly>>(p, p.input(), sums);
    p.copy(sums.part(p.rank()), p.output());
  }
};

/// Reduces to each host's leader with `Local`, and reduce-scatters among the leaders with `Across`.
/// Each leader then sends its host's ranks their blocks.
///
/// Cost: the steps of both phases, and 1 more. With any `Across` but `tree`, a host sends as many
/// blocks as the other hosts have ranks.
template <class Local, class Across>
  requires detail::defined<reduce_policy<Local>> && detail::defined<reduce_scatter_v_policy<Across>>
struct reduce_scatter_policy<hierarchical<Local, Across>>
    : detail::two_levels<reduce_policy<Local>, reduce_scatter_v_policy<Across>> {
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_policy<Local>> &&
             detail::states_cost<reduce_scatter_v_policy<Across>>
  {
    const std::size_t whole = shape.bytes * static_cast<std::size_t>(shape.ranks);
    return detail::cost_within<reduce_policy<Local>>(shape, whole) +
           detail::cost_of_blocks<reduce_scatter_v_policy<Across>>(shape, 1, true) +
           detail::cost_within<scatter_policy<direct>>(shape, shape.bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch(), all = p.by_host(sums), ours = all.part(p.host_of(p.rank()));
    delegate<reduce_policy<Local>>(p.host(), p.input(), sums);
    delegate<reduce_scatter_v_policy<Across>>(p.leaders(), all, ours);
    delegate<scatter_policy<direct>>(p.host(), ours, p.output());
  }
};

/// Reduce-scatters the lanes within each host with `Local`, and then each lane's blocks among the
/// hosts with `Across`. A rank that is in no lane then gets its block from one that is.
///
/// Cost: the steps of both phases, and 1 more if hosts differ in size. With any `Across` but
/// `tree`, a host sends as many blocks as the other hosts have ranks.
template <class Local, class Across>
  requires detail::defined<reduce_scatter_v_policy<Local>> &&
           detail::defined<reduce_scatter_v_policy<Across>>
struct reduce_scatter_policy<multilane<Local, Across>>
    : detail::two_levels<reduce_scatter_v_policy<Local>, reduce_scatter_v_policy<Across>, true> {
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::plan_for_blocks<reduce_scatter_v_policy<Local>>(shape);
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_scatter_v_policy<Local>> &&
             detail::states_cost<reduce_scatter_v_policy<Across>>
  {
    return detail::cost_within<reduce_scatter_v_policy<Local>>(shape, detail::lane_bytes(shape)) +
           detail::cost_of_blocks<reduce_scatter_v_policy<Across>>(shape, shape.smallest_host,
                                                                   true);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch(), lane = p.lane_blocks(sums),
                 ours = lane.part(p.host_of(p.rank()));
    const region share = p.by_lane(sums).part(p.rank_in_host(p.rank()));
    delegate<reduce_scatter_v_policy<Local>>(p.host(), p.by_lane(p.input()), share);
    delegate<reduce_scatter_v_policy<Across>>(p.lane(), lane, ours);
    delegate<scatter_policy<direct>>(detail::lane_mates(p), ours, p.output());
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct reduce_scatter_policy<automatic>
    : detail::chooser_among<detail::reduce_scatter_call, direct, ring, tree, butterfly,
                            detail::doubling, multilane<direct, direct>, multilane<direct, ring>,
                            multilane<direct, butterfly>> {};

}  // namespace coll
