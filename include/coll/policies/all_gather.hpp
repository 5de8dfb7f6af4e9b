#pragma once

#include <string_view>

#include "../../detail/chooser.hpp"
#include "../../detail/two_levels.hpp"
#include "../policy.hpp"
#include "broadcast.hpp"
#include "gather.hpp"
#include "rounds.hpp"

// The input is this rank's block, and the output has a part for each rank. `butterfly` is in
// rounds.hpp.
namespace coll {

/// 1 step; each rank sends its block n-1 times.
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

/// Passes each block round the ring. n-1 steps; each rank sends n-1 blocks, the least possible.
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

/// Up a binomial tree and down it. At most 2 ceil(log2 n) steps; a rank sends all n blocks to each
/// child.
template <>
struct all_gather_policy<tree> {
  static constexpr std::string_view name = "tree";

  COLL_POLICY static void run(primitives auto& p) {
    delegate<gather_policy<tree>>(p, p.input(), p.output());
    delegate<broadcast_policy<tree>>(p, p.output(), p.output());
  }
};

/// Within each host, between the hosts' leaders, and from each leader through its host. With any
/// algorithm but `tree` across them, a block enters each other host once.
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

template <>
struct all_gather_policy<automatic>
    : detail::chooser<all_gather_policy, detail::all_gather_tuning, direct, ring, butterfly,
                      hierarchical<tree, butterfly>> {};

}  // namespace coll
