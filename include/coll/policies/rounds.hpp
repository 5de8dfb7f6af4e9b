#pragma once

#include <string_view>

#include "../policy.hpp"

// Bruck's rounds, in which each rank talks to those 1, 2, 4 and so on away. They are apart from
// their collectives' other policies because broadcast and reduce are built from them.
namespace coll {

/// Each round doubles the run of blocks that a rank holds.
/// ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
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

/// The same backwards: each round halves the run of blocks that a rank is reducing.
/// ceil(log2 n) steps; each rank sends n-1 blocks, the least possible.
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
