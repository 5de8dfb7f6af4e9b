#pragma once

/// @file
/// The `direct` and `butterfly` all-gathers and reduce-scatters. They have a header of their own
/// because the other collectives are built from them.
///
/// `direct` has one round. In each round of `butterfly`, which is Bruck's algorithm or its reverse,
/// a rank talks to those 1, 2, 4 and so on away, for any number of ranks n.

#include <string_view>

#include "../../detail/schedule/costs.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends each rank's block straight to every other rank.
///
/// Cost: 1 step; each rank sends its block n-1 times.
template <>
struct all_gather_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pairwise(shape, 1, shape.bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.fold(from(p.input()), to(peers{me + 1, n}, peers{0, me}, out.part(me)));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }
};

/// Sends block r straight to rank r, which reduces it from all ranks at once, in rank order. That
/// gives the bits of a serial loop.
///
/// Cost: 1 step; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape&) {
    return {.sends_single_parts = true, .folds_once = true};
  }
  static constexpr cost cost_for(const call_shape& shape) {
    cost total = detail::pairwise(shape, 1, shape.bytes);
    total.within.bytes *= 2;  // A rank copies blocks out, and then reduces as many.
    return total;
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input();
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
    p.fold(from(peers{0, me}, in.part(me), peers{me + 1, n}), to(p.output()));
  }
};

/// Doubles the number of blocks that a rank holds in each round: a rank that holds k sends them to
/// the rank k below it, and receives the next k from the rank k above.
///
/// Cost: ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
template <>
struct all_gather_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, log, (n - 1) * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.copy(p.input(), out.part(me));
    for (int held = 1; held < n; held *= 2) {
      const int more = detail::smaller(held, n - held);
      p.send(p.wrap(me - held), out.parts(me, me + more));
      p.recv(p.wrap(me + held), out.parts(me + held, me + held + more));
    }
  }
};

namespace detail {

/// The `butterfly` reduce-scatter, with its partial results in `sums`, which may be the input.
COLL_POLICY void reduce_by_halves(primitives auto& p, region sums, region result) {
  const int me = p.rank(), n = p.size(), most = floor_power_of_two(n - 1);
  region partial = p.input();
  // The first round leaves out these parts.
  if (n < 2 * most)
    p.copy(partial.parts(me + n - most, me + most), sums.parts(me + n - most, me + most));
  for (int kept = most; kept > 0; kept /= 2, partial = sums) {
    const int given = smaller(kept, n - kept);
    p.send(p.wrap(me + kept), partial.parts(me + kept, me + kept + given));
    p.fold(from(p.wrap(me - kept), partial.parts(me, me + given)),
           to(kept == 1 ? result : sums.parts(me, me + given)));
  }
}

}  // namespace detail

/// Halves the number of blocks that a rank is reducing in each round: it sends away the further
/// half, and reduces what it receives into the half that it keeps. It needs a commutative operator.
///
/// Cost: ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = false;
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, log, (n - 1) * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    detail::reduce_by_halves(p, p.scratch(), p.output());
  }
};

}  // namespace coll
