#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "../coll/policy.hpp"
#include "tuning.hpp"

namespace coll::detail {

template <class Algo>
inline constexpr choice choice_of = choice::hierarchical;
template <>
inline constexpr choice choice_of<ring> = choice::ring;
template <>
inline constexpr choice choice_of<tree> = choice::tree;
template <>
inline constexpr choice choice_of<direct> = choice::direct;
template <>
inline constexpr choice choice_of<butterfly> = choice::butterfly;

/// A collective's `automatic`: the one of `Algos` that `Tuning` picks from the call's shape alone,
/// so every rank picks the same.
template <template <class> class Policy, class Tuning, class... Algos>
struct chooser {
  static constexpr std::string_view name = "automatic";
  static constexpr bool keeps_rank_order = true;

  /// A table cannot take away the rank order, or rounding once.
  COLL_HOST_DEVICE static constexpr choice choose(const call_shape& shape) {
    const auto wanted = static_cast<choice>(shape.tuned);
    const bool is_fit =
        ((wanted == choice_of<Algos> && (!shape.ordered || keeps_order<Policy<Algos>>)) || ...);
    return is_fit && !must_round_once(shape) ? wanted : Tuning::choose(shape);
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

/// Operators that match can still lead ranks apart, if only one of them commutes. This tells the
/// ways that they might go, for the signature.
template <class Algo, class Policy>
constexpr std::uint32_t schedule_of(const call_shape& shape) {
  if constexpr (requires { Policy::schedule(shape); }) {
    return Policy::schedule(shape);
  } else {
    return choice_of<Algo> == choice::hierarchical && shape.ordered ? 1 : 0;  // Or a user's.
  }
}

}  // namespace coll::detail
