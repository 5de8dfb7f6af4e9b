#pragma once

/// @file
/// The built-in algorithms of `coll::reduce`. Only the root has an output.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <cstddef>
#include <string_view>

#include "../../detail/schedule/binomial_tree.hpp"
#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../../detail/schedule/two_trees.hpp"
#include "../policy.hpp"
#include "gather.hpp"
#include "rounds.hpp"

namespace coll {

/// Reduces every element from all ranks at once, in rank order, which gives the bits of a serial
/// loop.
///
/// A small buffer, or any on two ranks, goes in one shot: every rank sends it to the root. A larger
/// one goes in two: rank r receives part r from all ranks, reduces it, and sends the result to the
/// root.
///
/// Cost: 1 step for one shot and 2 for two; each rank sends the buffer once.
template <>
struct reduce_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape& shape) {
    return {.sends_single_parts = !is_one_shot(shape), .folds_once = true};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    if (is_one_shot(shape)) return detail::pairwise(shape, 1, shape.bytes, true);
    call_shape in_parts = shape;
    in_parts.bytes /= static_cast<std::size_t>(shape.ranks);
    return reduce_scatter_policy<direct>::cost_for(in_parts) +
           gather_policy<direct>::cost_for(in_parts);
  }
  /// Whether `automatic` considers it: not where many ranks of a host each get a short message,
  /// nor on loopback, where more than a few ranks share processors and two shots send more in all.
  static constexpr bool may_win(const call_shape& shape) {
    const std::size_t part = shape.bytes / static_cast<std::size_t>(shape.ranks);
    if (is_one_shot(shape)) return true;
    return !detail::has_many_short_messages(shape, part) && !(shape.is_loopback && shape.ranks > 4);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input(), out = p.output();
    const peers lower{0, me}, higher{me + 1, n};
    if (is_one_shot(p.shape())) {
      if (me != p.root()) return p.send(p.root(), in);
      return p.fold(from(lower, in, higher), to(out));
    }
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
    if (me != p.root()) return p.fold(from(lower, in.part(me), higher), to(p.root()));
    p.fold(from(lower, in.part(me), higher), to(out.part(me)));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }

 private:
  COLL_HOST_DEVICE static constexpr bool is_one_shot(const call_shape& shape) {
    return shape.ranks == 2 || detail::prefers_one_shot(shape);
  }
};

/// Reduces up a binomial tree: each rank combines its children's results with its input, and sends
/// that to its parent. A subtree is a range of consecutive ranks, so it keeps the rank order for
/// any root.
///
/// Cost: at most ceil(log2 n) steps; each rank sends the buffer once.
template <>
struct reduce_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, log, log * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const detail::binomial_tree node(p.rank(), p.size(), p.root());
    const region sum = p.rank() == p.root() ? p.output() : p.scratch();
    region partial = p.input();
    for (int span = 1; span < node.span(); span *= 2) {
      const detail::branch child = node.child(span);
      if (!child) continue;
      detail::fold_in_order(p, partial, child.rank, sum);
      partial = sum;
    }
    if (p.rank() != p.root()) p.send(node.parent(), partial);
  }
};

/// Passes the buffer along the ring, from the rank after the root to the root, and each rank adds
/// its input. The slices of a long buffer follow one another, so all ranks work at once. It needs a
/// commutative operator.
///
/// Cost: n-1 steps; each rank sends the buffer once.
template <>
struct reduce_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape& shape) {
    return {.pipeline_depth = shape.ranks - 1};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pipeline(shape, detail::sizes_of(shape).n - 1, 1, detail::partners::next);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), next = p.neighbour(1), prev = p.neighbour(-1);
    if (me == p.root()) return p.fold(from(prev, p.input()), to(p.output()));
    if (prev == p.root()) return p.send(next, p.input());
    p.fold(from(prev, p.input()), to(next));
  }
};

/// Reduces each half of the buffer up a binary tree of its own. A rank has children in only one of
/// the trees, and serves that one last. The slices of a long buffer follow one another. It needs a
/// commutative operator.
///
/// Cost: ceil(log2 n) steps; each rank sends the buffer once.
template <>
struct reduce_policy<two_trees> : detail::needs_overlap {
  static constexpr std::string_view name = "two_trees";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::tree_of_two::plan_for(shape);
  }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::tree_of_two::cost_for(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int first = detail::tree_of_two(p, 0).forwards() ? 1 : 0;
    for (int turn = 0; turn < 2; ++turn) {
      const detail::tree_of_two node(p, turn ^ first);
      const auto operands = from(node.left(), node.right(), node.half_of(p.input()));
      if (p.rank() == p.root()) {
        p.fold(operands, to(node.half_of(p.output())));
      } else {
        p.fold(operands, to(node.parent()));
      }
    }
  }
};

/// Leaves one reduced part on each rank with a `butterfly` reduce-scatter, and gathers the parts up
/// a binomial tree. It needs a commutative operator.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends less than twice the buffer.
template <>
struct reduce_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = false;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, 2 * (bytes - bytes / n));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region own = p.scratch().part(p.rank());
    delegate<reduce_scatter_policy<butterfly>>(p, p.input(), own);
    delegate<gather_policy<tree>>(p, own, p.output(), p.root());
  }
};

/// Reduces to each host's leader with `Local`, and among the leaders with `Across`. The leader of
/// the root's host then passes the result to the root.
///
/// Cost: the steps of both phases, and 1 more if the root is not a leader. With `tree`, `ring` or a
/// one-shot `direct` as `Across`, the buffer leaves each host once.
template <class Local, class Across>
  requires detail::defined<reduce_policy<Local>> && detail::defined<reduce_policy<Across>>
struct reduce_policy<hierarchical<Local, Across>>
    : detail::two_levels<reduce_policy<Local>, reduce_policy<Across>> {
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_policy<Local>> && detail::states_cost<reduce_policy<Across>>
  {
    return detail::cost_within<reduce_policy<Local>>(shape, shape.bytes) +
           detail::cost_of<reduce_policy<Across>>(detail::lane_shape(shape));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int target = p.host_of(p.root()), local_root = p.rank_in_host(p.root());
    const region sum = p.rank() == p.root() ? p.output() : p.scratch();
    auto host = p.host();
    delegate<reduce_policy<Local>>(host, p.input(), sum);
    delegate<reduce_policy<Across>>(p.leaders(), sum, sum, target);
    if (p.host_of(p.rank()) != target || local_root == 0) return;
    if (host.rank() == 0) host.send(local_root, sum);
    if (host.rank() == local_root) host.recv(0, sum);
  }
};

/// Gives each lane an equal share of the buffer. Each host reduce-scatters the shares with `Local`,
/// each lane reduces its own to the root's host with `Across`, and the root gathers them.
///
/// Cost: the steps of both phases, and 1 more. With `tree`, `ring` or `two_trees` as `Across`, the
/// buffer leaves each host once.
template <class Local, class Across>
  requires detail::defined<reduce_scatter_v_policy<Local>> && detail::defined<reduce_policy<Across>>
struct reduce_policy<multilane<Local, Across>>
    : detail::two_levels<reduce_scatter_v_policy<Local>, reduce_policy<Across>, true> {
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::plan_for_shares<reduce_scatter_v_policy<Local>, reduce_policy<Across>>(shape);
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_scatter_v_policy<Local>> &&
             detail::states_cost<reduce_policy<Across>>
  {
    const std::size_t share = detail::share_bytes(shape);
    cost local = detail::cost_within<reduce_scatter_v_policy<Local>>(shape, share) +
                 detail::cost_within<gather_policy<direct>>(shape, share);
    local.pipelined = true;  // No host waits for a later one.
    return local + detail::cost_of_shares<reduce_policy<Across>>(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region shares = p.lane_shares(p.rank() == p.root() ? p.output() : p.scratch());
    const region share = shares.part(p.rank_in_host(p.rank()));
    const int target = p.host_of(p.root());
    delegate<reduce_scatter_v_policy<Local>>(p.host(), p.lane_shares(p.input()), share);
    delegate<reduce_policy<Across>>(p.lane(), share, share, target);
    if (p.host_of(p.rank()) != target) return;
    delegate<gather_policy<direct>>(p.host(), share, shares, p.rank_in_host(p.root()));
  }
};

/// Reduces with `direct` within each of a host's domains, and then among their leaders.
///
/// Cost: that of `direct` at each level, and 1 more step if the root is not a leader.
template <>
struct reduce_policy<numa>
    : detail::by_domain<reduce_policy<direct>, reduce_policy<hierarchical<numa, direct>>> {};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct reduce_policy<automatic>
    : detail::chooser_among<detail::reduce_call, direct, tree, ring, two_trees, numa,
                            hierarchical<tree, tree>, hierarchical<numa, tree>,
                            multilane<direct, tree>, multilane<direct, ring>,
                            multilane<direct, two_trees>> {};

}  // namespace coll
