#pragma once

#include <string_view>

#include "../../detail/binomial_tree.hpp"
#include "../../detail/chooser.hpp"
#include "../policy.hpp"

// The input has a part for each rank, and only the root has it. The output is this rank's block.
namespace coll {

/// 1 step; the root sends n-1 blocks.
template <>
struct scatter_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me != p.root()) return p.recv(p.root(), p.output());
    for (int step = 1; step < p.size(); ++step)
      p.send(p.wrap(me + step), p.input().part(me + step));
    p.copy(p.input().part(me), p.output());
  }
};

/// Down a binomial tree. At most ceil(log2 n) steps; the root sends n-1 blocks, in as many messages
/// as there are steps.
template <>
struct scatter_policy<tree> {
  static constexpr std::string_view name = "tree";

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

template <>
struct scatter_policy<automatic>
    : detail::chooser<scatter_policy, detail::rooted_tuning, direct, tree> {};

template <>
struct scatter_v_policy<direct> : scatter_policy<direct> {};

template <>
struct scatter_v_policy<automatic> : scatter_policy<direct> {
  static constexpr std::string_view name = "automatic";
};

}  // namespace coll
