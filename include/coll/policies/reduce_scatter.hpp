#pragma once

#include <string_view>

#include "../../detail/chooser.hpp"
#include "../../detail/two_levels.hpp"
#include "../policy.hpp"
#include "reduce.hpp"
#include "rounds.hpp"
#include "scatter.hpp"

// The input has a part for each rank, and the output is this rank's block. `butterfly` is in
// rounds.hpp.
namespace coll {

/// Every element is folded from all ranks at once, in rank order: the bits of a serial loop.
/// 1 step; each rank sends n-1 blocks, the least possible.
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

/// Passes each block round the ring, to end at its owner. n-1 steps; each rank sends n-1 blocks.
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

/// Up a binomial tree and down it. At most 2 ceil(log2 n) steps; a rank sends all n blocks to its
/// parent, and to each child those of its subtree.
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

/// To each host's leader, between the leaders, and from each leader to its host. With any algorithm
/// but `tree` across them, a host sends as many blocks as the other hosts have ranks.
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

template <>
struct reduce_scatter_policy<automatic>
    : detail::chooser<reduce_scatter_policy, detail::reduce_scatter_tuning, direct, ring, tree,
                      butterfly> {};

}  // namespace coll
