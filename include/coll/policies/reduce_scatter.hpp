#pragma once

/// @file
/// The built-in algorithms of `coll::reduce_scatter` and `coll::reduce_scatter_v`. The input has a
/// part for each rank, and the output is this rank's block. `butterfly` is in rounds.hpp.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "reduce.hpp"
#include "rounds.hpp"
#include "scatter.hpp"

namespace coll {

/// Sends block r straight to rank r, which reduces it from all ranks at once, in rank order. That
/// gives the bits of a serial loop.
///
/// Cost: 1 step; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape&) {
    return {.sends_single_parts = true, .folds_once = true};
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input();
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
    p.fold(from(peers{0, me}, in.part(me), peers{me + 1, n}), to(p.output()));
  }
};

/// Passes each block round the ring, so that it ends at its owner, and each rank adds its input. It
/// needs a commutative operator.
///
/// Cost: n-1 steps; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), next = p.wrap(me + 1), prev = p.wrap(me - 1);
    const region in = p.input();
    p.send(next, in.part(me - 1));
    for (int step = 2; step < n; ++step) p.fold(from(prev, in.part(me - step)), to(next));
    p.fold(from(prev, in.part(me)), to(p.output()));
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

  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch();
    delegate<reduce_policy<tree>>(p, p.input(), sums);
    delegate<scatter_policy<tree>>(p, sums, p.output());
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
  COLL_POLICY static void run(primitives auto& p) {
    const region sums = p.scratch(), all = p.by_host(sums), ours = all.part(p.host_of(p.rank()));
    delegate<reduce_policy<Local>>(p.host(), p.input(), sums);
    delegate<reduce_scatter_v_policy<Across>>(p.leaders(), all, ours);
    delegate<scatter_policy<direct>>(p.host(), ours, p.output());
  }
};

/// Chooses `direct` on few ranks. On more, it mostly chooses `butterfly` for short blocks and
/// `ring` for long ones, or `tree` and `direct` if the operator needs the rank order. A tuning
/// table can change the choice.
template <>
struct reduce_scatter_policy<automatic>
    : detail::chooser<reduce_scatter_policy, detail::choose_reduce_scatter, direct, ring, tree,
                      butterfly> {};

}  // namespace coll
