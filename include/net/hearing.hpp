#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "../detail/text.hpp"
#include "control.hpp"

namespace coll::detail {

/// All that the hub has learnt about one communicator. Ranks are that communicator's own.
struct hearing {
  /// An earlier error that a rank was given, through no fault of its own.
  struct aftermath {
    std::vector<int> origin;  ///< Those of its culprits that are members here.
    bool is_fresh = false;
    std::string text;
  };

  std::uint64_t communicator = 0;
  std::map<int, int> ranks;  ///< From the job's number for each member to its rank.
  std::vector<std::string> places;
  std::map<int, fate> departed;
  std::map<int, testimony> heard;
  std::set<int> shrinking;
  std::map<int, aftermath> troubled;
  seconds silence_timeout{};

  [[nodiscard]] bool is_rank(int rank) const {
    return static_cast<std::size_t>(rank) < places.size();
  }

  [[nodiscard]] std::string identify(int rank) const {
    return concat("rank ", rank, " (", places[static_cast<std::size_t>(rank)], ")");
  }

  [[nodiscard]] std::string progress(int rank) const {
    const auto told = heard.find(rank);
    if (told == heard.end() || told->second.calls.empty()) return "before its first call";
    const reported_call& last = told->second.calls.back();
    return concat("after call #", last.number, ", ", last.text, " at ", last.location);
  }

  /// The ranks not known to have begun this call.
  [[nodiscard]] std::vector<int> not_at(std::uint64_t call) const {
    std::vector<int> late;
    for (int rank = 0; is_rank(rank); ++rank) {
      const auto told = heard.find(rank);
      if (told == heard.end() || told->second.reached() < call) late.push_back(rank);
    }
    return late;
  }

  /// Calls `use(rank, wait)` for each call of this communicator that holds up its caller.
  template <class Use>
  void for_each_wait(const Use& use) const {
    for (const auto& [rank, told] : heard) {
      for (const reported_wait& wait : told.waits) {
        if (wait.communicator == communicator && !wait.background) use(rank, wait);
      }
    }
  }

  /// A report's indented lines, cut short if they are many.
  static std::string list(const std::vector<std::string>& lines) {
    constexpr std::size_t most_lines = 8;
    std::string text;
    for (std::size_t i = 0; i < std::min(lines.size(), most_lines); ++i) text += "\n  " + lines[i];
    if (lines.size() > most_lines) text += concat("\n  and ", lines.size() - most_lines, " more");
    return text;
  }
};

}  // namespace coll::detail
