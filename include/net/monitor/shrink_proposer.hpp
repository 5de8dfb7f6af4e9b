#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "membership.hpp"
#include "messages.hpp"
#include "recent_keys.hpp"

namespace coll::detail {

/// The coordinator's side of `shrink`. It is Paxos, with the coordinator's rank as the round: the
/// coordinator hears from every member that is left, proposes what an earlier coordinator proposed
/// or else those members, and makes that final once all of them have stored it. So the coordinator
/// may be lost at any moment.
template <class = void>
class shrink_proposer {
 public:
  explicit shrink_proposer(membership<>& ranks) : ranks_(ranks) {}

  void on_vote(int rank, const shrink_vote& vote) {
    if (!rounds_.contains(vote.successor) && !open(vote)) return;
    round& own = rounds_.at(vote.successor);
    if (!own.ranks.contains(rank)) return;
    own.votes[rank] = vote;
    if (own.is_final) {
      if (vote.is_waiting()) ranks_.tell({rank}, announcement(vote.successor, own));
      return;
    }
    if (vote.is_waiting()) {
      own.waiting_since.try_emplace(rank, clock::now());
    } else {
      own.waiting_since.erase(rank);
    }
    const bool has_answered =
        own.proposal ? vote.accepted_from == ranks_.rank() : vote.is_waiting();
    if (has_answered || vote.status == shrink_status::left) {
      own.awaited.erase(rank);
    } else if (!ranks_.is_gone(rank)) {
      own.awaited.insert(rank);
    }
    if (vote.status == shrink_status::overdue && !std::exchange(own.warned, true))
      ranks_.tell({rank}, encode(topic::warning, "coll: warning: " + diagnose_delay(own).text));
    if (vote.status == shrink_status::given_up) {
      diagnosis late = diagnose_delay(own);
      late.text = concat("coll: ", late.text, " at its deadline (COLL_TIMEOUT)");
      ranks_.tell({rank},
                  encode(topic::shrink_decision, shrink_decision{vote.successor, true, {}, late}));
    }
    review(vote.successor, own);
  }

  void catch_up(int rank) {
    for (const auto& [successor, own] : rounds_) {
      if (!own.is_final && own.ranks.contains(rank)) ranks_.tell({rank}, question(successor, own));
    }
  }

  void stop_waiting_for(int rank) {
    for (auto& [successor, own] : rounds_) {
      own.waiting_since.erase(rank);
      own.awaited.erase(rank);
      review(successor, own);
    }
  }

  /// The ranks that have been inside `shrink` for long enough that all they sent has arrived.
  [[nodiscard]] std::set<int> shrinking() const {
    std::set<int> ranks;
    const clock::time_point cut = clock::now() - std::chrono::milliseconds(100);
    for (const auto& [successor, own] : rounds_) {
      for (const auto& [rank, since] : own.waiting_since) {
        if (since < cut) ranks.insert(rank);
      }
    }
    return ranks;
  }

 private:
  /// One `shrink`. Ranks are in the job's numbers.
  struct round : member_index<> {
    std::uint64_t communicator = 0;
    int_map<int, shrink_vote> votes;
    int_map<int, clock::time_point> waiting_since;
    std::set<int> awaited;
    std::optional<rank_list> proposal;
    bool is_final = false;
    bool warned = false;
  };

  bool open(const shrink_vote& first) {
    if (!first.is_waiting()) return false;
    finished_.trim(rounds_);
    round& own = rounds_[first.successor];
    own.communicator = first.communicator;
    own.add(first.members.members(ranks_.size()));
    for (const int member : own.members) {
      if (!ranks_.is_gone(member)) own.awaited.insert(member);
    }
    ranks_.tell({own.awaited.begin(), own.awaited.end()}, question(first.successor, own));
    return true;
  }

  static std::string announcement(std::uint64_t successor, const round& own) {
    return encode(topic::shrink_decision,
                  shrink_decision{successor, own.is_final, own.proposal.value_or(rank_list{}), {}});
  }

  static std::string question(std::uint64_t successor, const round& own) {
    return own.proposal ? announcement(successor, own)
                        : encode(topic::vote_request, own.communicator, successor);
  }

  void review(std::uint64_t successor, round& own) {
    if (own.is_final || !own.awaited.empty()) return;
    std::vector<int> present;
    std::vector<int> silent;  // In the communicator's numbers.
    for (const int member : own.members) {
      if (ranks_.is_silent(member)) silent.push_back(own.ranks.at(member));
      if (ranks_.is_gone(member)) continue;
      if (own.votes[member].status != shrink_status::left) present.push_back(member);
    }
    if (present.size() <= silent.size()) return refuse(successor, own, present, silent);
    if (own.proposal) {
      own.is_final = true;
      finished_.add(successor);
      own.waiting_since.clear();
    } else {
      own.proposal = rank_list::of(present);
      int latest = -1;
      for (const auto& [member, vote] : own.votes) {
        if (vote.accepted_from <= latest) continue;
        latest = vote.accepted_from;
        own.proposal = vote.accepted;
      }
      for (const int member : present) own.awaited.insert(member);
    }
    ranks_.tell(present, announcement(successor, own));
  }

  /// Refuses for want of a majority. The ranks may try again, once more ranks are known to have
  /// exited.
  void refuse(std::uint64_t successor, round& own, const std::vector<int>& present,
              const std::vector<int>& silent) {
    const diagnosis found{
        errc::peer_lost, silent,
        concat("coll: shrink needs a majority, but has only ", present.size(), " of the ",
               present.size() + silent.size(), " ranks that may be alive\n  ", name_ranks(silent),
               " may be stopped, or cut off and going on without these")};
    for (const int member : present) own.awaited.insert(member);
    own.waiting_since.clear();
    ranks_.tell(present,
                encode(topic::shrink_decision, shrink_decision{successor, true, {}, found}));
  }

  [[nodiscard]] diagnosis diagnose_delay(const round& own) const {
    diagnosis found{errc::timeout, {}, {}};
    int first = -1;
    for (const int member : own.awaited) {
      const shrink_vote* const vote = own.votes.find(member);
      if (vote != nullptr && vote->status == shrink_status::given_up) continue;
      found.ranks.push_back(own.ranks.at(member));
      if (first < 0) first = member;
    }
    found.ranks = sorted(found.ranks);
    found.text = first < 0
                     ? "shrink was still waiting"
                     : concat("shrink was still waiting for ", name_ranks(found.ranks), " (rank ",
                              own.ranks.at(first), ": ", ranks_.identify(first), ")");
    return found;
  }

  membership<>& ranks_;
  int_map<std::uint64_t, round> rounds_;
  recent_keys finished_{32};
};

}  // namespace coll::detail
