#pragma once

/// @file
/// The `butterfly` all-gather and reduce-scatter, which are Bruck's algorithm and its reverse.
///
/// In each round a rank talks to those 1, 2, 4 and so on away, for any number of ranks n. They have
/// a header of their own because broadcast and reduce are built from them.

#include <string_view>

#include "../policy.hpp"

namespace coll {

/// Doubles the number of blocks that a rank holds in each round: a rank that holds k sends them to
/// the rank k below it, and receives the next k from the rank k above.
///
/// Cost: ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
template <>
struct all_gather_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";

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

/// Halves the number of blocks that a rank is reducing in each round: it sends away the further
/// half, and reduces what it receives into the half that it keeps. It needs a commutative operator.
///
/// Cost: ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
template <>
struct reduce_scatter_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = false;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region sums = p.scratch();
    p.copy(p.input(), sums);
    for (int kept = detail::floor_power_of_two(n - 1); kept > 0; kept /= 2) {
      const int given = detail::smaller(kept, n - kept);
      const region shared = sums.parts(me, me + given);
      p.send(p.wrap(me + kept), sums.parts(me + kept, me + kept + given));
      p.fold(from(p.wrap(me - kept), shared), to(kept == 1 ? p.output() : shared));
    }
  }
};

}  // namespace coll
