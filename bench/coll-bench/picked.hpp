#pragma once

#include <vector>

#include <coll/collectives.hpp>

// The algorithm that -A names, as a policy that switches at run time. Compiling every collective
// for every type, operator and algorithm would take minutes.
namespace bench {

struct picked {
  /// One algorithm, or those that `automatic` chooses from. See use_algorithms().
  static inline std::vector<coll::detail::algorithm> list;

  static coll::detail::algorithm_list algorithms() { return list; }
};

}  // namespace bench

#define BENCH_PICK_FOR(name)                \
  template <>                               \
  struct coll::name##_policy<bench::picked> \
      : coll::detail::chooser<coll::detail::name##_call, bench::picked> {}
BENCH_PICK_FOR(all_reduce);
BENCH_PICK_FOR(reduce);
BENCH_PICK_FOR(reduce_scatter);
BENCH_PICK_FOR(inclusive_scan);
BENCH_PICK_FOR(exclusive_scan);
BENCH_PICK_FOR(broadcast);
BENCH_PICK_FOR(all_gather);
BENCH_PICK_FOR(gather);
BENCH_PICK_FOR(gather_v);
BENCH_PICK_FOR(scatter);
BENCH_PICK_FOR(scatter_v);
BENCH_PICK_FOR(all_to_all);
BENCH_PICK_FOR(all_to_all_v);
BENCH_PICK_FOR(barrier);
#undef BENCH_PICK_FOR
