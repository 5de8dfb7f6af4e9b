#pragma once

/// @file
/// coll-bench as a function, so that a program of your own can race and tune its algorithms.

#include <string_view>
#include <vector>

#include "collectives.hpp"

namespace coll {

namespace detail {

struct own_algorithm {
  std::string_view collective;
  algorithm policy;
};

/// In the library `coll::bench`.
int run_bench(int argc, char** argv, const std::vector<own_algorithm>& own);

template <class Algo, class... Collectives>
void add_own_algorithm(std::vector<own_algorithm>& all) {
  static_assert((defined<typename Collectives::template policy<Algo>> || ...),
                "coll: bench_main was given an algorithm that has no policy for any collective");
  const auto add = [&all]<class Collective>(Collective) {
    extended_list<Collective, Algo>::check_names();
    if constexpr (defined<typename Collective::template policy<Algo>>) {
      all.push_back(
          {Collective::rules.name, algorithm_of<Collective::template policy, Algo, true>()});
    }
  };
  (add(Collectives{}), ...);
}

}  // namespace detail

/// Runs coll-bench with algorithms of your own beside the built-in ones. Link `coll::bench`.
///
/// `-A` then takes their names, `--tune` races them and writes rules for them, `--explain` shows
/// their costs, and `automatic` stands for `coll::automatic_with<Algos...>`.
///
/// @code{.cpp}
/// int main(int argc, char** argv) { return coll::bench_main<torus, star>(argc, argv); }
/// @endcode
///
/// @tparam Algos  Tags of your own. Each takes part in the collectives that it has a policy for.
/// @param argc    As `main` was given it.
/// @param argv    Likewise; the options are those of coll-bench.
/// @return The exit status: 0 if all is right, 1 for a wrong result or an error, and 2 for bad
///     options.
template <class... Algos>
int bench_main(int argc, char** argv) {
  using namespace detail;
  std::vector<own_algorithm> own;
  (add_own_algorithm<Algos, all_reduce_call, reduce_call, reduce_scatter_call,
                     reduce_scatter_v_call, inclusive_scan_call, exclusive_scan_call,
                     broadcast_call, all_gather_call, all_gather_v_call, gather_call, gather_v_call,
                     scatter_call, scatter_v_call, all_to_all_call, all_to_all_v_call,
                     barrier_call>(own),
   ...);
  return run_bench(argc, argv, own);
}

}  // namespace coll
