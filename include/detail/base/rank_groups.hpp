#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

// Lists of ranks, for messages that name the ranks which have something in common.
namespace coll::detail {

/// Ranks, or other numbers, grouped by a text.
using rank_groups = std::map<std::string, std::vector<int>>;

inline std::vector<int> sorted(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

inline bool contains(const std::vector<int>& ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) != ranks.end();
}

}  // namespace coll::detail
