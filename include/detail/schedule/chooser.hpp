#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "../../coll/policy.hpp"
#include "algorithm.hpp"
#include "collective_rules.hpp"
#include "tuning_table.hpp"

// The policies of `automatic` and `automatic_with`.
namespace coll::detail {

/// Runs the one of `List::algorithms()` that suits the call's shape, so every rank runs the same.
template <class Collective, class List>
struct chooser {
  static constexpr std::string_view name = "automatic";
  static constexpr bool keeps_rank_order = true;

  static algorithm_list algorithms() { return List::algorithms(); }

  static constexpr plan plan_for(const call_shape& shape) {
    return std::is_constant_evaluated() ? plan{} : chosen(shape).plan_for(shape);
  }

  static std::uint32_t schedule(const call_shape& shape) {
    const algorithm& one = chosen(shape);
    const bool follows_layout = !one.is_flat && shape.layout != nullptr;
    return static_cast<std::uint32_t>(one.id) +
           (follows_layout ? static_cast<std::uint32_t>(shape.layout->digest) : 0);
  }

  COLL_POLICY static void run(primitives auto& p) { chosen(p.shape()).run(p); }

 private:
  template <class = void>
  static const algorithm& chosen(const call_shape& shape) {
    return detail::choose(algorithms(), shape, Collective::rules);
  }
};

/// `Automatic::table()`. In the compiled mode it is in the library, with all those policies.
template <class Automatic>
algorithm_list built_in_algorithms();

template <class Automatic>
struct built_in_list {
  static algorithm_list algorithms() { return built_in_algorithms<Automatic>(); }
};

/// A collective's `automatic`. The tuning table's `tunables` must name the same algorithms.
template <class Collective, class... Algos>
struct chooser_among
    : chooser<Collective, built_in_list<typename Collective::template policy<automatic>>> {
  static constexpr std::size_t count = sizeof...(Algos);

  template <class = void>
  static constexpr std::array<algorithm, count> table() {
    return {algorithm_of<Collective::template policy, Algos>()...};
  }
};

/// The built-in algorithms, and then those of `Algos` that the collective has.
template <class Collective, class... Algos>
struct extended_list {
  template <class Algo>
  using policy = typename Collective::template policy<Algo>;

  template <class Algo>
  static constexpr int id_of() {
    if constexpr (defined<policy<Algo>>) return algorithm_id(policy<Algo>::name);
    return -1;
  }

  static constexpr bool is_built_in_name(int id) {
    bool found = id == algorithm_id("automatic") || id == algorithm_id("hierarchical");
    for (const tunable& each : tunables) found |= each.covers(Collective::rules) && each.has(id);
    return found;
  }

  static constexpr bool has_distinct_names() {
    const std::array<int, sizeof...(Algos)> ids{id_of<Algos>()...};
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= 0 && is_built_in_name(ids[i])) return false;
      for (std::size_t j = 0; j < i; ++j) {
        if (ids[i] >= 0 && ids[i] == ids[j]) return false;
      }
    }
    return true;
  }

  static constexpr void check_names() {
    static_assert(has_distinct_names(),
                  "coll: algorithms of your own need names that differ from one another, and from "
                  "those that automatic holds already");
  }

  static algorithm_list algorithms() {
    check_names();
    constexpr std::size_t count = (policy<automatic>::count + ... + defined<policy<Algos>>);
    static const std::array<algorithm, count> all = [] {
      std::array<algorithm, count> joined{};
      std::size_t next = 0;
      for (const algorithm& each : policy<automatic>::algorithms()) joined[next++] = each;
      [[maybe_unused]] const auto add = [&]<class Algo>(Algo*) {
        if constexpr (defined<policy<Algo>>)
          joined[next++] = algorithm_of<Collective::template policy, Algo, true>();
      };
      (add(static_cast<Algos*>(nullptr)), ...);
      return joined;
    }();
    return all;
  }
};

template <class Policy>
inline constexpr algorithm_list (*algorithms_of)() = nullptr;
template <class Policy>
  requires requires {
    { Policy::algorithms() } -> std::same_as<algorithm_list>;
  }
inline constexpr algorithm_list (*algorithms_of<Policy>)() = &Policy::algorithms;

/// Ranks whose operators match can still run different schedules, if only one of the operators
/// commutes. This numbers the schedules, so that the signature shows the difference.
template <class Algo, class Policy>
constexpr std::uint32_t schedule_of(const call_shape& shape) {
  if constexpr (requires { Policy::schedule(shape); }) {
    return Policy::schedule(shape);
  } else {
    return !is_flat_tag<Algo> && shape.ordered ? 1 : 0;
  }
}

}  // namespace coll::detail

#ifndef COLL_SEPARATE_COMPILATION
#include "chooser_impl.hpp"
#endif
