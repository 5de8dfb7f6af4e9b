#pragma once

/// @file
/// The built-in algorithms of `coll::broadcast`. The output is the data: the root reads it, and the
/// others write it.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/binomial_tree.hpp"
#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "rounds.hpp"
#include "scatter.hpp"

namespace coll {

/// Sends the buffer from the root straight to every other rank.
///
/// Cost: 1 step; the root sends the buffer n-1 times.
template <>
struct broadcast_policy<direct> {
  static constexpr std::string_view name = "direct";

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me != p.root()) return p.recv(p.root(), p.output());
    p.fold(from(p.output()), to(peers{me + 1, p.size()}, peers{0, me}));
  }
};

/// Sends the buffer down a binomial tree: each rank receives it from its parent and passes it to
/// its children, the largest subtree first.
///
/// Cost: at most ceil(log2 n) steps; a rank sends the buffer once to each child.
template <>
struct broadcast_policy<tree> {
  static constexpr std::string_view name = "tree";

  COLL_POLICY static void run(primitives auto& p) {
    const detail::binomial_tree node(p.rank(), p.size(), p.root());
    if (p.rank() != p.root()) p.recv(node.parent(), p.output());
    for (int span = node.span() / 2; span > 0; span /= 2) {
      if (const detail::branch child = node.child(span)) p.send(child.rank, p.output());
    }
  }
};

/// Passes the buffer along the ring from the root. The slices of a long buffer follow one another,
/// so all links work at once.
///
/// Cost: n-1 steps; a rank sends the buffer once.
template <>
struct broadcast_policy<ring> {
  static constexpr std::string_view name = "ring";

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), next = p.wrap(me + 1), prev = p.wrap(me - 1);
    if (me == p.root()) return p.send(next, p.output());
    if (next == p.root()) return p.recv(prev, p.output());
    p.fold(from(prev), to(p.output(), next));
  }
};

/// Scatters the parts of the buffer down a binomial tree, and collects them on every rank with a
/// `butterfly` all-gather.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends less than twice the buffer.
template <>
struct broadcast_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";

  COLL_POLICY static void run(primitives auto& p) {
    const region all = p.rank() == p.root() ? p.scratch() : p.output(), own = all.part(p.rank());
    delegate<scatter_policy<tree>>(p, p.output(), own, p.root());
    delegate<all_gather_policy<butterfly>>(p, own, all);
  }
};

/// Broadcasts among the hosts' leaders with `Across`, and within each host with `Local`. If the
/// root is not a leader, its own host goes first.
///
/// Cost: the steps of both phases, or of `Local` twice if the root is not a leader. The buffer
/// enters each host once.
template <class Local, class Across>
  requires detail::defined<broadcast_policy<Local>> && detail::defined<broadcast_policy<Across>>
struct broadcast_policy<hierarchical<Local, Across>>
    : detail::two_levels<broadcast_policy<Local>, broadcast_policy<Across>> {
  COLL_POLICY static void run(primitives auto& p) {
    const region data = p.output();
    const int source = p.host_of(p.root());
    const bool is_source = p.host_of(p.rank()) == source;
    const int local_root = is_source ? p.rank_in_host(p.root()) : 0;
    // A root that is a leader serves the other hosts first: they have further to go.
    const bool local_first = local_root != 0;
    if (local_first) delegate<broadcast_policy<Local>>(p.host(), data, data, local_root);
    delegate<broadcast_policy<Across>>(p.leaders(), data, data, source);
    if (!local_first) delegate<broadcast_policy<Local>>(p.host(), data, data);
  }
};

/// Chooses `direct` on two ranks, and for short buffers on few. Otherwise it chooses `hierarchical`
/// on several hosts with more ranks than hosts, `ring` for very long buffers, and `tree` for the
/// rest. A tuning table can change the choice.
template <>
struct broadcast_policy<automatic> : detail::chooser<broadcast_policy, detail::choose_broadcast,
                                                     direct, tree, ring, hierarchical<tree, tree>> {
};

}  // namespace coll
