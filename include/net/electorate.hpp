#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "attendance.hpp"
#include "control.hpp"

namespace coll::detail {

/// The hub's side of `shrink`. It is Paxos, with the hub's rank as the round: the hub hears from
/// every member that is left, proposes what an earlier hub proposed or else those members, and
/// makes that final once all of them have stored it. So the hub may be lost at any moment.
class electorate {
 public:
  explicit electorate(attendance& roll) : roll_(roll) {}

  void hear(int rank, const ballot& cast) {
    if (!polls_.contains(cast.successor) && !open(cast)) return;
    poll& own = polls_.at(cast.successor);
    if (!own.ranks.contains(rank)) return;
    own.ballots[rank] = cast;
    if (own.is_final) {
      if (cast.is_willing()) roll_.tell_one(rank, announcement(cast.successor, own));
      return;
    }
    if (cast.is_willing()) {
      own.waiting_since.try_emplace(rank, clock::now());
    } else {
      own.waiting_since.erase(rank);
    }
    const bool has_answered = own.proposal ? cast.accepted_from == roll_.rank() : cast.is_willing();
    if (has_answered || cast.position == stance::left) {
      own.awaited.erase(rank);
    } else if (!roll_.departed().contains(rank)) {
      own.awaited.insert(rank);
    }
    if (cast.position == stance::overdue && !std::exchange(own.warned, true)) {
      roll_.tell_one(rank, encode(topic::warning, "coll: warning: " + blame_delay(own).text));
    }
    if (cast.position == stance::given_up) {
      verdict late = blame_delay(own);
      late.text = concat("coll: ", late.text, " at its deadline (COLL_TIMEOUT)");
      roll_.tell_one(rank, encode(topic::decision, decision{cast.successor, true, {}, late}));
    }
    review(cast.successor, own);
  }

  void greet(int rank) {
    for (const auto& [successor, own] : polls_) {
      if (!own.is_final && own.ranks.contains(rank)) roll_.tell_one(rank, question(successor, own));
    }
  }

  void excuse(int rank) {
    for (auto& [successor, own] : polls_) {
      own.waiting_since.erase(rank);
      own.awaited.erase(rank);
      review(successor, own);
    }
  }

  /// The ranks that have been inside `shrink` for long enough that all they sent has arrived.
  [[nodiscard]] std::set<int> shrinking() const {
    std::set<int> ranks;
    const clock::time_point cut = clock::now() - std::chrono::milliseconds(100);
    for (const auto& [successor, own] : polls_) {
      for (const auto& [rank, since] : own.waiting_since) {
        if (since < cut) ranks.insert(rank);
      }
    }
    return ranks;
  }

 private:
  /// Ranks are the job's.
  struct poll {
    std::uint64_t communicator = 0;
    std::map<int, int> ranks;  ///< To the communicator's.
    std::vector<int> members;
    std::map<int, ballot> ballots;
    std::map<int, clock::time_point> waiting_since;
    std::set<int> awaited;
    std::optional<roster> proposal;
    bool is_final = false;
    bool warned = false;
  };

  bool open(const ballot& first) {
    if (!first.is_willing()) return false;
    poll& own = polls_[first.successor];
    own.communicator = first.communicator;
    own.members = first.members.members(roll_.size());
    for (const int member : own.members) {
      own.ranks.emplace(member, static_cast<int>(own.ranks.size()));
      if (!roll_.departed().contains(member)) own.awaited.insert(member);
    }
    roll_.tell(own.awaited, question(first.successor, own));
    return true;
  }

  static std::string announcement(std::uint64_t successor, const poll& own) {
    return encode(topic::decision,
                  decision{successor, own.is_final, own.proposal.value_or(roster{}), {}});
  }

  static std::string question(std::uint64_t successor, const poll& own) {
    return own.proposal ? announcement(successor, own)
                        : encode(topic::canvass, own.communicator, successor);
  }

  void review(std::uint64_t successor, poll& own) {
    if (own.is_final || !own.awaited.empty()) return;
    std::vector<int> present;
    std::vector<int> silent;  // In the communicator's numbers.
    for (const int member : own.members) {
      if (roll_.is_silent(member)) silent.push_back(own.ranks.at(member));
      if (roll_.departed().contains(member)) continue;
      if (own.ballots[member].position != stance::left) present.push_back(member);
    }
    if (present.size() <= silent.size()) return refuse(successor, own, present, silent);
    if (own.proposal) {
      own.is_final = true;
      own.waiting_since.clear();
    } else {
      const auto latest = std::ranges::max_element(
          own.ballots, {}, [](const auto& each) { return each.second.accepted_from; });
      own.proposal =
          latest->second.accepted_from >= 0 ? latest->second.accepted : roster::of(present);
      own.awaited.insert(present.begin(), present.end());
    }
    roll_.tell(present, announcement(successor, own));
  }

  /// They may try again, once more ranks are known to have exited.
  void refuse(std::uint64_t successor, poll& own, const std::vector<int>& present,
              const std::vector<int>& silent) {
    const verdict found{
        errc::peer_lost, silent,
        concat("coll: shrink needs a majority, but has only ", present.size(), " of the ",
               present.size() + silent.size(), " ranks that may be alive\n  ", name_ranks(silent),
               " may be stopped, or cut off and going on without these")};
    own.awaited.insert(present.begin(), present.end());
    own.waiting_since.clear();
    roll_.tell(present, encode(topic::decision, decision{successor, true, {}, found}));
  }

  [[nodiscard]] verdict blame_delay(const poll& own) const {
    verdict found{errc::timeout, {}, {}};
    int first = -1;
    for (const int member : own.awaited) {
      const auto cast = own.ballots.find(member);
      if (cast != own.ballots.end() && cast->second.position == stance::given_up) continue;
      found.ranks.push_back(own.ranks.at(member));
      if (first < 0) first = member;
    }
    std::ranges::sort(found.ranks);
    found.text = first < 0
                     ? "shrink was still waiting"
                     : concat("shrink was still waiting for ", name_ranks(found.ranks), " (rank ",
                              own.ranks.at(first), ": ", roll_.identify(first), ")");
    return found;
  }

  attendance& roll_;
  std::map<std::uint64_t, poll> polls_;
};

}  // namespace coll::detail
