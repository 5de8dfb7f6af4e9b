#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "../../coll/policy.hpp"
#include "../base/hash.hpp"
#include "collective_rules.hpp"
#include "cost_model.hpp"
#include "costs.hpp"
#include "step.hpp"

// A policy without its type, and the choice among several.
namespace coll::detail {

/// What stands for a name in `call_shape::tuned`. Case and spaces do not count.
constexpr int algorithm_id(std::string_view name) {
  std::uint64_t hash = 1;
  for (const char letter : name) {
    const int lowered = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    if (letter != ' ') hash = mix(hash, static_cast<unsigned char>(lowered));
  }
  return static_cast<int>(hash >> 33);
}

struct algorithm {
  std::string_view name;
  int id;
  bool keeps_rank_order;
  /// Its steps depend on where the ranks are only through whether there is one host, if its
  /// operator needs the rank order.
  bool is_flat;
  bool is_users;
  plan (*plan_for)(const call_shape&);
  cost (*cost_for)(const call_shape&);  ///< Null if it states none.
  /// Null, or false where a simpler algorithm is the same, is known to be faster, or is safer.
  bool (*may_win)(const call_shape&);
  void (*run)(verbs<step_sink>&);

  [[nodiscard]] bool can_serve(const call_shape& shape) const {
    return keeps_rank_order || !shape.ordered;
  }
  [[nodiscard]] bool competes(const call_shape& shape) const {
    return can_serve(shape) && (may_win == nullptr || may_win(shape));
  }
};

/// Those of one collective. The first is `direct`, if there are several.
using algorithm_list = std::span<const algorithm>;

template <class Algo>
inline constexpr bool is_flat_tag = std::same_as<Algo, ring> || std::same_as<Algo, tree> ||
                                    std::same_as<Algo, direct> || std::same_as<Algo, butterfly>;

template <template <class> class Policy, class Algo, bool IsUsers = false>
constexpr algorithm algorithm_of() {
  using policy = Policy<Algo>;
  algorithm made{policy::name,
                 algorithm_id(policy::name),
                 keeps_order<policy>,
                 is_flat_tag<Algo>,
                 IsUsers,
                 &plan_of<policy>,
                 nullptr,
                 nullptr,
                 &run_policy<policy>};
  if constexpr (states_cost<policy>) made.cost_for = &cost_of<policy>;
  if constexpr (!IsUsers && requires { policy::may_win; }) made.may_win = &policy::may_win;
  return made;
}

/// What the model expects of an algorithm for one call.
struct estimate {
  cost stated;
  std::size_t slices;
  std::uint64_t nanoseconds;
  bool has_many_links;

  [[nodiscard]] std::uint64_t score() const {
    return has_many_links ? 2 * nanoseconds : nanoseconds;
  }
};

/// The algorithm must state a cost.
inline estimate estimate_of(const algorithm& one, const call_shape& whole, cutting cut) {
  const call_shape shape = within_range(whole);
  const cost stated = one.cost_for(shape);
  const frame call{{}, {}, shape.bytes, cut, nullptr};
  const std::size_t slices = slice_on_host(call, shape, one.plan_for(shape), 1, false).slices(call);
  return {stated, slices, predict(stated, shape, slices), has_many_links(stated, shape)};
}

/// Whether the model has no say among the built-in algorithms. A long scan needs a ring even so.
constexpr bool is_settled(const call_rules& rules, const call_shape& shape) {
  if (rules.is_scan()) return shape.ranks <= 2;
  return is_few(shape) || (rules.reduces() && is_few_on_loopback(shape));
}

/// The one that the model expects to be fastest, and of equals the first.
[[gnu::noinline]] inline const algorithm& cheapest(algorithm_list all, const call_shape& shape,
                                                   const call_rules& rules) {
  const algorithm* best = &all.front();
  std::uint64_t least = ~std::uint64_t{};
  for (const algorithm& each : all) {
    if (each.cost_for == nullptr || !each.competes(shape)) continue;
    if (is_settled(rules, shape) && !each.is_users && &each != &all.front()) continue;
    const std::uint64_t score = estimate_of(each, shape, rules.cut).score();
    if (score < least) best = &each;
    least = smaller(least, score);
  }
  return *best;
}

/// `shape.tuned` wins, unless it would lose the rank order or round more than once.
inline const algorithm& choose(algorithm_list all, const call_shape& shape,
                               const call_rules& rules) {
  if (must_round_once(shape)) return all.front();
  for (const algorithm& each : all) {
    if (each.id == shape.tuned && each.can_serve(shape)) return each;
  }
  return cheapest(all, shape, rules);
}

}  // namespace coll::detail
