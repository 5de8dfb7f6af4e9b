#pragma once

/// @file
/// The built-in algorithms of `coll::all_reduce`.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <concepts>
#include <cstddef>
#include <string_view>

#include "../../detail/schedule/binomial_tree.hpp"
#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"
#include "broadcast.hpp"
#include "reduce.hpp"

namespace coll {

/// Passes each part round the ring twice: once to reduce it, and once to share it.
///
/// The buffer is cut into n parts. In the first n-1 steps each rank adds its input to the part that
/// arrives and passes it on, so that each rank ends with one finished part. In the next n-1 steps
/// the finished parts go round. It needs a commutative operator.
///
/// Cost: 2(n-1) steps; each rank sends 2(n-1)/n of the buffer, the least possible.
template <>
struct all_reduce_policy<ring> : detail::keeps_every_rank_sending {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * (n - 1), 2 * (bytes - bytes / n), detail::partners::next);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), next = p.neighbour(1), prev = p.neighbour(-1);
    const region in = p.input(), out = p.output();
    p.send(next, in.part(prev));
    for (int step = 2; step < n; ++step) p.fold(from(prev, in.part(p.neighbour(-step))), to(next));
    p.fold(from(prev, in.part(me)), to(out.part(me), next));
    for (int step = 1; step < n - 1; ++step)
      p.fold(from(prev), to(out.part(p.neighbour(-step)), next));
    p.recv(prev, out.part(next));
  }
};

/// Reduces up a binomial tree to rank 0, and broadcasts the result down the same tree. It keeps the
/// rank order.
///
/// Cost: at most 2 ceil(log2 n) steps; a rank sends the buffer once to its parent and once to each
/// child.
template <>
struct all_reduce_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, 2 * log * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    delegate<reduce_policy<tree>>(p, p.input(), p.output());
    delegate<broadcast_policy<tree>>(p, p.output(), p.output());
  }
};

namespace detail {

// The two forms of `direct`.

COLL_POLICY void all_reduce_in_one_shot(primitives auto& p) {
  const peers lower{0, p.rank()}, higher{p.rank() + 1, p.size()};
  p.fold(from(p.input()), to(higher, lower));
  p.fold(from(lower, p.input(), higher), to(p.output()));
}

COLL_POLICY void all_reduce_in_two_shots(primitives auto& p) {
  const int me = p.rank(), n = p.size();
  const region in = p.input(), out = p.output();
  const peers lower{0, me}, higher{me + 1, n};
  for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
  p.fold(from(lower, in.part(me), higher), to(out.part(me), higher, lower));
  for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
}

}  // namespace detail

/// Reduces every element from all ranks at once, in rank order, which gives the bits of a serial
/// loop.
///
/// A small buffer goes in one shot: each rank sends it to all the others, and reduces all of it. A
/// larger one goes in two: rank r receives part r from all ranks, reduces it, and sends the result
/// to all.
///
/// Cost: one shot is 1 step, and each rank sends the buffer n-1 times. Two shots are 2 steps, and
/// each rank sends 2(n-1)/n of the buffer.
template <>
struct all_reduce_policy<direct> : detail::keeps_every_rank_sending {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape& shape) {
    return {.sends_single_parts = !detail::prefers_one_shot(shape), .folds_once = true};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    if (detail::prefers_one_shot(shape)) return detail::pairwise(shape, 1, bytes);
    return detail::pairwise(shape, 2, 2 * bytes / n);
  }

  COLL_POLICY static void run(primitives auto& p) {
    if (detail::prefers_one_shot(p.shape())) return detail::all_reduce_in_one_shot(p);
    detail::all_reduce_in_two_shots(p);
  }
};

/// Exchanges with partners 1, 2, 4 and so on away, nearest first, which keeps the rank order.
///
/// A small buffer goes by recursive doubling: partners swap and reduce all of it. A larger one goes
/// by recursive halving and doubling (Rabenseifner's algorithm): each exchange halves the share
/// that a rank reduces, and the same exchanges in reverse spread the results.
///
/// The exchanges need m ranks, where m is the largest power of two within n; the code calls their
/// positions seats. The lowest 2(n-m) ranks form pairs, and one rank of each pair acts for both.
///
/// Cost: recursive doubling is log2 m steps, and a rank sends the buffer in each. Halving and
/// doubling is 2 log2 m steps, and a rank sends about 2(m-1)/m of the buffer. Pairs add at most 2
/// steps and one more buffer's worth of bytes.
template <>
struct all_reduce_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = true;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    const std::size_t for_pairs = n == std::size_t{1} << log ? 0 : 2, rounds = log - for_pairs / 2;
    if (detail::is_short(shape))
      return detail::stepwise(shape, rounds + for_pairs, (rounds + for_pairs) * bytes);
    return detail::stepwise(shape, 2 * rounds + for_pairs,
                            (2 + for_pairs) * bytes - (2 * bytes >> rounds));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), seats = detail::floor_power_of_two(n), pairs = n - seats;
    const bool paired = me < 2 * pairs, halves = !detail::is_short(p.shape());
    const region out = p.output();
    if (paired && me % 2 == 1) {
      p.send(me - 1, p.input());
      return p.recv(me - 1, out);
    }
    if (paired) p.fold(from(p.input(), me + 1), to(out));

    const int seat = paired ? me / 2 : me - pairs;
    region partial = paired ? out : p.input();
    for (int bit = 1; bit < seats; bit *= 2, partial = out) {
      const int other = seat ^ bit, partner = other + detail::smaller(other, pairs);
      const int last_bit = halves ? bit : 0;
      p.send(partner, share(partial, n, other, last_bit));
      detail::fold_in_order(p, share(partial, n, seat, last_bit), partner,
                            share(out, n, seat, last_bit));
    }
    for (int bit = halves ? seats / 2 : 0; bit > 0; bit /= 2) {
      const int other = seat ^ bit, partner = other + detail::smaller(other, pairs);
      p.send(partner, share(out, n, seat, bit));
      p.recv(partner, share(out, n, other, bit));
    }
    if (paired) p.send(me + 1, out);
  }

 private:
  /// What is left to a seat once each of its bits up to `last_bit` has picked a half.
  COLL_HOST_DEVICE static region share(const region& whole, int parts, int seat, int last_bit) {
    int first = 0, last = parts;
    for (int bit = 1; bit <= last_bit; bit *= 2)
      ((seat & bit) != 0 ? first : last) = (first + last) / 2;
    return whole.parts(first, last);
  }
};

/// Leaves one reduced part on each rank with the `butterfly` reduce-scatter, and collects the parts
/// with the `butterfly` all-gather. Partners are 1, 2, 4 and so on away round a circle, so no rank
/// is left over whatever their number (Träff, 2024). It needs a commutative operator.
///
/// Cost: 2 ceil(log2 n) steps; each rank sends 2(n-1)/n of the buffer, the least possible.
template <>
struct all_reduce_policy<circulant> : detail::keeps_every_rank_sending {
  static constexpr std::string_view name = "circulant";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape& shape) {
    return {.most_parts = shape.ranks / 2};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, 2 * log, 2 * (bytes - bytes / n));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region own = p.output().part(p.rank());
    detail::reduce_by_halves(p, p.output(), own);
    delegate<all_gather_policy<butterfly>>(p, own, p.output());
  }
};

/// Reduces to each host's leader with `Local`, all-reduces among the leaders with `Across`, and
/// broadcasts within each host with `Local`.
///
/// Cost: the steps of the three phases together. A host sends what one rank of `Across` would,
/// however many ranks it has.
template <class Local, class Across>
  requires detail::defined<reduce_policy<Local>> && detail::defined<broadcast_policy<Local>> &&
           detail::defined<all_reduce_policy<Across>>
struct all_reduce_policy<hierarchical<Local, Across>>
    : detail::two_levels<reduce_policy<Local>, all_reduce_policy<Across>> {
  static constexpr plan plan_for(const call_shape& shape) {
    // The leaders then have equal shares, even if their hosts differ in size.
    const bool evens_out = std::same_as<Local, numa> || std::same_as<Across, circulant>;
    return {.parts = evens_out ? shape.ranks / shape.hosts * shape.hosts : 0};
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_policy<Local>> &&
             detail::states_cost<broadcast_policy<Local>> &&
             detail::states_cost<all_reduce_policy<Across>>
  {
    return detail::cost_within<reduce_policy<Local>>(shape, shape.bytes) +
           detail::cost_of<all_reduce_policy<Across>>(detail::lane_shape(shape)) +
           detail::cost_within<broadcast_policy<Local>>(shape, shape.bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region out = p.output();
    delegate<reduce_policy<Local>>(p.host(), p.input(), out);
    delegate<all_reduce_policy<Across>>(p.leaders(), out, out);
    delegate<broadcast_policy<Local>>(p.host(), out, out);
  }
};

/// Gives each lane an equal share of the buffer. Each host reduce-scatters the shares with `Local`,
/// each lane all-reduces its own with `Across`, and each host all-gathers them with `Local`.
///
/// Cost: the steps of the three phases together. A host sends what one rank of `Across` would, and
/// each lane sends an equal share of that.
template <class Local, class Across>
  requires detail::defined<reduce_scatter_v_policy<Local>> &&
           detail::defined<all_gather_v_policy<Local>> && detail::defined<all_reduce_policy<Across>>
struct all_reduce_policy<multilane<Local, Across>>
    : detail::two_levels<reduce_scatter_v_policy<Local>, all_reduce_policy<Across>, true> {
  static constexpr plan plan_for(const call_shape& shape) {
    return detail::plan_for_shares<reduce_scatter_v_policy<Local>, all_reduce_policy<Across>>(
        shape);
  }
  static constexpr cost cost_for(const call_shape& shape)
    requires detail::states_cost<reduce_scatter_v_policy<Local>> &&
             detail::states_cost<all_gather_v_policy<Local>> &&
             detail::states_cost<all_reduce_policy<Across>>
  {
    const std::size_t share = detail::share_bytes(shape);
    return detail::cost_within<reduce_scatter_v_policy<Local>>(shape, share) +
           detail::cost_of_shares<all_reduce_policy<Across>>(shape) +
           detail::cost_within<all_gather_v_policy<Local>>(shape,
                                                           detail::mean_part(shape, shape.bytes));
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region shares = p.lane_shares(p.output()), share = shares.part(p.rank_in_host(p.rank()));
    delegate<reduce_scatter_v_policy<Local>>(p.host(), p.lane_shares(p.input()), share);
    delegate<all_reduce_policy<Across>>(p.lane(), share, share);
    delegate<all_gather_v_policy<Local>>(p.host(), share, shares);
  }
};

/// Treats a host's domains as hosts. A short buffer goes through their leaders, as with
/// `hierarchical`, and a long one in lanes, as with `multilane`.
///
/// Cost: a short buffer takes 2 steps for each level, less 1. A long one takes 4, and a domain
/// sends less than twice the buffer.
template <>
struct all_reduce_policy<numa>
    : detail::by_domain<all_reduce_policy<direct>, all_reduce_policy<hierarchical<numa, direct>>,
                        all_reduce_policy<multilane<direct, direct>>> {};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct all_reduce_policy<automatic>
    : detail::chooser_among<detail::all_reduce_call, direct, ring, tree, butterfly, circulant, numa,
                            hierarchical<tree, butterfly>, hierarchical<numa, butterfly>,
                            hierarchical<numa, ring>, hierarchical<numa, circulant>,
                            multilane<direct, direct>, multilane<direct, ring>,
                            multilane<direct, butterfly>, multilane<direct, circulant>> {};

}  // namespace coll
