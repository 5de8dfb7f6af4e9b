#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <coll/collectives.hpp>

// The algorithm that -A names, as a policy that switches at run time. Compiling every collective
// for every type, operator and algorithm would take minutes.
namespace bench {

struct picked {
  static inline std::size_t index = 0;  ///< In `algorithm_names`.
};

template <template <class> class Policy>
struct picked_policy {
  static constexpr std::string_view name = "coll-bench";
  static constexpr bool keeps_rank_order = false;

  /// It goes into the signature, as the choice of `automatic` does.
  static std::uint32_t schedule(const coll::call_shape&) {
    return static_cast<std::uint32_t>(picked::index);
  }

  /// Calls `use(policy)`, and returns true, if the collective has that algorithm.
  static bool with(std::size_t index, const auto& use) {
    using coll::automatic;
    return with_one_of<automatic, coll::ring, coll::tree, coll::direct, coll::butterfly,
                       coll::hierarchical<automatic, automatic>>(index, use);
  }

  static coll::plan plan_for(const coll::call_shape& shape) {
    coll::plan promised;
    with(picked::index, [&]<class P>(P) { promised = coll::detail::plan_of<P>(shape); });
    return promised;
  }

  static void run(coll::primitives auto& p) {
    with(picked::index, [&]<class P>(P) { P::run(p); });
  }

 private:
  template <class... Algos>
  static bool with_one_of(std::size_t index, const auto& use) {
    const auto offer = [&]<class P>(P policy) {
      if constexpr (coll::detail::defined<P>) use(policy);
      return coll::detail::defined<P>;
    };
    return ((index-- == 0 && offer(Policy<Algos>{})) || ...);
  }
};

}  // namespace bench

#define BENCH_PICK_FOR(policy) \
  template <>                  \
  struct coll::policy<bench::picked> : bench::picked_policy<coll::policy> {}
BENCH_PICK_FOR(all_reduce_policy);
BENCH_PICK_FOR(reduce_policy);
BENCH_PICK_FOR(reduce_scatter_policy);
BENCH_PICK_FOR(inclusive_scan_policy);
BENCH_PICK_FOR(exclusive_scan_policy);
BENCH_PICK_FOR(broadcast_policy);
BENCH_PICK_FOR(all_gather_policy);
BENCH_PICK_FOR(gather_policy);
BENCH_PICK_FOR(gather_v_policy);
BENCH_PICK_FOR(scatter_policy);
BENCH_PICK_FOR(scatter_v_policy);
BENCH_PICK_FOR(all_to_all_policy);
BENCH_PICK_FOR(all_to_all_v_policy);
BENCH_PICK_FOR(barrier_policy);
#undef BENCH_PICK_FOR
