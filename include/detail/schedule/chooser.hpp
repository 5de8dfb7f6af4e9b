#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "../../coll/policy.hpp"
#include "thresholds.hpp"

namespace coll::detail {

template <class Algo>
inline constexpr choice choice_of = std::same_as<Algo, ring>        ? choice::ring
                                    : std::same_as<Algo, tree>      ? choice::tree
                                    : std::same_as<Algo, direct>    ? choice::direct
                                    : std::same_as<Algo, butterfly> ? choice::butterfly
                                                                    : choice::hierarchical;

/// A collective's `automatic`: the one of `Algos` that `Choose` picks from the call's shape alone,
/// so every rank picks the same.
template <template <class> class Policy, choice (*Choose)(const call_shape&), class... Algos>
struct chooser {
  static constexpr std::string_view name = "automatic";
  static constexpr bool keeps_rank_order = true;

  /// The tuning table's choice wins, unless it would lose the rank order or round more than once.
  COLL_HOST_DEVICE static constexpr choice choose(const call_shape& shape) {
    const auto wanted = static_cast<choice>(shape.tuned);
    const bool is_fit =
        ((wanted == choice_of<Algos> && (!shape.ordered || keeps_order<Policy<Algos>>)) || ...);
    return is_fit && !must_round_once(shape) ? wanted : Choose(shape);
  }

  static constexpr plan plan_for(const call_shape& shape) {
    const choice chosen = choose(shape);
    plan promised;
    ((promised = chosen == choice_of<Algos> ? plan_of<Policy<Algos>>(shape) : promised), ...);
    return promised;
  }

  static constexpr std::uint32_t schedule(const call_shape& shape) {
    const choice chosen = choose(shape);
    const int hosts = chosen == choice::hierarchical ? shape.hosts : 0;
    return static_cast<std::uint32_t>(static_cast<int>(chosen) + 8 * hosts);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const choice chosen = choose(p.shape());
    ((chosen == choice_of<Algos> ? Policy<Algos>::run(p) : void()), ...);
  }
};

/// Ranks whose operators match can still run different schedules, if only one of the operators
/// commutes. This numbers the schedules, so that the signature shows the difference.
template <class Algo, class Policy>
constexpr std::uint32_t schedule_of(const call_shape& shape) {
  if constexpr (requires { Policy::schedule(shape); }) {
    return Policy::schedule(shape);
  } else {
    return choice_of<Algo> == choice::hierarchical && shape.ordered ? 1 : 0;  // Or a user's.
  }
}

}  // namespace coll::detail
