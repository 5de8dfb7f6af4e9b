#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "control.hpp"

namespace coll::detail {

/// What `error::history()` returns. Ranks whose calls are the same share a group, and the culprits'
/// groups come first. Every rank gets a copy, so later groups show only their last call.
inline std::string write_history(const std::map<int, testimony>& heard,
                                 const std::vector<int>& culprits) {
  constexpr std::size_t most_in_full = 64;
  std::vector<std::vector<int>> groups;
  std::map<std::string, std::size_t> places;
  const auto add = [&](int rank, const testimony& told) {
    const auto [place, is_new] = places.try_emplace(encode(told.calls), groups.size());
    (is_new ? groups.emplace_back() : groups[place->second]).push_back(rank);
  };
  for (const bool at_fault : {true, false}) {
    for (const auto& [rank, told] : heard) {
      if (std::ranges::binary_search(culprits, rank) == at_fault) add(rank, told);
    }
  }

  using json = nlohmann::json;
  json listed = json::array();
  for (std::vector<int>& ranks : groups) {
    std::ranges::sort(ranks);
    std::span<const reported_call> shown = heard.at(ranks.front()).calls;
    if (listed.size() >= most_in_full && !shown.empty()) shown = shown.last(1);
    json calls = json::array();
    for (const reported_call& call : shown) {
      calls.push_back({{"number", call.number}, {"call", call.text}, {"location", call.location}});
    }
    listed.push_back({{"ranks", ranks}, {"calls", std::move(calls)}});
  }
  return listed.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// For an error that no hub has looked into.
inline error with_own_history(const error& fault, const ledger& book, int rank) {
  return {fault.code(), fault.ranks(), fault.what(),
          write_history({{rank, testify(book, true)}}, {})};
}

}  // namespace coll::detail
