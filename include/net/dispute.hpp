#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hearing.hpp"

// Where the ranks' histories part, and who is in the minority there.
namespace coll::detail {

inline std::optional<std::uint64_t> first_difference(const hearing& known) {
  std::map<std::uint64_t, std::uint64_t> hashes;
  std::optional<std::uint64_t> first;
  for (const auto& [rank, told] : known.heard) {
    for (const reported_call& call : told.calls) {
      if (hashes.try_emplace(call.number, call.hash).first->second == call.hash) continue;
      first = std::min(call.number, first.value_or(call.number));
    }
  }
  return first;
}

/// What each rank did as call `number`. One that has run too far ahead to remember did the same as
/// any rank with which it agrees later.
inline std::map<int, const reported_call*> calls_at(const hearing& known, std::uint64_t number) {
  std::vector<std::pair<std::uint64_t, int>> by_age;
  for (const auto& [rank, told] : known.heard) {
    if (told.reached() >= number && !told.calls.empty())
      by_age.emplace_back(told.calls.front().number, rank);
  }
  std::ranges::sort(by_age);
  std::map<std::uint64_t, const reported_call*> led_to;  // By the hash of a later call.
  std::map<int, const reported_call*> made;
  for (const auto& [oldest, rank] : by_age) {
    const std::vector<reported_call>& calls = known.heard.at(rank).calls;
    const auto own = std::ranges::find(calls, number, &reported_call::number);
    const reported_call* const call = own != calls.end() ? &*own : led_to[calls.front().hash];
    if (call == nullptr) continue;
    made[rank] = call;
    for (const reported_call& later : calls) {
      if (later.number >= number) led_to[later.hash] = call;
    }
  }
  return made;
}

inline verdict blame_mismatch(const hearing& known, std::uint64_t number) {
  const std::map<int, const reported_call*> made = calls_at(known, number);
  std::map<std::uint64_t, int> votes;
  for (const auto& [rank, call] : made) ++votes[call->hash];
  // The first of equals has the lowest rank, which settles a tie.
  const auto [spokesman, usual] =
      *std::ranges::max_element(made, {}, [&](auto each) { return votes[each.second->hash]; });

  struct party {
    const reported_call* call;
    std::vector<int> ranks;
  };
  verdict found{errc::mismatch,
                {},
                concat("coll: ranks disagree on call #", number, " of communicator \"",
                       known.heard.at(spokesman).name, "\"")};
  // The culprits follow the majority's first line, so that a report cut short still has both.
  std::vector<party> parties{{usual, {}}};
  std::map<std::pair<std::uint64_t, std::string>, std::size_t> places{
      {{usual->hash, usual->location}, 0}};
  for (const bool at_fault : {true, false}) {
    for (const auto& [rank, call] : made) {
      if ((call->hash != usual->hash) != at_fault) continue;
      const auto [place, is_new] = places.try_emplace({call->hash, call->location}, parties.size());
      if (is_new) parties.push_back({call, {}});
      parties[place->second].ranks.push_back(rank);
      if (at_fault) found.ranks.push_back(rank);
    }
  }

  std::size_t rank_width = 0;
  std::size_t call_width = 0;
  for (const party& each : parties) {
    rank_width = std::max(rank_width, name_ranks(each.ranks).size());
    call_width = std::max(call_width, each.call->text.size());
  }
  const auto padded = [](std::string text, std::size_t width) {
    text.resize(width, ' ');
    return text;
  };
  std::vector<std::string> lines;
  lines.reserve(parties.size());
  for (const party& each : parties) {
    lines.push_back(concat(padded(name_ranks(each.ranks), rank_width), "  ",
                           padded(each.call->text, call_width), "  at ", each.call->location));
  }
  std::vector<std::string> culprits;
  culprits.reserve(found.ranks.size());
  for (const int rank : found.ranks) culprits.push_back("at fault: " + known.identify(rank));
  found.text += hearing::list(lines) + hearing::list(culprits);
  return found;
}

}  // namespace coll::detail
