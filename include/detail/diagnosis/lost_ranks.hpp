#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../base/rank_groups.hpp"
#include "../state/job.hpp"
#include "diagnosis.hpp"
#include "fault_evidence.hpp"

namespace coll::detail {

/// Finds the ranks that are gone although they were still needed. One failure often makes other
/// ranks exit too, so it follows each exit back to the rank that started it.
template <class = void>
class lost_ranks {
 public:
  /// `report` is what a rank has reported, or null.
  lost_ranks(const fault_evidence<>& known, const fault_report* report)
      : known_(known), report_(report), needed_(report ? report->call : 0) {
    known.for_each_wait([this](int rank, const reported_wait& wait) {
      needed_ = std::max(needed_, wait.number);
      const int* const peer = known_.ranks.find(wait.peer);
      if (wait.number == 0 && peer != nullptr) awaited_.insert(*peer);
      if (wait.peer == any_peer && !known_.shrinking.empty() && known_.senders_to(rank).empty())
        awaited_.insert(known_.shrinking.begin(), known_.shrinking.end());
    });
  }

  /// Empty if no rank is lost.
  [[nodiscard]] std::optional<diagnosis> diagnose() const {
    std::vector<int> lost;
    int_map<int, bool> is_listed;
    const auto list = [&](int rank) {
      if (!std::exchange(is_listed[rank], true)) lost.push_back(rank);
    };
    for (int rank = 0; known_.is_rank(rank); ++rank) {
      if (is_missed(rank)) list(rank);
    }
    if (lost.empty()) return std::nullopt;
    std::vector<int> suspects;
    rank_groups followers;
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
    for (std::size_t next = 0; next < lost.size(); ++next) {
      const int rank = lost[next];
      const std::vector<int> origin = origin_of(rank);
      if (origin.empty()) suspects.push_back(rank);
      for (const int other : origin) list(other);
      if (const auto* earlier = known_.earlier_errors.find(rank))
        followers[earlier->text].push_back(rank);
    }
    suspects = sorted(suspects.empty() ? lost : suspects);

    evidence best = evidence::indirect;
    for (const int rank : suspects) best = std::max(best, evidence_on(rank));
    diagnosis found{errc::peer_lost, {}, {}};
    indented_lines culprits;
    indented_lines others;
    for (const int rank : suspects) {
      if (evidence_on(rank) == best) {
        found.ranks.push_back(rank);
        culprits.add(known_.identify(rank) + end_of(rank));
      } else if (exit_of(rank) != exit_kind::left) {
        others.add(known_.identify(rank) + " is gone too, perhaps in consequence");
      }
    }
    indented_lines notes;
    for (const auto& [text, ranks] : followers)
      notes.add(concat(name_ranks(sorted(ranks)), " stopped after this error: ", text));
    found.text = concat("coll: lost ", name_ranks(found.ranks), culprits.text(), notes.text(),
                        others.text(), where_seen());
    return found;
  }

  /// How a rank has gone, as the rest of a sentence about it.
  [[nodiscard]] std::string end_of(int rank) const {
    const bool has_answered = known_.histories.contains(rank);
    if (!known_.departed.contains(rank)) {
      if (known_.shrinking.contains(rank)) return " has called shrink " + known_.progress(rank);
      if (lacks_senders() && known_.is_closing(rank)) return " has called close";
      return had_fresh_error(rank) && !has_answered ? " does not answer"
                                                    : " caused an error that stopped others";
    }
    const exit_kind how = exit_of(rank);
    if (how == exit_kind::left)
      return has_answered ? " left " + known_.progress(rank) : " has ended";
    if (how == exit_kind::died) return " died, or exited without destroying its communicator";
    if (how != exit_kind::silent) return " is gone: how is not known";
    return concat(" has been silent for ", known_.silence_timeout,
                  " (COLL_SILENCE_TIMEOUT): it is stopped or cut off");
  }

 private:
  /// How strongly the evidence points to a lost rank whose exit no other member explains.
  enum class evidence : std::uint8_t {
    indirect,  ///< It had just been given an error, through the fault of a rank that is no member.
    unseen,    ///< How it went, and why, was lost with an earlier coordinator.
    firm,
  };

  /// Whether the report is of a receive from any source that no rank is left to serve.
  [[nodiscard]] bool lacks_senders() const {
    return report_ && report_->awaits_any && report_->code == errc::peer_lost;
  }

  /// Whether a rank is gone that was still needed.
  [[nodiscard]] bool is_missed(int rank) const {
    if (lacks_senders()) return rank != report_->reporter;
    const rank_history* const history = known_.histories.find(rank);
    const bool too_soon = history != nullptr && history->reached() < needed_;
    const bool is_suspect = report_ && report_->code == errc::peer_lost && report_->suspect == rank;
    if (!known_.departed.contains(rank)) {
      // One that was just given an error, and has dropped its link and answers no more, is ending.
      if (is_suspect && history == nullptr && had_fresh_error(rank)) return true;
      return known_.shrinking.contains(rank) && (too_soon || awaited_.contains(rank));
    }
    const exit_kind how = exit_of(rank);
    return how == exit_kind::died || how == exit_kind::silent ||
           (how == exit_kind::left && too_soon) || is_suspect;
  }

  [[nodiscard]] bool had_fresh_error(int rank) const {
    return known_.earlier_errors.contains(rank) && known_.earlier_errors.at(rank).is_fresh;
  }

  /// A rank that has not departed counts as having left.
  [[nodiscard]] exit_kind exit_of(int rank) const {
    return known_.departed.contains(rank) ? known_.departed.at(rank) : exit_kind::left;
  }

  /// The ranks whose fault made this one stop; none if the fault is its own.
  [[nodiscard]] std::vector<int> origin_of(int rank) const {
    const auto* const earlier = known_.earlier_errors.find(rank);
    if (earlier == nullptr || exit_of(rank) == exit_kind::silent) return {};
    // A rank may well get over an error, and later die of something else.
    const bool is_likely = earlier->is_fresh && exit_of(rank) != exit_kind::died;
    std::vector<int> origin;
    for (const int other : earlier->origin) {
      if (is_likely || known_.departed.contains(other)) origin.push_back(other);
    }
    return origin;
  }

  [[nodiscard]] evidence evidence_on(int rank) const {
    const exit_kind how = exit_of(rank);
    if (how != exit_kind::silent && had_fresh_error(rank) &&
        known_.earlier_errors.at(rank).origin.empty())
      return evidence::indirect;
    if (how != exit_kind::vanished || lacks_senders()) return evidence::firm;
    for (const auto& [other, earlier] : known_.earlier_errors) {
      if (contains(earlier.origin, rank)) return evidence::firm;
    }
    return evidence::unseen;
  }

  [[nodiscard]] std::string where_seen() const {
    if (report_) return "\n  seen as: " + report_->text.substr(report_->text.find(' ') + 1);
    std::string text;
    known_.for_each_wait([&](int rank, const reported_wait& wait) {
      if (text.empty()) text = concat("\n  rank ", rank, " was waiting in ", wait.text);
    });
    return text;
  }

  const fault_evidence<>& known_;
  const fault_report* report_;
  std::uint64_t needed_;   ///< The latest collective in which a rank is waiting.
  std::set<int> awaited_;  ///< By point-to-point calls.
};

}  // namespace coll::detail
