#pragma once

/// @file
/// The built-in algorithms of `coll::scatter` and `coll::scatter_v`. The input has a part for each
/// rank, and only the root has it. The output is this rank's block.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/binomial_tree.hpp"
#include "../../detail/schedule/chooser.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends each block from the root straight to its rank.
///
/// Cost: 1 step; the root sends n-1 blocks.
template <>
struct scatter_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pairwise(shape, 1, shape.bytes, true);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me != p.root()) return p.recv(p.root(), p.output());
    for (int step = 1; step < p.size(); ++step)
      p.send(p.wrap(me + step), p.input().part(me + step));
    p.copy(p.input().part(me), p.output());
  }
};

/// Scatters down a binomial tree: each rank receives its subtree's blocks as one message, keeps its
/// own, and passes the rest to its children.
///
/// Cost: at most ceil(log2 n) steps; the root sends n-1 blocks, in at most ceil(log2 n) messages.
template <>
struct scatter_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    // Blocks are copied on their way through a rank, and the root's host is the busiest.
    cost total = detail::stepwise(shape, log, (n - 1 + n / 2) * bytes);
    total.across.shared_bytes = total.across.bytes;
    return total;
  }

  COLL_POLICY static void run(primitives auto& p) {
    const detail::binomial_tree node(p.rank(), p.size(), p.root());
    const region all = p.rank() == p.root() ? p.input() : p.scratch();
    if (p.rank() != p.root()) p.recv(node.parent(), all.parts(node.own().first, node.own().last));
    for (int span = node.span() / 2; span > 0; span /= 2) {
      const detail::branch child = node.child(span);
      if (child) p.send(child.rank, all.parts(child.first, child.last));
    }
    p.copy(all.part(p.rank()), p.output());
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct scatter_policy<automatic> : detail::chooser_among<detail::scatter_call, direct, tree> {};

/// Sends each block from the root straight to its rank.
///
/// Cost: 1 step; the root sends n-1 blocks.
template <>
struct scatter_v_policy<direct> : scatter_policy<direct> {};

/// Always runs `direct`, because no third rank knows a block's length.
template <>
struct scatter_v_policy<automatic> : scatter_policy<direct> {
  static constexpr std::string_view name = "automatic";
};

}  // namespace coll
