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
#include "../../detail/schedule/two_trees.hpp"
#include "../policy.hpp"
#include "rounds.hpp"
#include "scatter.hpp"

namespace coll {

/// Sends the buffer from the root straight to every other rank.
///
/// Cost: 1 step; the root sends the buffer n-1 times, but writes it once for all of its own host.
template <>
struct broadcast_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr cost cost_for(const call_shape& shape) {
    cost total = detail::pairwise(shape, 1, shape.bytes, true);
    if (!shape.on_device) total.within.bytes = detail::smaller(total.within.bytes, shape.bytes);
    if (shape.hosts_are_domains) total.across.bytes = shape.bytes;
    total.pipelined = true;
    return total;
  }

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
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, log, log * bytes);
  }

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
  static constexpr plan plan_for(const call_shape& shape) {
    return {.pipeline_depth = shape.ranks - 1};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pipeline(shape, detail::sizes_of(shape).n - 1, 1, detail::partners::next);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), next = p.neighbour(1), prev = p.neighbour(-1);
    if (me == p.root()) return p.send(next, p.output());
    if (next == p.root()) return p.recv(prev, p.output());
    p.fold(from(prev), to(p.output(), next));
  }
};

/// Sends each half of the buffer down a binary tree of its own. A rank has children in only one of
/// the trees, and serves that one first. The slices of a long buffer follow one another.
///
/// Cost: ceil(log2 n) steps; a rank sends the buffer once.
template <>
struct broadcast_policy<two_trees> : detail::needs_overlap {
  static constexpr std::string_view name = "two_trees";
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::tree_of_two::plan_for(shape);
  }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::tree_of_two::cost_for(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int first = detail::tree_of_two(p, 1).forwards() ? 1 : 0;
    for (int turn = 0; turn < 2; ++turn) {
      const detail::tree_of_two node(p, turn ^ first);
      const region half = node.half_of(p.output());
      if (p.rank() == p.root()) {
        p.fold(from(half), to(node.right()));
      } else {
        p.fold(from(node.parent()), to(half, node.left(), node.right()));
      }
    }
  }
};

/// Scatters the parts of the buffer down a binomial tree, and collects them on every rank with a
/// `butterfly` all-gather.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends less than twice the buffer.
template <>
struct broadcast_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, 2 * (bytes - bytes / n));
  }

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
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<broadcast_policy<Local>> &&
             detail::states_cost<broadcast_policy<Across>>
  {
    return detail::cost_of<broadcast_policy<Across>>(detail::lane_shape(shape)) +
           detail::cost_within<broadcast_policy<Local>>(shape, shape.bytes);
  }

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

/// Gives each lane an equal share of the buffer. The root's host broadcasts the shares with
/// `Local`, each lane broadcasts its own with `Across`, and the other hosts all-gather them with
/// `Local`.
///
/// Cost: the steps of the three phases together. The buffer enters each host once.
template <class Local, class Across>
  requires detail::defined<broadcast_policy<Local>> &&
           detail::defined<all_gather_v_policy<Local>> && detail::defined<broadcast_policy<Across>>
struct broadcast_policy<multilane<Local, Across>>
    : detail::two_levels<broadcast_policy<Local>, broadcast_policy<Across>, true> {
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::plan_for_shares<all_gather_v_policy<Local>, broadcast_policy<Across>>(shape);
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<broadcast_policy<Local>> &&
             detail::states_cost<broadcast_policy<Across>>
  {
    // No host has both local phases, but a slice passes through both.
    cost local = detail::cost_within<broadcast_policy<Local>>(shape, shape.bytes);
    local.within.steps *= 2;
    return local + detail::cost_of_shares<broadcast_policy<Across>>(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region shares = p.lane_shares(p.output()), share = shares.part(p.rank_in_host(p.rank()));
    const int source = p.host_of(p.root());
    const bool is_source = p.host_of(p.rank()) == source;
    for (int lane = 0; is_source && lane < p.shape().smallest_host; ++lane) {
      const region each = shares.part(lane);
      delegate<broadcast_policy<Local>>(p.host(), each, each, p.rank_in_host(p.root()));
    }
    delegate<broadcast_policy<Across>>(p.lane(), share, share, source);
    if (!is_source) delegate<all_gather_v_policy<Local>>(p.host(), share, shares);
  }
};

/// Broadcasts with `direct` among the leaders of a host's domains, and then likewise within each.
///
/// Cost: 1 step for each level, and 1 more if the root is not a leader. The buffer enters each
/// domain once.
template <>
struct broadcast_policy<numa>
    : detail::by_domain<broadcast_policy<direct>, broadcast_policy<hierarchical<numa, direct>>> {};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct broadcast_policy<automatic>
    : detail::chooser_among<detail::broadcast_call, direct, tree, ring, two_trees, numa,
                            hierarchical<tree, tree>, hierarchical<numa, tree>,
                            multilane<direct, ring>, multilane<direct, two_trees>> {};

}  // namespace coll
