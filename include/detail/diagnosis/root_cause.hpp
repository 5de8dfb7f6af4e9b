#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "first_mismatch.hpp"
#include "lost_ranks.hpp"

namespace coll::detail {

/// Decides what went wrong and who is at fault, from the evidence alone. It sends nothing and reads
/// no clock.
template <class = void>
class root_cause {
 public:
  /// `report` is what a rank has reported. If it is null, there may be no fault at all.
  root_cause(const fault_evidence<>& known, const fault_report* report)
      : known_(known),
        report_(report),
        mismatch_at_(first_difference(known)),
        lost_(known, report) {}

  /// Whether ranks that are still on their way could change the diagnosis.
  [[nodiscard]] bool wants_more() const {
    if (report_ && report_->is_own_fault) return false;
    if (mismatch_at_) return !known_.late_for(*mismatch_at_).empty();
    return report_ && report_->code == errc::peer_lost && report_->partner < 0 &&
           !report_->awaits_any && !known_.departed.contains(report_->suspect);
  }

  /// The deepest cause comes first: a mismatch makes ranks leave, and a loss makes them late.
  [[nodiscard]] std::optional<diagnosis> decide() const {
    if (report_ && report_->is_own_fault) return as_reported();
    if (mismatch_at_) return diagnose_mismatch(known_, *mismatch_at_);
    if (std::optional<diagnosis> loss = lost_.diagnose(); loss || !report_) return loss;
    if (report_->code == errc::timeout) return diagnose_delay(*report_);
    if (report_->code == errc::peer_lost)
      return diagnose_link(*report_, report_->reporter, report_->suspect);
    return as_reported();
  }

  /// Who holds up a call, and where every rank is.
  [[nodiscard]] diagnosis diagnose_delay(const fault_report& report) const {
    std::vector<int> late = report.call == 0 ? std::vector<int>() : known_.late_for(report.call);
    for (const auto& [rank, history] : known_.histories) {
      if (known_.is_rank(history.unheard)) return diagnose_link(report, history.unheard, rank);
      if (late.empty() && known_.is_rank(history.opening))
        return diagnose_link(report, rank, history.opening);
    }
    if (report.awaits_any) late = late_senders(report.reporter);
    if (late.empty()) late.push_back(report.suspect);
    std::set<int> culprits;
    for (const int rank : late) culprits.insert(end_of_waits(rank, report));

    diagnosis found{errc::timeout, {}, {}};
    indented_lines lines;
    for (const int rank : culprits) {
      found.ranks.push_back(rank);
      lines.add(known_.identify(rank) + delay_of(rank, report.call));
    }
    rank_groups waiting;
    for (const auto& [rank, history] : known_.histories) {
      for (const reported_wait& wait : history.waits) {
        if (!culprits.contains(rank)) waiting[wait.text].push_back(rank);
      }
    }
    indented_lines others;
    for (const auto& [text, ranks] : waiting)
      others.add(
          concat(name_ranks(ranks), ranks.size() == 1 ? " is" : " are", " waiting in ", text));
    found.text = concat(report.text, lines.text(), others.text());
    return found;
  }

 private:
  [[nodiscard]] diagnosis as_reported() const {
    diagnosis found = diagnosis::of(report_->as_error());
    for (const int rank : found.ranks) {
      if (known_.is_rank(rank)) found.text += "\n  at fault: " + known_.identify(rank);
    }
    return found;
  }

  /// What holds up a rank's own thread, if anything does.
  [[nodiscard]] const reported_wait* wait_of(int rank) const {
    if (!known_.histories.contains(rank)) return nullptr;
    for (const reported_wait& wait : known_.histories.at(rank).waits) {
      if (!wait.background) return &wait;
    }
    return nullptr;
  }

  /// Of the ranks that could send to one that waits for any, those that are not waiting too. In a
  /// deadlock, all of them.
  [[nodiscard]] std::vector<int> late_senders(int receiver) const {
    const std::vector<int> all = known_.senders_to(receiver);
    std::vector<int> busy = all;
    std::erase_if(busy, [this](int rank) { return wait_of(rank) != nullptr; });
    return busy.empty() ? all : busy;
  }

  /// Whether `call` is the latest of one rank, and the other has yet to begin it. The first may
  /// then be waiting for the second, although not for long enough to have said so.
  [[nodiscard]] bool is_ahead(int rank, int other, std::uint64_t call) const {
    const rank_history* const own = known_.histories.find(rank);
    const rank_history* const others = known_.histories.find(other);
    return own && others && own->reached() == call && others->reached() < call &&
           !known_.departed.contains(rank);
  }

  /// Follows who waits for whom, to a member that waits for no other. In a deadlock there is none,
  /// and it is the rank itself.
  [[nodiscard]] int end_of_waits(int rank, const fault_report& report) const {
    std::set<int> passed;
    for (int at = rank; passed.insert(at).second;) {
      const reported_wait* const wait = wait_of(at);
      if (wait == nullptr && is_ahead(at, rank, report.call)) return rank;
      if (wait == nullptr || wait->peer == any_peer) return at == report.reporter ? rank : at;
      if (!known_.ranks.contains(wait->peer)) return at;
      at = known_.ranks.at(wait->peer);
    }
    return rank;
  }

  [[nodiscard]] std::string delay_of(int rank, std::uint64_t call) const {
    if (known_.departed.contains(rank)) return lost_.end_of(rank);
    if (!known_.histories.contains(rank)) return " does not answer: it is stopped or cut off";
    const std::string state = known_.histories.at(rank).reached() < call
                                  ? concat(" is alive but late: it has not reached call #", call)
                                  : " is alive, but has not sent or taken what is due";
    const reported_wait* const wait = wait_of(rank);
    if (wait == nullptr) return concat(state, "; it is ", known_.progress(rank));
    if (wait->peer == any_peer)
      return concat(state, "; it is waiting for any rank in ", wait->text);
    const int* const peer = known_.ranks.find(wait->peer);
    return concat(state, "; it is waiting for rank ", peer ? *peer : wait->peer,
                  peer ? "" : " of the job", " in ", wait->text);
  }

  /// A link has failed, but neither rank is known to be gone.
  [[nodiscard]] diagnosis diagnose_link(const fault_report& report, int caller, int callee) const {
    diagnosis found = diagnosis::of(report.as_error());
    if (!known_.is_rank(caller) || caller == callee) return found;
    const int mute = known_.histories.contains(callee) ? caller : callee;
    const bool both_answer = known_.histories.contains(mute);
    found.ranks = both_answer ? sorted({caller, callee}) : std::vector{mute};
    found.text +=
        concat("\n  ", known_.identify(caller), " cannot reach ", known_.identify(callee), "\n  ",
               both_answer ? "both are alive: look for a firewall, a missing route or a wrong MTU "
                             "between them, or choose another network with COLL_INTERFACE"
                           : concat("rank ", mute, " does not answer: it is stopped or cut off"));
    return found;
  }

  const fault_evidence<>& known_;
  const fault_report* report_;
  std::optional<std::uint64_t> mismatch_at_;
  lost_ranks<> lost_;
};

}  // namespace coll::detail
