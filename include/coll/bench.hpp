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

template <class Collective, class... Algos>
void add_own_algorithms(std::vector<own_algorithm>& all) {
  extended_list<Collective, Algos...>::check_names();
  [[maybe_unused]] const auto add = [&all]<class Algo>(Algo*) {
    if constexpr (defined<typename Collective::template policy<Algo>>)
      all.push_back(
          {Collective::rules.name, algorithm_of<Collective::template policy, Algo, true>()});
  };
  (add(static_cast<Algos*>(nullptr)), ...);
}

template <class... Collectives>
struct collective_list {
  template <class Algo>
  static constexpr bool has = (defined<typename Collectives::template policy<Algo>> || ...);

  template <class... Algos>
  static std::vector<own_algorithm> own_algorithms() {
    std::vector<own_algorithm> all;
    (add_own_algorithms<Collectives, Algos...>(all), ...);
    return all;
  }
};

using every_collective =
    collective_list<all_reduce_call, reduce_call, reduce_scatter_call, reduce_scatter_v_call,
                    inclusive_scan_call, exclusive_scan_call, broadcast_call, all_gather_call,
                    all_gather_v_call, gather_call, gather_v_call, scatter_call, scatter_v_call,
                    all_to_all_call, all_to_all_v_call, barrier_call>;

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
  static_assert((detail::every_collective::has<Algos> && ...),
                "coll: bench_main was given an algorithm that has no policy for any collective");
  return detail::run_bench(argc, argv, detail::every_collective::own_algorithms<Algos...>());
}

}  // namespace coll
