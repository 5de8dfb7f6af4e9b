#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "../base/int_map.hpp"
#include "../base/json_string.hpp"
#include "../base/rank_groups.hpp"
#include "../base/serialization.hpp"
#include "rank_history.hpp"

namespace coll::detail {

/// What `error::history()` returns. Ranks whose calls are the same share a group, and the culprits'
/// groups come first. Every rank gets a copy, so later groups show only their last call.
template <class = void>
std::string write_history(const int_map<int, rank_history>& histories,
                          const std::vector<int>& culprits) {
  constexpr int most_in_full = 64;
  rank_groups by_calls;
  stable_list<const std::vector<int>*> groups;
  for (const bool at_fault : {true, false}) {
    for (const auto& [rank, history] : histories) {
      if (std::binary_search(culprits.begin(), culprits.end(), rank) != at_fault) continue;
      std::vector<int>& group = by_calls[encode(history.calls)];
      if (group.empty()) groups.append(&group);
      group.push_back(rank);
    }
  }

  std::string json = "[";
  const auto comma = [&json] { return json.back() == '[' ? "" : ","; };
  for (const auto& [index, group] : groups) {
    json += concat(comma(), R"({"calls":[)");
    const std::vector<reported_call>& calls = histories.at(group->front()).calls;
    for (const reported_call& call : calls) {
      if (index >= most_in_full && &call != &calls.back()) continue;
      json += concat(comma(), R"({"call":)", json_string(call.text), R"(,"location":)",
                     json_string(call.location), R"(,"number":)", call.number, "}");
    }
    json += R"(],"ranks":[)";
    for (const int rank : sorted(*group)) json += concat(comma(), rank);
    json += "]}";
  }
  return json + "]";
}

/// Adds this rank's own history to an error that no coordinator has investigated.
template <class = void>
error with_own_history(const error& fault, const call_history& history, int rank) {
  int_map<int, rank_history> own;
  own[rank] = read_history(history, true);
  return {fault.code(), fault.ranks(), fault.what(), write_history(own, {})};
}

}  // namespace coll::detail
