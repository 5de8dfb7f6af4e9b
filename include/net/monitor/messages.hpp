#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../../detail/base/int_map.hpp"
#include "../../detail/base/serialization.hpp"
#include "../../detail/diagnosis/diagnosis.hpp"
#include "../../detail/diagnosis/fault_evidence.hpp"
#include "../../detail/state/job.hpp"

// The messages between monitors. Each frame is a `topic` and then the fields named beside it.
namespace coll::detail {

enum class topic : std::uint8_t {
  // To the coordinator.
  stall,         ///< stall, rank_list
  fault_report,  ///< fault_report, rank_list
  rank_history,  ///< rank_history
  hashes,        ///< rank_history without its text
  shrink_vote,   ///< shrink_vote
  // From the coordinator.
  hash_request,     ///< a communicator's id
  history_request,  ///< a communicator's id
  diagnosis,        ///< a communicator's id, diagnosis
  warning,          ///< its text
  vote_request,     ///< a communicator's id, and its successor's
  shrink_decision,  ///< shrink_decision
  // Either way. So is the empty frame, which is a heartbeat.
  departures,  ///< vector of departure: the sender is leaving, or has just joined a new coordinator
  losses,      ///< exit_kind, rank_list: these are gone, and the receiver may be among them
  exit_notice,   ///< departure: how to record the sender, should its connection simply end
  fault_notice,  ///< fault_notice
  link_query,    ///< link_query, which the coordinator passes on
  no_senders,    ///< From the coordinator, a communicator's id: all its other members have ended
};

/// A call that has been waiting for a while.
struct stall {
  rank_history history;  ///< Without its text.
  int peer = 0;          ///< May be `any_peer`.
  bool is_transfer = false;
  bool overdue = false;

  static void fields(auto& self, auto& wire) {
    wire(self.history, self.peer, self.is_transfer, self.overdue);
  }
};

/// Whether the writer of a link has sent more than its reader has received. It goes to the writer,
/// and comes back only if so. Ranks are in the job's numbers.
struct link_query {
  std::uint64_t communicator = 0;
  std::uint64_t channel = 0;
  int reader = 0;
  int writer = 0;
  std::uint64_t received = 0;
  bool is_confirmed = false;
  bool awaits_end = true;  ///< It comes back too if the writer has left.

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.channel, self.reader, self.writer, self.received,
         self.is_confirmed, self.awaits_end);
  }
};

/// The job's number for each rank of a communicator, as runs: most take a few bytes at any size.
struct rank_list {
  struct run {
    int first = 0;
    int stride = 0;
    int count = 0;

    static void fields(auto& self, auto& wire) { wire(self.first, self.stride, self.count); }
  };
  std::vector<run> runs;

  static rank_list of(const std::vector<int>& members) {
    rank_list made;
    for (const int member : members) {
      run* const last = made.runs.empty() ? nullptr : &made.runs.back();
      if (last != nullptr && last->count == 1) last->stride = member - last->first;
      if (last != nullptr && last->first + last->count * last->stride == member) {
        ++last->count;
      } else {
        made.runs.emplace_back() = {member, 0, 1};
      }
    }
    return made;
  }

  /// Empty unless they are all ranks of a job of this size.
  [[nodiscard]] std::vector<int> members(std::size_t job_size) const {
    std::vector<int> all;
    for (const run& each : runs) {
      for (std::int64_t i = 0; i < each.count; ++i) {
        const std::int64_t member = each.first + i * each.stride;
        if (static_cast<std::size_t>(member) >= job_size || all.size() == job_size) return {};
        all.push_back(static_cast<int>(member));
      }
    }
    return all;
  }

  static void fields(auto& self, auto& wire) { wire(self.runs); }
};

/// A communicator's members by their numbers in the job, with the way back to their ranks.
template <class = void>
struct member_index {
  std::vector<int> members;
  int_map<int, int> ranks;

  void add(const std::vector<int>& listed) {
    for (const int member : listed) {
      if (ranks.contains(member)) continue;
      ranks[member] = static_cast<int>(members.size());
      members.push_back(member);
    }
  }
};

/// That a rank has gone, and its last calls if it could send them.
struct departure {
  int rank = 0;
  exit_kind how = exit_kind::left;
  std::vector<rank_history> final_histories;

  static void fields(auto& self, auto& wire) { wire(self.rank, self.how, self.final_histories); }
};

/// What the whole job is told of a diagnosis.
struct fault_notice {
  std::uint64_t communicator = 0;
  rank_list members;
  rank_list culprits;
  std::string text;

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.members, self.culprits, self.text);
  }
};

/// Where a rank stands on a `shrink`.
enum class shrink_status : std::uint8_t { absent, left, waiting, overdue, given_up };

/// One rank's part in a `shrink`. `successor` is the id that the new communicator will have.
struct shrink_vote {
  std::uint64_t communicator = 0;
  std::uint64_t successor = 0;
  rank_list members;
  shrink_status status = shrink_status::absent;
  int accepted_from = -1;  ///< The latest coordinator whose proposal it has stored.
  rank_list accepted;

  [[nodiscard]] bool is_waiting() const {
    return status == shrink_status::waiting || status == shrink_status::overdue;
  }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.successor, self.members, self.status, self.accepted_from,
         self.accepted);
  }
};

struct shrink_decision {
  std::uint64_t successor = 0;
  bool is_final = false;
  rank_list survivors;
  diagnosis refusal;  ///< Has no text unless there is one.

  static void fields(auto& self, auto& wire) {
    wire(self.successor, self.is_final, self.survivors, self.refusal);
  }
};

}  // namespace coll::detail
