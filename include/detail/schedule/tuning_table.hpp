#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "../base/hash.hpp"
#include "../base/text.hpp"
#include "algorithm.hpp"
#include "collective_rules.hpp"
#include "cost_model.hpp"

namespace coll::detail {

/// A collective that a table can tune.
struct tunable {
  call_rules rules;
  /// The algorithms that its `automatic` holds, with "; " between them. They are named again here
  /// so that reading a table compiles no policy.
  std::string_view algorithms;
  std::string_view hierarchical{};  ///< What that word alone stands for.

  /// Its `_v` form has the same policies, unless only pairs of ranks know the lengths.
  [[nodiscard]] constexpr bool covers(const call_rules& other) const {
    return rules.gives == other.gives && rules.cut == other.cut && rules.input == other.input &&
           rules.output == other.output;
  }

  [[nodiscard]] constexpr bool has(int id) const {
    for (std::size_t start = 0; start < algorithms.size();) {
      const std::size_t end = smaller(algorithms.find(';', start), algorithms.size());
      if (algorithm_id(algorithms.substr(start, end - start)) == id) return true;
      start = end + 1;
    }
    return false;
  }
};

inline constexpr std::array<tunable, 11> tunables{
    {{all_reduce_call::rules,
      "direct; ring; tree; butterfly; circulant; numa; hierarchical<tree, butterfly>; "
      "hierarchical<numa, butterfly>; hierarchical<numa, ring>; hierarchical<numa, circulant>; "
      "multilane<direct, direct>; multilane<direct, ring>; multilane<direct, butterfly>; "
      "multilane<direct, circulant>",
      "hierarchical<tree, butterfly>"},
     {reduce_call::rules,
      "direct; tree; ring; two_trees; numa; hierarchical<tree, tree>; hierarchical<numa, tree>; "
      "multilane<direct, tree>; multilane<direct, ring>; multilane<direct, two_trees>",
      "hierarchical<tree, tree>"},
     {reduce_scatter_call::rules,
      "direct; ring; tree; butterfly; doubling; multilane<direct, direct>; "
      "multilane<direct, ring>; multilane<direct, butterfly>"},
     {inclusive_scan_call::rules, "direct; ring; butterfly"},
     {exclusive_scan_call::rules, "direct; ring; butterfly"},
     {broadcast_call::rules,
      "direct; tree; ring; two_trees; numa; hierarchical<tree, tree>; hierarchical<numa, tree>; "
      "multilane<direct, ring>; multilane<direct, two_trees>",
      "hierarchical<tree, tree>"},
     {all_gather_call::rules,
      "direct; ring; butterfly; hierarchical<tree, butterfly>; multilane<direct, ring>; "
      "multilane<direct, butterfly>",
      "hierarchical<tree, butterfly>"},
     {gather_call::rules, "direct; tree"},
     {scatter_call::rules, "direct; tree"},
     {all_to_all_call::rules, "direct; ring; butterfly; multilane<direct, direct>"},
     {barrier_call::rules, "direct; butterfly; numa; hierarchical<numa, butterfly>"}}};

/// What COLL_TUNING asks of `automatic`. The first rule that fits a call holds, and if none does
/// the model chooses.
struct tuning_table {
  struct rule {
    std::size_t collective = 0;  ///< In `tunables`.
    int algorithm = -1;          ///< See algorithm_id().
    int ranks = 0;               ///< 0 for any, as with `hosts`.
    int hosts = 0;
    std::size_t up_to = std::numeric_limits<std::size_t>::max();
    bool is_users = false;  ///< It fits only a call that lists its algorithm.
  };

  std::vector<rule> rules;
  cost_model model{};

  /// For `call_shape::tuned`. The shape's own hosts may be runs of ranks.
  [[nodiscard]] int look_up(const call_rules& called, const call_shape& shape, int hosts,
                            algorithm_list listed) const {
    for (const rule& each : rules) {
      bool is_held = !each.is_users;
      for (const algorithm& one : listed) is_held |= one.id == each.algorithm;
      const bool fits = tunables[each.collective].covers(called) && shape.bytes <= each.up_to &&
                        (each.ranks == 0 || each.ranks == shape.ranks) &&
                        (each.hosts == 0 || each.hosts == hosts);
      if (fits && is_held) return each.algorithm;
    }
    return -1;
  }

  /// The same for tables that differ only in how they are written.
  [[nodiscard]] std::string label() const {
    std::uint64_t hash = 1;
    for (const rule& each : rules) {
      hash = mix(mix(hash, each.collective), static_cast<unsigned>(each.algorithm));
      hash = mix(mix(hash, static_cast<unsigned>(each.ranks)), static_cast<unsigned>(each.hosts));
      hash = mix(hash, each.up_to);
    }
    for (const level_prices& each : model.levels) {
      hash = mix(mix(hash, each.latency), each.overhead);
      hash = mix(mix(hash, each.rank_bandwidth), each.shared_bandwidth);
    }
    return concat("table #", hash % 1'000'000'000, " of ", rules.size(), " rules");
  }
};

}  // namespace coll::detail
