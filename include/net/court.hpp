#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "attendance.hpp"
#include "electorate.hpp"
#include "history.hpp"
#include "incidents.hpp"
#include "judge.hpp"

namespace coll::detail {

/// The hub's inquiries: it hears every stall and complaint, gathers the members' histories, and
/// sends all of them the same verdict.
class court {
 public:
  court(asio::io_context& io, attendance& roll, incidents& past, const electorate& polls)
      : io_(io), roll_(roll), past_(past), polls_(polls) {}

  /// A stall is harmless in itself, unless two histories differ or a member is gone. One that left
  /// before a collective will never make it, whomever this rank happens to be waiting for.
  void hear(int rank, const stall& stuck, const roster& listed) {
    const testimony& told = stuck.told;
    if (!is_member(told.communicator, listed, stuck.peer)) return;
    docket& open = docket_for(told.communicator);
    if (!open.ranks.contains(rank) || open.decided) return;
    const std::uint64_t call = stuck.is_transfer ? 0 : told.reached();
    open.needed = std::max(open.needed, call);
    bool suspicious = differs(open, told) ||
                      std::ranges::any_of(polls_.shrinking(),
                                          [&](int other) { return open.ranks.contains(other); });
    for (const auto& [other, gone] : roll_.departed()) {
      if (!open.ranks.contains(other)) continue;
      suspicious |= gone.how == fate::died || gone.how == fate::silent;
      for (const testimony& last : gone.last_words) {
        if (last.communicator != told.communicator) continue;
        suspicious |= last.reached() < call || differs(open, last);
      }
    }
    if (stuck.overdue && !open.overdue && is_news(open, call)) {
      const int own = open.ranks.at(rank);
      open.overdue = {.communicator = told.communicator,
                      .suspect = stuck.peer,
                      .call = call,
                      .text = concat("coll: warning: rank ", own, " is still waiting ",
                                     call == 0 ? "on" : concat("in call #", call, " of"),
                                     " communicator \"", told.name, "\""),
                      .witness = own};
    }
    if (suspicious || open.overdue) inquire(told.communicator);
    open.stalled.insert(rank);
    glance(told.communicator, open);
  }

  void compare(const testimony& told) {
    if (!cases_.contains(told.communicator)) return;
    docket& open = docket_for(told.communicator);
    if (differs(open, told) || (told.left && told.reached() < open.needed))
      inquire(told.communicator);
  }

  void hear(const complaint& fault, const roster& listed) {
    if (is_member(fault.communicator, listed, fault.suspect)) weigh(fault);
  }

  void hear(int rank, testimony told) {
    const std::uint64_t id = told.communicator;
    if (!cases_.contains(id)) return;
    docket& open = docket_for(id);
    if (open.inquiring && open.ranks.contains(rank))
      open.heard[open.ranks.at(rank)] = std::move(told);
    excuse(rank, id);
  }

  /// Brings a rank that has just attached up to date.
  void greet(int rank) {
    for (const auto& [id, open] : cases_) {
      if (!open.ranks.contains(rank)) continue;
      if (open.decided) roll_.tell_one(rank, encode(topic::verdict, id, *open.decided));
      if (open.inquiring) roll_.tell_one(rank, encode(topic::summons, id));
    }
  }

  void excuse(int rank) {
    for (const auto& [id, open] : cases_) excuse(rank, id);
  }

  [[nodiscard]] bool holds_verdict() const {
    return std::ranges::any_of(cases_,
                               [](const auto& each) { return each.second.held.has_value(); });
  }

  /// A verdict of an earlier hub, which stands.
  void inherit(std::uint64_t id, const verdict& decided) {
    if (!docket_for(id).decided) pronounce(id, decided);
  }

 private:
  /// How long an inquiry waits for ranks that are late or silent. With a rank's first report of a
  /// stall, it has to fit in the second within which faults are reported.
  static constexpr std::chrono::milliseconds inquiry_time{500};
  static constexpr std::chrono::milliseconds round_interval{10};
  static constexpr std::chrono::milliseconds glance_interval{150};
  /// Beyond this many, it forgets the communicators that have only ever stalled.
  static constexpr std::size_t most_cases = 256;

  /// All that is known about one communicator.
  struct docket {
    explicit docket(asio::io_context& io) : limit(io), next_round(io) {}

    std::vector<int> members;
    std::map<int, int> ranks;  ///< From the job's number for each member to the communicator's.
    std::map<std::uint64_t, std::uint64_t> hashes;  ///< By call number, from stalled ranks.
    std::uint64_t needed = 0;                       ///< The latest call that has stalled.
    std::set<int> stalled;                          ///< Since the last glance.
    clock::time_point glanced_at;
    bool inquiring = false;
    std::optional<complaint> cause;
    std::optional<complaint> overdue;
    std::uint64_t warned_call = 0;
    clock::time_point warned_at;
    std::map<int, testimony> heard;  ///< By the communicator's numbers.
    std::set<int> awaited;
    alarm limit;
    alarm next_round;
    std::optional<verdict> held;  ///< Reached, but not yet pronounced.
    std::optional<verdict> decided;
  };

  docket& docket_for(std::uint64_t id) { return cases_.try_emplace(id, io_).first->second; }

  /// Also learns who the communicator's members are, and tells them if it has a verdict already.
  bool is_member(std::uint64_t id, const roster& listed, int rank) {
    if (cases_.size() >= most_cases && !cases_.contains(id)) {
      std::erase_if(
          cases_, [](const auto& each) { return !each.second.inquiring && !each.second.decided; });
    }
    docket& open = docket_for(id);
    if (open.members.empty()) {
      for (const int member : listed.members(roll_.size())) {
        if (open.ranks.emplace(member, static_cast<int>(open.members.size())).second)
          open.members.push_back(member);
      }
      if (open.decided) roll_.tell(open.members, encode(topic::verdict, id, *open.decided));
    }
    return static_cast<std::size_t>(rank) < open.members.size();
  }

  /// From the histories seen so far, to which it is added.
  static bool differs(docket& open, const testimony& told) {
    bool found = false;
    for (const reported_call& each : told.calls) {
      found |= open.hashes.try_emplace(each.number, each.hash).first->second != each.hash;
    }
    while (open.hashes.size() > 4 * ledger::depth) open.hashes.erase(open.hashes.begin());
    return found;
  }

  /// A collective gets one warning. Point-to-point calls have no number to tell them apart by.
  static bool is_news(const docket& open, std::uint64_t call) {
    return call == 0 ? clock::now() - open.warned_at > std::chrono::seconds(1)
                     : call > open.warned_call;
  }

  /// The rank that differs need not be waiting: it may have sent to one that was not listening.
  void glance(std::uint64_t id, docket& open) {
    if (open.inquiring || clock::now() - open.glanced_at < glance_interval) return;
    open.glanced_at = clock::now();
    std::vector<int> others = open.members;
    std::erase_if(others, [&](int member) { return open.stalled.contains(member); });
    open.stalled.clear();
    roll_.tell(others, encode(topic::glance, id));
  }

  void weigh(const complaint& fault) {
    docket& open = docket_for(fault.communicator);
    if (!open.cause || (fault.confession && !open.cause->confession)) open.cause = fault;
    inquire(fault.communicator);
  }

  void inquire(std::uint64_t id) {
    docket& open = docket_for(id);
    if (open.decided || std::exchange(open.inquiring, true)) return;
    holds_until_ = std::min(holds_until_, clock::now() + inquiry_time);
    open.limit.set(inquiry_time, [this, id] { review(id, true); });
    summon(id);
  }

  void summon(std::uint64_t id) {
    docket& open = docket_for(id);
    for (const int member : open.members) {
      if (!roll_.departed().contains(member)) open.awaited.insert(member);
    }
    roll_.tell(open.members, encode(topic::summons, id));
  }

  /// The inquiry need wait no longer for this rank.
  void excuse(int rank, std::uint64_t id) {
    docket& open = docket_for(id);
    if (open.inquiring && open.awaited.erase(rank) != 0 && open.awaited.empty()) review(id, false);
  }

  [[nodiscard]] hearing gather(std::uint64_t id, const docket& open) const {
    hearing known;
    known.communicator = id;
    known.ranks = open.ranks;
    known.heard = open.heard;
    known.silence_timeout = roll_.beat().timeout;
    const std::set<int> shrinking = polls_.shrinking();
    for (const int member : open.members) {
      const int rank = open.ranks.at(member);
      known.places.push_back((member == rank ? "" : concat("rank ", member, " of the job, ")) +
                             roll_.identify(member));
      if (shrinking.contains(member)) known.shrinking.insert(rank);
      if (known.heard.contains(rank) && known.heard.at(rank).left)
        known.departed[rank] = fate::left;
      const auto gone = roll_.departed().find(member);
      if (gone == roll_.departed().end()) continue;
      known.departed.try_emplace(rank, gone->second.how);
      for (const testimony& told : gone->second.last_words) {
        if (told.communicator == id) known.heard[rank] = told;
      }
    }
    past_.explain(known, roll_.size());
    return known;
  }

  void review(std::uint64_t id, bool out_of_time) {
    docket& open = docket_for(id);
    if (open.held) return release(id, out_of_time);
    const hearing known = gather(id, open);
    const judge bench(known, open.cause);
    if (!out_of_time && bench.wants_more()) {
      return open.next_round.set(round_interval, [this, id] { summon(id); });
    }
    const std::optional<complaint> overdue = std::exchange(open.overdue, std::nullopt);
    if (std::optional<verdict> found = bench.decide()) {
      found->history = write_history(known.heard, found->ranks);
      spread_incident(id, open, *found);
      open.held = std::move(found);
      return release(id, out_of_time);
    }
    adjourn(open);
    if (overdue) warn(open, known, *overdue, bench.blame_delay(*overdue).text);
  }

  /// Those who get a verdict may end at once, this rank among them. A rank that has yet to find
  /// this hub would never learn why, so the verdict waits for it, though not once more at every
  /// step of a cascade.
  void release(std::uint64_t id, bool out_of_time) {
    docket& open = docket_for(id);
    if (!out_of_time && !roll_.has_all() && clock::now() < holds_until_)
      return open.next_round.set(round_interval, [this, id] { release(id, false); });
    if (const auto found = std::exchange(open.held, std::nullopt)) pronounce(id, *found);
  }

  /// The lowest of the ranks that are waiting prints it.
  void warn(docket& open, const hearing& known, const complaint& overdue, const std::string& text) {
    int lowest = overdue.witness;
    bool still_waits = overdue.call == 0;
    known.for_each_wait([&](int rank, const reported_wait& wait) {
      if (wait.number != overdue.call) return;
      lowest = std::min(lowest, rank);
      still_waits = true;
    });
    if (!still_waits) return;
    open.warned_call = std::max(open.warned_call, overdue.call);
    open.warned_at = clock::now();
    roll_.tell_one(open.members[static_cast<std::size_t>(lowest)], encode(topic::warning, text));
  }

  void spread_incident(std::uint64_t id, const docket& open, const verdict& found) {
    std::vector<int> culprits;
    for (const int rank : found.ranks) {
      if (static_cast<std::size_t>(rank) < open.members.size())
        culprits.push_back(open.members[static_cast<std::size_t>(rank)]);
    }
    const std::string_view headline = std::string_view(found.text).substr(0, found.text.find('\n'));
    const incident news{id, roster::of(open.members), roster::of(culprits),
                        concat(headline.substr(headline.find(' ') + 1),
                               " (at fault: ", name_ranks(sorted(culprits)), " of the job)")};
    past_.add(news);
    roll_.tell_others(encode(topic::incident, news));
  }

  static std::vector<int> sorted(std::vector<int> ranks) {
    std::ranges::sort(ranks);
    return ranks;
  }

  static void adjourn(docket& open) {
    open.inquiring = false;
    open.held.reset();
    open.heard.clear();
    open.awaited.clear();
    open.limit.cancel();
    open.next_round.cancel();
  }

  void pronounce(std::uint64_t id, const verdict& found) {
    docket& open = docket_for(id);
    adjourn(open);
    open.decided = found;
    roll_.tell(open.members, encode(topic::verdict, id, found));
  }

  asio::io_context& io_;
  attendance& roll_;
  incidents& past_;
  const electorate& polls_;
  std::map<std::uint64_t, docket> cases_;
  clock::time_point holds_until_ = clock::time_point::max();
};

}  // namespace coll::detail
