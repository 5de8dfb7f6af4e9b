#pragma once

/// @file
/// The built-in algorithms of `coll::all_gather` and `coll::all_gather_v`. The input is this rank's
/// block, and the output has a part for each rank. `butterfly` is in rounds.hpp.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "broadcast.hpp"
#include "gather.hpp"
#include "rounds.hpp"

namespace coll {

/// Sends each rank's block straight to every other rank.
///
/// Cost: 1 step; each rank sends its block n-1 times.
template <>
struct all_gather_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.fold(from(p.input()), to(peers{me + 1, n}, peers{0, me}, out.part(me)));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }
};

/// Passes each block round the ring: in each step a rank keeps the block that arrives, and passes
/// it on.
///
/// Cost: n-1 steps; each rank sends n-1 blocks, the least possible.
template <>
struct all_gather_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), next = p.wrap(me + 1), prev = p.wrap(me - 1);
    const region out = p.output();
    p.fold(from(p.input()), to(next, out.part(me)));
    for (int step = 1; step < n - 1; ++step) p.fold(from(prev), to(out.part(me - step), next));
    p.recv(prev, out.part(me + 1));
  }
};

/// Gathers the blocks up a binomial tree to rank 0, and broadcasts them all down the same tree.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends its subtree's blocks to its parent, and all n
/// blocks to each child.
template <>
struct all_gather_policy<tree> {
  static constexpr std::string_view name = "tree";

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
  COLL_POLICY static void run(primitives auto& p) {
    const region all = p.by_host(p.output()), ours = all.part(p.host_of(p.rank()));
    delegate<all_gather_policy<Local>>(p.host(), p.input(), ours);
    if (p.shape().hosts == 1) return;
    delegate<all_gather_v_policy<Across>>(p.leaders(), ours, all);
    delegate<broadcast_policy<Local>>(p.host(), p.output(), p.output());
  }
};

/// Chooses `direct` on few ranks. On more, it chooses `ring` for long blocks, and `butterfly` or
/// `hierarchical` for short ones. A tuning table can change the choice.
template <>
struct all_gather_policy<automatic>
    : detail::chooser<all_gather_policy, detail::choose_all_gather, direct, ring, butterfly,
                      hierarchical<tree, butterfly>> {};

}  // namespace coll
