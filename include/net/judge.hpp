#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "../detail/job.hpp"
#include "../detail/text.hpp"
#include "dispute.hpp"
#include "hearing.hpp"

namespace coll::detail {

/// Finds who is at fault, from what the ranks have said. It sends nothing and reads no clock.
class judge {
 public:
  /// `cause` is what a rank has complained of. Without one there may be no fault at all.
  judge(const hearing& known, const std::optional<complaint>& cause)
      : known_(known), cause_(cause), disputed_(first_difference(known)) {
    if (cause) needed_ = cause->call;
    known.for_each_wait([this](int, const reported_wait& wait) {
      needed_ = std::max(needed_, wait.number);
      const auto peer = known_.ranks.find(wait.peer);
      if (wait.number == 0 && peer != known_.ranks.end()) awaited_.insert(peer->second);
    });
  }

  /// Whether ranks that are still on their way could change the verdict.
  [[nodiscard]] bool wants_more() const {
    if (cause_ && cause_->confession) return false;
    if (disputed_) {
      return std::ranges::any_of(known_.not_at(*disputed_),
                                 [this](int rank) { return !known_.departed.contains(rank); });
    }
    return cause_ && cause_->code == errc::peer_lost && !known_.departed.contains(cause_->suspect);
  }

  /// The deepest cause comes first: a mismatch makes ranks leave, and a loss makes them late.
  [[nodiscard]] std::optional<verdict> decide() const {
    if (cause_ && cause_->confession) return as_told(*cause_);
    if (disputed_) return blame_mismatch(known_, *disputed_);
    if (std::optional<verdict> loss = blame_loss()) return loss;
    if (!cause_) return std::nullopt;
    if (cause_->code == errc::timeout) return blame_delay(*cause_);
    if (cause_->code == errc::peer_lost)
      return blame_link(*cause_, cause_->witness, cause_->suspect);
    return as_told(*cause_);
  }

  /// Who holds up a call, and where every rank is.
  [[nodiscard]] verdict blame_delay(const complaint& cause) const {
    std::vector<int> late = cause.call == 0 ? std::vector<int>() : known_.not_at(cause.call);
    // One whose goodbye was lost may well have made the call.
    std::erase_if(late, [this](int rank) { return known_.departed.contains(rank); });
    for (const auto& [rank, told] : known_.heard) {
      if (late.empty() && known_.is_rank(told.opening))
        return blame_link(cause, rank, told.opening);
    }
    if (late.empty()) late = {cause.suspect};
    std::set<int> culprits;
    for (const int rank : late) culprits.insert(end_of_waits(rank, cause.witness));

    std::vector<std::string> lines;
    lines.reserve(culprits.size());
    for (const int rank : culprits) lines.push_back(known_.identify(rank) + delay_of(rank, cause));
    std::map<std::string, std::vector<int>> waiting;
    for (const auto& [rank, told] : known_.heard) {
      for (const reported_wait& wait : told.waits) {
        if (!culprits.contains(rank)) waiting[wait.text].push_back(rank);
      }
    }
    std::vector<std::string> others;
    others.reserve(waiting.size());
    for (const auto& [text, ranks] : waiting) {
      others.push_back(
          concat(name_ranks(ranks), ranks.size() == 1 ? " is" : " are", " waiting in ", text));
    }
    return {errc::timeout,
            {culprits.begin(), culprits.end()},
            cause.text + hearing::list(lines) + hearing::list(others)};
  }

 private:
  [[nodiscard]] verdict as_told(const complaint& cause) const {
    verdict found = verdict::of(cause.as_error());
    for (const int rank : found.ranks) {
      if (known_.is_rank(rank)) found.text += "\n  at fault: " + known_.identify(rank);
    }
    return found;
  }

  /// Whether a rank is gone that was still needed.
  [[nodiscard]] bool is_missed(int rank) const {
    const auto told = known_.heard.find(rank);
    const bool too_soon = told != known_.heard.end() && told->second.reached() < needed_;
    const auto gone = known_.departed.find(rank);
    const bool is_suspect = cause_ && cause_->code == errc::peer_lost && cause_->suspect == rank;
    if (gone == known_.departed.end()) {
      // One that was just given an error, and has dropped its link and answers no more, is ending.
      if (is_suspect && told == known_.heard.end() && is_troubled(rank)) return true;
      return known_.shrinking.contains(rank) && (too_soon || awaited_.contains(rank));
    }
    if (gone->second == fate::died || gone->second == fate::silent) return true;
    return (gone->second == fate::left && too_soon) || is_suspect;
  }

  [[nodiscard]] bool is_troubled(int rank) const {
    const auto earlier = known_.troubled.find(rank);
    return earlier != known_.troubled.end() && earlier->second.is_fresh;
  }

  /// One that has not departed counts as having left.
  [[nodiscard]] fate fate_of(int rank) const {
    const auto gone = known_.departed.find(rank);
    return gone == known_.departed.end() ? fate::left : gone->second;
  }

  /// The ranks whose fault made this one stop, if it is not its own.
  [[nodiscard]] std::vector<int> origin_of(int rank) const {
    const auto earlier = known_.troubled.find(rank);
    const fate how = fate_of(rank);
    if (earlier == known_.troubled.end() || how == fate::silent) return {};
    // A rank may well get over an error, and later die of something else.
    std::vector<int> origin = earlier->second.origin;
    if (how == fate::died || !earlier->second.is_fresh)
      std::erase_if(origin, [this](int other) { return !known_.departed.contains(other); });
    return origin;
  }

  /// How much speaks against a lost rank whose end no other member explains.
  enum class evidence : std::uint8_t {
    hearsay,  ///< It had just been given an error, through the fault of a rank that is no member.
    unseen,   ///< How it went, and why, was lost with an earlier hub.
    firm,
  };

  [[nodiscard]] evidence evidence_on(int rank) const {
    const fate how = fate_of(rank);
    if (how != fate::silent && is_troubled(rank) && known_.troubled.at(rank).origin.empty())
      return evidence::hearsay;
    const auto names_it = [rank](const auto& each) {
      return std::ranges::count(each.second.origin, rank) != 0;
    };
    return how == fate::vanished && std::ranges::none_of(known_.troubled, names_it)
               ? evidence::unseen
               : evidence::firm;
  }

  /// Keeps those against whom most speaks. Returns a line for each other that said no goodbye.
  [[nodiscard]] std::vector<std::string> narrow_down(std::set<int>& culprits) const {
    evidence best = evidence::hearsay;
    for (const int rank : culprits) best = std::max(best, evidence_on(rank));
    std::vector<std::string> lines;
    for (const int rank : std::exchange(culprits, {})) {
      if (evidence_on(rank) == best) {
        culprits.insert(rank);
      } else if (fate_of(rank) != fate::left) {
        lines.push_back(known_.identify(rank) + " is gone too, perhaps in consequence");
      }
    }
    return lines;
  }

  [[nodiscard]] std::optional<verdict> blame_loss() const {
    std::vector<int> lost;
    std::set<int> seen;
    for (int rank = 0; known_.is_rank(rank); ++rank) {
      if (is_missed(rank)) lost.push_back(*seen.insert(rank).first);
    }
    if (lost.empty()) return std::nullopt;
    std::set<int> culprits;
    std::map<std::string, std::vector<int>> followers;
    for (std::size_t next = 0; next < lost.size(); ++next) {
      const int rank = lost[next];
      const std::vector<int> origin = origin_of(rank);
      if (origin.empty()) culprits.insert(rank);
      for (const int other : origin) {
        if (seen.insert(other).second) lost.push_back(other);
      }
      if (const auto earlier = known_.troubled.find(rank); earlier != known_.troubled.end())
        followers[earlier->second.text].push_back(rank);
    }
    if (culprits.empty()) culprits = seen;
    const std::vector<std::string> others = narrow_down(culprits);

    verdict found{errc::peer_lost, {culprits.begin(), culprits.end()}, {}};
    std::vector<std::string> lines;
    lines.reserve(culprits.size());
    for (const int rank : culprits) lines.push_back(known_.identify(rank) + end_of(rank));
    std::vector<std::string> notes;
    for (auto& [text, ranks] : followers) {
      std::ranges::sort(ranks);
      notes.push_back(concat(name_ranks(ranks), " stopped after this error: ", text));
    }
    found.text = concat("coll: lost ", name_ranks(found.ranks), hearing::list(lines),
                        hearing::list(notes), hearing::list(others), where_seen());
    return found;
  }

  [[nodiscard]] std::string where_seen() const {
    if (cause_) return "\n  seen as: " + cause_->text.substr(cause_->text.find(' ') + 1);
    std::string text;
    known_.for_each_wait([&](int rank, const reported_wait& wait) {
      if (text.empty()) text = concat("\n  rank ", rank, " was waiting in ", wait.text);
    });
    return text;
  }

  [[nodiscard]] std::string end_of(int rank) const {
    const auto gone = known_.departed.find(rank);
    if (gone == known_.departed.end()) {
      if (known_.shrinking.contains(rank)) return " has called shrink " + known_.progress(rank);
      return is_troubled(rank) && !known_.heard.contains(rank)
                 ? " does not answer"
                 : " caused an error that stopped others";
    }
    if (gone->second == fate::left && !known_.heard.contains(rank)) return " has ended";
    if (gone->second == fate::left) return " left " + known_.progress(rank);
    if (gone->second == fate::died) return " died, or exited without destroying its communicator";
    if (gone->second != fate::silent) return " is gone: how is not known";
    return concat(" has been silent for ", known_.silence_timeout,
                  " (COLL_SILENCE_TIMEOUT): it is stopped or cut off");
  }

  /// What holds up a rank's own thread, if anything does.
  [[nodiscard]] const reported_wait* wait_of(int rank) const {
    const auto told = known_.heard.find(rank);
    if (told == known_.heard.end()) return nullptr;
    const auto wait = std::ranges::find(told->second.waits, false, &reported_wait::background);
    return wait == told->second.waits.end() ? nullptr : &*wait;
  }

  /// Follows who waits for whom, to a member that waits for no other. In a deadlock there is none,
  /// and it is the rank itself.
  [[nodiscard]] int end_of_waits(int rank, int witness) const {
    std::set<int> passed;
    for (int at = rank; passed.insert(at).second;) {
      const reported_wait* const wait = wait_of(at);
      if (wait == nullptr) return at == witness ? rank : at;
      const auto next = known_.ranks.find(wait->peer);
      if (next == known_.ranks.end()) return at;
      at = next->second;
    }
    return rank;
  }

  [[nodiscard]] std::string delay_of(int rank, const complaint& cause) const {
    const auto told = known_.heard.find(rank);
    if (told == known_.heard.end() && !known_.departed.contains(rank))
      return " does not answer: it is stopped or cut off";
    if (known_.departed.contains(rank)) return end_of(rank);
    const bool is_late = told->second.reached() < cause.call;
    const std::string state =
        is_late ? concat(" is alive but late: it has not reached call #", cause.call)
                : " is alive, but has not sent or taken what is due";
    const reported_wait* const wait = wait_of(rank);
    if (wait == nullptr) return concat(state, "; it is ", known_.progress(rank));
    const auto peer = known_.ranks.find(wait->peer);
    return concat(
        state, "; it is waiting for rank ",
        peer != known_.ranks.end() ? as_text(peer->second) : concat(wait->peer, " of the job"),
        " in ", wait->text);
  }

  /// Neither rank is known to be gone.
  [[nodiscard]] verdict blame_link(const complaint& cause, int caller, int callee) const {
    verdict found = verdict::of(cause.as_error());
    if (!known_.is_rank(caller) || caller == callee) return found;
    const bool both_answer = known_.heard.contains(callee);
    found.ranks = {callee};
    if (both_answer) found.ranks = {std::min(caller, callee), std::max(caller, callee)};
    found.text += hearing::list(
        {concat(known_.identify(caller), " cannot reach ", known_.identify(callee)),
         both_answer ? "both are alive: look for a firewall, a missing route or a wrong MTU "
                       "between them, or choose another network with COLL_INTERFACE"
                     : "that rank does not answer at all: it is stopped or cut off"});
    return found;
  }

  const hearing& known_;
  const std::optional<complaint>& cause_;
  std::optional<std::uint64_t> disputed_;
  std::uint64_t needed_ = 0;  ///< The latest collective in which a rank is waiting.
  std::set<int> awaited_;     ///< By point-to-point calls.
};

}  // namespace coll::detail
