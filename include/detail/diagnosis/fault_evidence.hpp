#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "../base/int_map.hpp"
#include "../base/text.hpp"
#include "rank_history.hpp"

namespace coll::detail {

/// How a rank has gone, from the most certain to the least.
enum class exit_kind : std::uint8_t {
  left,      ///< It announced that it was leaving.
  died,      ///< Its connection ended without that.
  vanished,  ///< It was gone when a monitor tried to reach it; nobody saw how.
  silent,    ///< It may be alive, but has been evicted for its silence.
};

/// The indented lines of an error's text. If there are many, the first few.
class indented_lines {
 public:
  void add(std::string_view line) {
    if (++count_ <= most) text_ += concat("\n  ", line);
  }

  [[nodiscard]] std::string text() const {
    return count_ <= most ? text_ : concat(text_, "\n  and ", count_ - most, " more");
  }

 private:
  static constexpr int most = 8;

  int count_ = 0;
  std::string text_;
};

/// All that the coordinator has learnt about one communicator. Ranks are that communicator's own.
template <class = void>
struct fault_evidence {
  /// An error that a rank was given earlier, through no fault of its own.
  struct earlier_error {
    std::vector<int> origin;  ///< Those of its culprits that are members here.
    bool is_fresh = false;
    std::string text;
  };

  std::uint64_t communicator = 0;
  int_map<int, int> ranks;             ///< From the job's number for each member to its rank.
  std::vector<std::string> processes;  ///< Each rank's host and pid.
  int_map<int, exit_kind> departed;
  int_map<int, rank_history> histories;  ///< Of the ranks that have answered.
  std::set<int> shrinking;
  int_map<int, earlier_error> earlier_errors;
  seconds silence_timeout{};

  [[nodiscard]] bool is_rank(int rank) const {
    return static_cast<std::size_t>(rank) < processes.size();
  }

  [[nodiscard]] std::string identify(int rank) const {
    return concat("rank ", rank, " (", processes[static_cast<std::size_t>(rank)], ")");
  }

  [[nodiscard]] std::string progress(int rank) const {
    const rank_history* const history = histories.find(rank);
    if (history == nullptr || history->calls.empty()) return "before its first call";
    const reported_call& last = history->calls.back();
    return concat("after call #", last.number, ", ", last.text, " at ", last.location);
  }

  [[nodiscard]] bool is_closing(int rank) const {
    return histories.contains(rank) && histories.at(rank).closing;
  }

  /// The ranks, but for `receiver`, that may yet send it a point-to-point message.
  [[nodiscard]] std::vector<int> senders_to(int receiver) const {
    std::vector<int> senders;
    for (int rank = 0; is_rank(rank); ++rank) {
      if (rank != receiver && !departed.contains(rank) && !is_closing(rank) &&
          !shrinking.contains(rank))
        senders.push_back(rank);
    }
    return senders;
  }

  /// The ranks that are still there, and are not known to have begun this call.
  [[nodiscard]] std::vector<int> late_for(std::uint64_t call) const {
    std::vector<int> late;
    for (int rank = 0; is_rank(rank); ++rank) {
      const rank_history* const history = histories.find(rank);
      if (!departed.contains(rank) && (!history || history->reached() < call)) late.push_back(rank);
    }
    return late;
  }

  /// Calls `use(rank, wait)` for each call of this communicator that holds up its caller.
  template <class Use>
  void for_each_wait(const Use& use) const {
    for (const auto& [rank, history] : histories) {
      for (const reported_wait& wait : history.waits) {
        if (wait.communicator == communicator && !wait.background) use(rank, wait);
      }
    }
  }
};

}  // namespace coll::detail
