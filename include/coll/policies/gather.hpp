#pragma once

/// @file
/// The built-in algorithms of `coll::gather` and `coll::gather_v`. The input is this rank's block.
/// The output has a part for each rank, and only the root has it.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/binomial_tree.hpp"
#include "../../detail/schedule/chooser.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends each rank's block straight to the root.
///
/// Cost: 1 step; each rank sends its block once.
template <>
struct gather_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pairwise(shape, 1, shape.bytes, true);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me != p.root()) return p.send(p.root(), p.input());
    p.copy(p.input(), p.output().part(me));
    for (int step = 1; step < p.size(); ++step)
      p.recv(p.wrap(me + step), p.output().part(me + step));
  }
};

/// Gathers up a binomial tree: each rank collects its children's blocks, and sends them with its
/// own to its parent as one message.
///
/// Cost: at most ceil(log2 n) steps; each rank sends its subtree's blocks once.
template <>
struct gather_policy<tree> {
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
    const region all = p.rank() == p.root() ? p.output() : p.scratch();
    p.copy(p.input(), all.part(p.rank()));
    for (int span = 1; span < node.span(); span *= 2) {
      const detail::branch child = node.child(span);
      if (child) p.recv(child.rank, all.parts(child.first, child.last));
    }
    if (p.rank() != p.root()) p.send(node.parent(), all.parts(node.own().first, node.own().last));
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct gather_policy<automatic> : detail::chooser_among<detail::gather_call, direct, tree> {};

/// Sends each rank's block straight to the root.
///
/// Cost: 1 step; each rank sends its block once.
template <>
struct gather_v_policy<direct> : gather_policy<direct> {};

/// Always runs `direct`, because no third rank knows a block's length.
template <>
struct gather_v_policy<automatic> : gather_policy<direct> {
  static constexpr std::string_view name = "automatic";
};

}  // namespace coll
