#pragma once

/// @file
/// The built-in algorithms of `coll::inclusive_scan` and `coll::exclusive_scan`. All of them keep
/// the rank order.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends each rank's input to all higher ranks. A rank reduces every element from the lower ranks
/// and itself at once, which gives the bits of a serial loop.
///
/// Cost: 1 step; a rank sends the buffer once to each higher rank.
template <>
struct inclusive_scan_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    // A rank first sends, and then reduces.
    return detail::pairwise(shape, 1, 2 * shape.bytes);
  }
  /// Whether `automatic` considers it: not where many ranks of a host each get a short message,
  /// nor where a few get a long one.
  static constexpr bool may_win(const call_shape& shape) {
    return !detail::has_many_short_messages(shape, shape.bytes) &&
           !detail::has_few_long_messages(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    p.fold(from(p.input()), to(peers{p.rank() + 1, p.size()}));
    p.fold(from(peers{0, p.rank()}, p.input()), to(p.output()));
  }
};

/// Passes the running result from rank 0 to the last rank, and each rank adds its input. The slices
/// of a long buffer follow one another, so all ranks work at once.
///
/// Cost: n-1 steps; a rank sends the buffer once.
template <>
struct inclusive_scan_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pipeline(shape, detail::sizes_of(shape).n - 1, 1);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const peers before{me == 0 ? 0 : me - 1, me}, after{me + 1, detail::smaller(me + 2, p.size())};
    p.fold(from(before, p.input()), to(p.output(), after));
  }
};

/// Scans by recursive doubling: in each round a rank sends its running result to the rank 1, 2, 4
/// and so on above it, which doubles the number of ranks that the result covers.
///
/// Cost: at most ceil(log2 n) steps; a rank sends the buffer at most once in each.
template <>
struct inclusive_scan_policy<butterfly> : detail::for_many_ranks {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    // A rank sends and then receives in each step, after a first copy.
    return detail::stepwise(shape, log, (2 * log + 1) * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.copy(p.input(), out);
    for (int span = 1; span < n; span *= 2) {
      if (me + span < n) p.send(me + span, out);
      if (me >= span) p.fold(from(me - span, out), to(out));
    }
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct inclusive_scan_policy<automatic>
    : detail::chooser_among<detail::inclusive_scan_call, direct, ring, butterfly> {};

/// Makes an exclusive scan from any inclusive one: all ranks but the last scan their inputs, and
/// each passes its result to the next rank, which puts its `init` on the left.
///
/// Cost: that of the inclusive scan on n-1 ranks, and 1 more step in which a rank sends the buffer
/// once.
template <class Algo>
  requires detail::defined<inclusive_scan_policy<Algo>>
struct exclusive_scan_policy<Algo> : detail::for_many_ranks {
  static constexpr std::string_view name = inclusive_scan_policy<Algo>::name;
  static constexpr bool keeps_rank_order = inclusive_scan_policy<Algo>::keeps_rank_order;
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<inclusive_scan_policy<Algo>>
  {
    return inclusive_scan_policy<Algo>::cost_for(shape) + detail::stepwise(shape, 1, shape.bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const region prefix = p.scratch();
    delegate<inclusive_scan_policy<Algo>>(p.subgroup(0, p.size() - 1), p.input(), prefix);
    if (me + 1 < p.size()) p.send(me + 1, prefix);
    p.fold(from(p.init(), peers{me == 0 ? 0 : me - 1, me}), to(p.output()));
  }
};

/// Sends each rank's input to all higher ranks. A rank reduces every element from its `init` and
/// the lower ranks at once, which gives the bits of a serial loop.
///
/// Cost: 1 step; a rank sends the buffer once to each higher rank.
template <>
struct exclusive_scan_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    // A rank first sends, and then reduces.
    return detail::pairwise(shape, 1, 2 * shape.bytes);
  }
  /// Whether `automatic` considers it: not where many ranks of a host each get a short message,
  /// nor where a few get a long one.
  static constexpr bool may_win(const call_shape& shape) {
    return !detail::has_many_short_messages(shape, shape.bytes) &&
           !detail::has_few_long_messages(shape);
  }

  COLL_POLICY static void run(primitives auto& p) {
    p.fold(from(p.input()), to(peers{p.rank() + 1, p.size()}));
    p.fold(from(p.init(), peers{0, p.rank()}), to(p.output()));
  }
};

/// Passes the running result from rank 0 to the last rank. Each rank passes it on with its input
/// added, and keeps it with its `init` on the left.
///
/// Cost: n-1 steps; a rank sends the buffer once.
template <>
struct exclusive_scan_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    cost total = detail::pipeline(shape, detail::sizes_of(shape).n - 1, 1);
    total.within.bytes += shape.bytes;  // The running result is copied, and then used twice.
    return total;
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me == 0) {
      p.send(1, p.input());
      return p.copy(p.init(), p.output());
    }
    const region prefix = p.scratch();
    p.recv(me - 1, prefix);
    if (me + 1 < p.size()) p.fold(from(prefix, p.input()), to(me + 1));
    p.fold(from(p.init(), prefix), to(p.output()));
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct exclusive_scan_policy<automatic>
    : detail::chooser_among<detail::exclusive_scan_call, direct, ring, butterfly> {};

}  // namespace coll
