#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "../schedule/collective_rules.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/signature.hpp"

namespace coll::detail {

/// In the order of `choice`.
inline constexpr std::array<std::string_view, 5> choice_names{"ring", "tree", "direct", "butterfly",
                                                              "hierarchical"};

/// A collective that a table can tune, and the algorithms that its `automatic` holds.
struct tunable {
  call_rules rules;
  std::string_view algorithms;

  [[nodiscard]] constexpr bool has(choice algorithm) const {
    return algorithms.find(choice_names[static_cast<std::size_t>(algorithm)]) != algorithms.npos;
  }

  /// Its `_v` form has the same policies, unless only pairs of ranks know the lengths.
  [[nodiscard]] constexpr bool covers(const call_rules& other) const {
    return rules.gives == other.gives && rules.cut == other.cut && rules.input == other.input &&
           rules.output == other.output;
  }
};

inline constexpr std::array<tunable, 11> tunables{
    {{all_reduce_call::rules, "direct, ring, tree, butterfly, hierarchical"},
     {reduce_call::rules, "direct, ring, tree, hierarchical"},
     {reduce_scatter_call::rules, "direct, ring, tree, butterfly"},
     {inclusive_scan_call::rules, "direct, ring, butterfly"},
     {exclusive_scan_call::rules, "direct, ring, butterfly"},
     {broadcast_call::rules, "direct, ring, tree, hierarchical"},
     {all_gather_call::rules, "direct, ring, butterfly, hierarchical"},
     {gather_call::rules, "direct, tree"},
     {scatter_call::rules, "direct, tree"},
     {all_to_all_call::rules, "direct, ring, butterfly"},
     {barrier_call::rules, "direct, butterfly"}}};

/// What COLL_TUNING asks of `automatic`. The first rule that fits a call holds.
struct tuning_table {
  struct rule {
    std::size_t collective = 0;  ///< In `tunables`.
    choice algorithm{};
    int ranks = 0;  ///< 0 for any, as with `hosts`.
    int hosts = 0;
    std::size_t up_to = std::numeric_limits<std::size_t>::max();
  };

  std::vector<rule> rules;

  /// For `call_shape::tuned`. The shape's own hosts may be runs of ranks.
  [[nodiscard]] int look_up(const call_rules& called, const call_shape& shape, int hosts) const {
    for (const rule& each : rules) {
      const bool fits = tunables[each.collective].covers(called) && shape.bytes <= each.up_to &&
                        (each.ranks == 0 || each.ranks == shape.ranks) &&
                        (each.hosts == 0 || each.hosts == hosts);
      if (fits) return static_cast<int>(each.algorithm);
    }
    return -1;
  }

  /// The same for tables that differ only in how they are written.
  [[nodiscard]] std::string label() const {
    std::uint64_t hash = 1;
    for (const rule& each : rules) {
      hash = mix(mix(hash, each.collective), static_cast<std::uint64_t>(each.algorithm));
      hash = mix(mix(hash, static_cast<unsigned>(each.ranks)), static_cast<unsigned>(each.hosts));
      hash = mix(hash, each.up_to);
    }
    return concat("table #", hash % 1'000'000'000, " of ", rules.size(), " rules");
  }
};

}  // namespace coll::detail
