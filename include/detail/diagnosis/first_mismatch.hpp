#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis.hpp"
#include "fault_evidence.hpp"

// Finds the first call on which the ranks' histories differ, and who is in the minority there.
namespace coll::detail {

template <class = void>
std::optional<std::uint64_t> first_difference(const fault_evidence<>& known) {
  int_map<std::uint64_t, std::uint64_t> hashes;
  std::optional<std::uint64_t> first;
  for (const auto& [rank, history] : known.histories) {
    for (const reported_call& call : history.calls) {
      if (hashes.try_emplace(call.number, call.hash) == call.hash) continue;
      first = std::min(call.number, first.value_or(call.number));
    }
  }
  return first;
}

/// What each rank did as call `number`. One that has run too far ahead to remember did the same as
/// any rank with which it agrees later.
template <class = void>
int_map<int, const reported_call*> calls_at(const fault_evidence<>& known, std::uint64_t number) {
  int_map<std::uint64_t, std::vector<int>> by_oldest_call;
  for (const auto& [rank, history] : known.histories) {
    if (history.reached() >= number && !history.calls.empty())
      by_oldest_call[history.calls.front().number].push_back(rank);
  }
  int_map<std::uint64_t, const reported_call*> led_to;  // By the hash of a later call.
  int_map<int, const reported_call*> made;
  for (const auto& [oldest, ranks] : by_oldest_call) {
    for (const int rank : ranks) {
      const std::vector<reported_call>& calls = known.histories.at(rank).calls;
      const reported_call* call = oldest > number ? led_to[calls.front().hash] : nullptr;
      for (const reported_call& each : calls) {
        if (each.number == number) call = &each;
        if (call != nullptr) made[rank] = led_to[each.hash] = call;
      }
    }
  }
  return made;
}

/// The rank that speaks for the majority. Of groups of equal size, the lowest rank's wins.
template <class = void>
int majority_rank(const int_map<int, const reported_call*>& made) {
  int_map<std::uint64_t, int> votes;
  for (const auto& [rank, call] : made) ++votes[call->hash];
  int best = made.front().key;
  for (const auto& [rank, call] : made) {
    if (votes[call->hash] > votes[made.at(best)->hash]) best = rank;
  }
  return best;
}

template <class = void>
diagnosis diagnose_mismatch(const fault_evidence<>& known, std::uint64_t number) {
  const int_map<int, const reported_call*> made = calls_at(known, number);
  const int speaker = majority_rank(made);
  const reported_call& usual = *made.at(speaker);
  diagnosis found{errc::mismatch,
                  {},
                  concat("coll: ranks disagree on call #", number, " of communicator \"",
                         known.histories.at(speaker).name, "\"")};

  // One row for each call and source line. The culprits' rows follow the majority's first, so that
  // a report that is cut short still has both.
  stable_list<std::vector<int>> rows;
  int_map<std::uint64_t, std::vector<int>*> row_of;
  row_of[mix(usual.hash, usual.location)] = &rows.append();
  indented_lines culprits;
  for (const bool at_fault : {true, false}) {
    for (const auto& [rank, call] : made) {
      if ((call->hash != usual.hash) != at_fault) continue;
      std::vector<int>*& row = row_of[mix(call->hash, call->location)];
      if (row == nullptr) row = &rows.append();
      row->push_back(rank);
      if (!at_fault) continue;
      found.ranks.push_back(rank);
      culprits.add("at fault: " + known.identify(rank));
    }
  }

  std::size_t rank_width = 0;
  std::size_t call_width = 0;
  for (const auto& [index, ranks] : rows) {
    rank_width = std::max(rank_width, name_ranks(ranks).size());
    call_width = std::max(call_width, made.at(ranks.front())->text.size());
  }
  indented_lines table;
  for (const auto& [index, ranks] : rows) {
    const reported_call& call = *made.at(ranks.front());
    std::string line = name_ranks(ranks);
    line.resize(rank_width + 2, ' ');
    line.append(call.text).resize(rank_width + 2 + call_width, ' ');
    table.add(concat(line, "  at ", call.location));
  }
  found.text += concat(table.text(), culprits.text());
  return found;
}

}  // namespace coll::detail
