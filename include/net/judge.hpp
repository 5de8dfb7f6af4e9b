#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "../detail/job.hpp"
#include "../detail/text.hpp"
#include "control.hpp"

namespace coll::detail {

/// Finds who is at fault, from what the ranks have said. It sends nothing and reads no clock.
/// Ranks are the communicator's own, and `members` says where each is.
class judge {
 public:
  judge(const std::vector<std::string>& members, const std::map<int, fate>& departed,
        const std::map<int, testimony>& heard)
      : members_(members), departed_(departed), heard_(heard), disputed_(first_difference()) {}

  /// Whether ranks that are still on their way could change the verdict.
  [[nodiscard]] bool wants_more(const std::optional<complaint>& cause) const {
    if (disputed_) {
      return std::ranges::any_of(not_at(*disputed_),
                                 [this](int rank) { return !departed_.contains(rank); });
    }
    return cause && cause->code == errc::peer_lost && !departed_.contains(cause->suspect);
  }

  /// The deepest cause comes first: a mismatch makes ranks leave, and a loss makes them late.
  [[nodiscard]] std::optional<verdict> decide(const std::optional<complaint>& cause) const {
    if (disputed_) return blame_mismatch(*disputed_);
    if (std::optional<verdict> loss = blame_loss(cause)) return loss;
    if (!cause) return std::nullopt;
    if (cause->code == errc::timeout) return blame_delay(*cause);
    if (cause->code == errc::peer_lost) return blame_link(*cause, cause->witness, cause->suspect);
    return verdict::of(cause->as_error());
  }

 private:
  /// A report lists at most this many lines of ranks.
  static constexpr std::size_t most_lines = 8;

  [[nodiscard]] std::optional<std::uint64_t> first_difference() const {
    std::map<std::uint64_t, std::uint64_t> hashes;
    std::optional<std::uint64_t> first;
    for (const auto& [rank, told] : heard_) {
      for (const reported_call& call : told.calls) {
        if (hashes.try_emplace(call.number, call.hash).first->second == call.hash) continue;
        first = std::min(call.number, first.value_or(call.number));
      }
    }
    return first;
  }

  /// The ranks not known to have begun this call.
  [[nodiscard]] std::vector<int> not_at(std::uint64_t call) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < static_cast<int>(members_.size()); ++rank) {
      const auto told = heard_.find(rank);
      if (told == heard_.end() || told->second.reached() < call) ranks.push_back(rank);
    }
    return ranks;
  }

  [[nodiscard]] verdict blame_mismatch(std::uint64_t number) const {
    struct party {
      const reported_call* call;
      std::vector<int> ranks;
    };
    std::vector<party> parties;  // In order of their lowest rank, which settles a tie.
    for (const auto& [rank, told] : heard_) {
      const auto call = std::ranges::find(told.calls, number, &reported_call::number);
      if (call == told.calls.end()) continue;
      auto same =
          std::ranges::find(parties, call->hash, [](const party& p) { return p.call->hash; });
      if (same == parties.end()) same = parties.insert(same, {&*call, {}});
      same->ranks.push_back(rank);
    }
    const auto majority =
        std::ranges::max_element(parties, {}, [](const party& p) { return p.ranks.size(); });
    std::rotate(parties.begin(), majority, majority + 1);

    verdict found{errc::mismatch,
                  {},
                  concat("coll: ranks disagree on call #", number, " of communicator \"",
                         heard_.at(parties.front().ranks.front()).name, "\"")};
    std::vector<std::string> lines;
    std::size_t rank_width = 0;
    std::size_t call_width = 0;
    for (const party& each : parties) {
      rank_width = std::max(rank_width, name_ranks(each.ranks).size());
      call_width = std::max(call_width, each.call->text.size());
    }
    for (const party& each : parties) {
      lines.push_back(concat(padded(name_ranks(each.ranks), rank_width), "  ",
                             padded(each.call->text, call_width), "  at ", each.call->location));
      if (&each == &parties.front()) continue;
      found.ranks.insert(found.ranks.end(), each.ranks.begin(), each.ranks.end());
    }
    std::ranges::sort(found.ranks);
    found.text += list(lines);
    return found;
  }

  [[nodiscard]] std::optional<verdict> blame_loss(const std::optional<complaint>& cause) const {
    verdict found{errc::peer_lost, {}, {}};
    std::vector<std::string> lines;
    for (const auto& [rank, gone] : departed_) {
      const auto told = heard_.find(rank);
      const bool too_soon = cause && gone == fate::left && told != heard_.end() &&
                            told->second.reached() < cause->call;
      const bool missed = cause && cause->code == errc::peer_lost && cause->suspect == rank;
      if (gone != fate::died && !too_soon && !missed) continue;
      found.ranks.push_back(rank);
      lines.push_back(
          concat(identify(rank), gone == fate::died
                                     ? " died, or exited without destroying its communicator"
                                 : gone == fate::left ? concat(" left ", progress(rank))
                                                      : " is gone"));
    }
    if (found.ranks.empty()) return std::nullopt;
    found.text = concat("coll: lost ", name_ranks(found.ranks), list(lines));
    if (cause)
      found.text +=
          concat("\n  seen as: ", std::string_view(cause->text).substr(cause->text.find(' ') + 1));
    return found;
  }

  [[nodiscard]] verdict blame_delay(const complaint& cause) const {
    verdict found{errc::timeout, not_at(cause.call), cause.text};
    for (const auto& [rank, told] : heard_) {
      if (found.ranks.empty() && is_rank(told.opening))
        return blame_link(cause, rank, told.opening);
    }
    std::vector<std::string> lines;
    lines.reserve(found.ranks.size());
    for (const int rank : found.ranks) {
      lines.push_back(
          concat(identify(rank), heard_.contains(rank)
                                     ? concat(" is alive but late: it is ", progress(rank))
                                     : " does not answer: it is stopped or cut off"));
    }
    found.text += list(lines);
    if (!found.ranks.empty()) return found;
    return {errc::timeout,
            {cause.suspect},
            cause.text + list({identify(cause.suspect) + " has not sent what is due" +
                               (is_rank(cause.witness) ? " to " + identify(cause.witness) : "")})};
  }

  /// Neither rank is known to be gone.
  [[nodiscard]] verdict blame_link(const complaint& cause, int caller, int callee) const {
    verdict found = verdict::of(cause.as_error());
    if (!is_rank(caller) || caller == callee) return found;
    const bool both_answer = heard_.contains(callee);
    if (both_answer) found.ranks = {std::min(caller, callee), std::max(caller, callee)};
    found.text +=
        list({concat(identify(caller), " cannot reach ", identify(callee)),
              both_answer ? "both are alive: look for a firewall, a missing route or a wrong MTU "
                            "between them, or choose another network with COLL_INTERFACE"
                          : "that rank does not answer at all: it is stopped or cut off"});
    return found;
  }

  [[nodiscard]] bool is_rank(int rank) const {
    return static_cast<std::size_t>(rank) < members_.size();
  }

  [[nodiscard]] std::string identify(int rank) const {
    return concat("rank ", rank, " (", members_[static_cast<std::size_t>(rank)], ")");
  }

  [[nodiscard]] std::string progress(int rank) const {
    const auto told = heard_.find(rank);
    if (told == heard_.end() || told->second.calls.empty()) return "before its first call";
    const reported_call& last = told->second.calls.back();
    return concat("after call #", last.number, ", ", last.text, " at ", last.location);
  }

  static std::string padded(std::string text, std::size_t width) {
    text.resize(width, ' ');
    return text;
  }

  static std::string list(const std::vector<std::string>& lines) {
    std::string text;
    for (std::size_t i = 0; i < std::min(lines.size(), most_lines); ++i) text += "\n  " + lines[i];
    if (lines.size() > most_lines) text += concat("\n  and ", lines.size() - most_lines, " more");
    return text;
  }

  const std::vector<std::string>& members_;
  const std::map<int, fate>& departed_;
  const std::map<int, testimony>& heard_;
  std::optional<std::uint64_t> disputed_;
};

}  // namespace coll::detail
