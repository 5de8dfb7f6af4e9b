#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "connection.hpp"
#include "control.hpp"
#include "judge.hpp"
#include "wire.hpp"

namespace coll::detail {

/// The monitor's second role, held by the lowest rank still present: it hears every complaint,
/// gathers the ranks' histories and sends all of them the same verdict.
class hub {
 public:
  /// `to_self` takes what is addressed to this hub's own rank.
  hub(asio::io_context& io, int rank, const std::vector<member_card>& members,
      std::function<void(std::string)> to_self)
      : io_(io), rank_(rank), members_(members), to_self_(std::move(to_self)) {}

  [[nodiscard]] const std::map<int, departure>& departed() const { return departed_; }

  /// The departures, each with only its last call, for a new hub to start from.
  [[nodiscard]] std::vector<departure> brief() const {
    std::vector<departure> known;
    for (const auto& [rank, gone] : departed_) {
      for (testimony& told : known.emplace_back(gone).last_words) {
        if (!told.calls.empty()) told.calls.erase(told.calls.begin(), told.calls.end() - 1);
      }
    }
    return known;
  }

  void attach(int rank, const connection::pointer& line) {
    if (rank == rank_ || !is_rank(rank)) return line->close();
    if (const auto old = lines_.find(rank); old != lines_.end()) old->second->close();
    lines_[rank] = line;
    line->receive(
        connection::member_limit, [this, rank](std::string_view frame) { hear(rank, frame); },
        [this, rank] { record_end(rank, fate::died); });
    for (const auto& [id, open] : cases_) {
      if (!open.ranks.contains(rank)) continue;
      if (open.decided) line->send(encode(topic::verdict, id, *open.decided));
      if (open.inquiring) line->send(encode(topic::summons, id));
    }
  }

  void hear(int rank, std::string_view frame) {
    if (on_empty_) return;
    wire_reader read(frame);
    topic about{};
    testimony told;
    int awaited = 0;
    complaint fault;
    roster listed;
    std::vector<departure> gone;
    departure will;
    if (!read(about)) return;
    if (about == topic::stall && read(told, awaited, listed)) {
      if (is_member(told.communicator, listed, awaited)) compare(rank, told, awaited);
    } else if (about == topic::complaint && read(fault, listed)) {
      if (is_member(fault.communicator, listed, fault.suspect)) weigh(fault);
    } else if (about == topic::testimony && read(told)) {
      const std::uint64_t id = told.communicator;
      if (!cases_.contains(id)) return;
      docket& open = docket_for(id);
      if (open.ranks.contains(rank)) open.heard[open.ranks.at(rank)] = std::move(told);
      excuse(rank, id);
    } else if (about == topic::departures && read(gone)) {
      for (departure& each : gone) record(std::move(each));
    } else if (about == topic::will && read(will)) {
      accept_will(std::move(will));
    }
  }

  void accept_will(departure will) {
    const int rank = will.rank;
    if (is_rank(rank)) wills_[rank] = std::move(will);
  }

  /// A rank's connection has ended with no goodbye.
  void record_end(int rank, fate unless_closed) {
    auto will = wills_.extract(rank);
    record(will ? std::move(will.mapped()) : departure{rank, unless_closed, {}});
  }

  void tell_others(const std::string& frame) const {
    const connection::packet shared = connection::pack(frame);
    for (const auto& [rank, line] : lines_) line->send(shared);
  }

  void record(departure gone) {
    const int rank = gone.rank;
    if (rank == rank_ || !is_rank(rank)) return;
    if (auto line = lines_.extract(rank)) line.mapped()->close();
    const auto [known, is_new] = departed_.try_emplace(rank);
    if (is_new || known->second.how == fate::vanished) known->second = std::move(gone);
    if (on_empty_) {
      if (lines_.empty()) on_empty_();
      return;
    }
    for (const auto& [id, open] : cases_) excuse(rank, id);
  }

  /// A verdict of an earlier hub, which stands.
  void inherit(std::uint64_t id, const verdict& decided) {
    if (!docket_for(id).decided) pronounce(id, decided);
  }

  /// Says goodbye to every rank that is attached, and calls `done` once all have hung up.
  void resign(const departure& own, std::function<void()> done) {
    std::vector<departure> known = brief();
    known.push_back(own);
    tell_others(encode(topic::departures, known));
    on_empty_ = std::move(done);
    if (lines_.empty()) on_empty_();
  }

 private:
  /// How long an inquiry waits for ranks that are late or silent. With a rank's first report of a
  /// stall, it has to fit in the second within which faults are reported.
  static constexpr std::chrono::milliseconds inquiry_time{500};
  static constexpr std::chrono::milliseconds round_interval{10};
  /// Beyond this many, it forgets the communicators that have only ever stalled.
  static constexpr std::size_t most_cases = 256;

  /// All that is known about one communicator.
  struct docket {
    explicit docket(asio::io_context& io) : limit(io), next_round(io) {}

    std::map<int, int> ranks;  ///< From the job's number for each member to the communicator's.
    std::map<std::uint64_t, std::uint64_t> hashes;  ///< By call number, from stalled ranks.
    bool inquiring = false;
    std::optional<complaint> cause;
    std::map<int, testimony> heard;  ///< By the communicator's numbers.
    std::set<int> awaited;
    alarm limit;
    alarm next_round;
    std::optional<verdict> decided;
  };

  [[nodiscard]] bool is_rank(int rank) const {
    return static_cast<std::size_t>(rank) < members_.size();
  }

  [[nodiscard]] std::string identify(int rank) const {
    const member_card& member = members_[static_cast<std::size_t>(rank)];
    const address where(member.monitor);
    return where.is_same_host({}) ? member.process
                                  : concat(member.process, ", address ", where.host_text());
  }

  docket& docket_for(std::uint64_t id) { return cases_.try_emplace(id, io_).first->second; }

  /// Also learns who the communicator's members are, and tells them if it has a verdict already.
  bool is_member(std::uint64_t id, const roster& listed, int rank) {
    if (cases_.size() >= most_cases && !cases_.contains(id)) {
      std::erase_if(
          cases_, [](const auto& each) { return !each.second.inquiring && !each.second.decided; });
    }
    docket& open = docket_for(id);
    if (open.ranks.empty()) {
      for (const int member : listed.members(members_.size())) {
        open.ranks.emplace(member, static_cast<int>(open.ranks.size()));
      }
      if (open.decided) tell_members(open, encode(topic::verdict, id, *open.decided));
    }
    return static_cast<std::size_t>(rank) < open.ranks.size();
  }

  static bool left_before(const departure& gone, const testimony& call) {
    return gone.how == fate::left &&
           std::ranges::any_of(gone.last_words, [&](const testimony& last) {
             return last.communicator == call.communicator && last.reached() < call.reached();
           });
  }

  /// A stall is harmless in itself, unless two histories differ or a member is gone. One that left
  /// before a collective will never make it, whomever this rank happens to be waiting for.
  void compare(int rank, const testimony& told, int awaited) {
    docket& open = docket_for(told.communicator);
    if (!open.ranks.contains(rank)) return;
    bool suspicious = false;
    for (const auto& [other, gone] : departed_) {
      if (!open.ranks.contains(other)) continue;
      suspicious |= gone.how == fate::died;
      if (!left_before(gone, told)) continue;
      return weigh({told.communicator, errc::peer_lost, open.ranks.at(other), told.reached(), false,
                    concat("coll: rank ", open.ranks.at(rank), " was waiting for rank ", awaited,
                           " in call #", told.reached(), " of communicator \"", told.name, "\"")});
    }
    std::map<std::uint64_t, std::uint64_t>& hashes = open.hashes;
    for (const reported_call& call : told.calls) {
      suspicious |= hashes.try_emplace(call.number, call.hash).first->second != call.hash;
    }
    while (hashes.size() > 4 * ledger::depth) hashes.erase(hashes.begin());
    if (suspicious) inquire(told.communicator);
  }

  void weigh(const complaint& fault) {
    docket& open = docket_for(fault.communicator);
    if (open.decided) return;
    if (fault.confession) return pronounce(fault.communicator, verdict::of(fault.as_error()));
    if (!open.cause) open.cause = fault;
    inquire(fault.communicator);
  }

  void inquire(std::uint64_t id) {
    docket& open = docket_for(id);
    if (open.decided || std::exchange(open.inquiring, true)) return;
    open.heard.clear();
    open.limit.set(inquiry_time, [this, id] { review(id, true); });
    summon(id);
  }

  void summon(std::uint64_t id) {
    docket& open = docket_for(id);
    for (const auto& [rank, number] : open.ranks) {
      if (!departed_.contains(rank)) open.awaited.insert(rank);
    }
    tell_members(open, encode(topic::summons, id));
  }

  /// The inquiry need wait no longer for this rank.
  void excuse(int rank, std::uint64_t id) {
    docket& open = docket_for(id);
    if (open.inquiring && open.awaited.erase(rank) != 0 && open.awaited.empty()) review(id, false);
  }

  void review(std::uint64_t id, bool out_of_time) {
    docket& open = docket_for(id);
    std::vector<std::string> whereabouts(open.ranks.size());
    std::map<int, fate> fates;
    for (const auto& [rank, number] : open.ranks) {
      whereabouts[static_cast<std::size_t>(number)] = concat(
          id == 0 || rank == number ? "" : concat("rank ", rank, " of the job, "), identify(rank));
      if (open.heard.contains(number) && open.heard.at(number).left) fates[number] = fate::left;
      const auto gone = departed_.find(rank);
      if (gone == departed_.end()) continue;
      fates.try_emplace(number, gone->second.how);
      for (const testimony& told : gone->second.last_words) {
        if (told.communicator == id) open.heard[number] = told;
      }
    }
    const judge court(whereabouts, fates, open.heard);
    if (!out_of_time && court.wants_more(open.cause)) {
      return open.next_round.set(round_interval, [this, id] { summon(id); });
    }
    adjourn(open);
    if (const std::optional<verdict> found = court.decide(open.cause)) pronounce(id, *found);
  }

  static void adjourn(docket& open) {
    open.inquiring = false;
    open.awaited.clear();
    open.limit.cancel();
    open.next_round.cancel();
  }

  void pronounce(std::uint64_t id, const verdict& found) {
    docket& open = docket_for(id);
    adjourn(open);
    open.decided = found;
    tell_members(open, encode(topic::verdict, id, found));
  }

  /// This rank comes last: once it has a verdict, its process may end.
  void tell_members(const docket& open, const std::string& frame) {
    for (const auto& [rank, line] : lines_) {
      if (open.ranks.contains(rank)) line->send(frame);
    }
    if (open.ranks.contains(rank_)) to_self_(frame);
  }

  asio::io_context& io_;
  int rank_;
  const std::vector<member_card>& members_;
  std::function<void(std::string)> to_self_;
  std::map<int, connection::pointer> lines_;
  std::map<int, departure> departed_;
  std::map<int, departure> wills_;
  std::map<std::uint64_t, docket> cases_;
  std::function<void()> on_empty_;  ///< Set once it has resigned.
};

}  // namespace coll::detail
