#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "../../detail/diagnosis/history_json.hpp"
#include "../../detail/diagnosis/root_cause.hpp"
#include "membership.hpp"
#include "recent_faults.hpp"
#include "recent_keys.hpp"
#include "shrink_proposer.hpp"

namespace coll::detail {

/// Runs on the coordinator. When a rank reports a fault or a long wait, it collects every rank's
/// recent calls, has `root_cause` find the cause, and sends the same error to all.
template <class = void>
class fault_collector {
 public:
  fault_collector(asio::io_context& io, membership<>& ranks, recent_faults<>& faults,
                  const shrink_proposer<>& shrinks)
      : io_(io), ranks_(ranks), faults_(faults), shrinks_(shrinks) {}

  /// A stall is harmless in itself, unless two histories differ or a member is gone. One that left
  /// before a collective will never make it, whomever this rank happens to be waiting for.
  void on_stall(int rank, const stall& stuck, const rank_list& listed) {
    const rank_history& history = stuck.history;
    collection& open = collection_of(history.communicator, listed);
    const bool awaits_any = stuck.peer == any_peer;
    if (!(awaits_any || open.has_rank(stuck.peer)) || !open.ranks.contains(rank)) return;
    if (open.decided) return ranks_.tell({rank}, encode(topic::diagnosis, open.id, *open.decided));
    const std::uint64_t call = stuck.is_transfer ? 0 : history.reached();
    open.needed = std::max(open.needed, call);
    bool suspicious = differs(open, history);
    for (const int other : shrinks_.shrinking()) suspicious |= open.ranks.contains(other);
    for (const auto& [other, gone] : ranks_.departed()) {
      if (!open.ranks.contains(other)) continue;
      suspicious |= gone.how == exit_kind::died || gone.how == exit_kind::silent;
      for (const rank_history& last : gone.final_histories) {
        if (last.communicator == open.id)
          suspicious |= last.reached() < call || differs(open, last);
      }
    }
    if (stuck.overdue && !open.overdue && is_news(open, call)) {
      const int own = open.ranks.at(rank);
      open.overdue = {.communicator = open.id,
                      .suspect = awaits_any ? own : stuck.peer,
                      .call = call,
                      .text = concat("coll: warning: rank ", own, " is still waiting ",
                                     call == 0 ? "on" : concat("in call #", call, " of"),
                                     " communicator \"", history.name, "\""),
                      .reporter = own,
                      .awaits_any = awaits_any};
    }
    if (suspicious || open.overdue) collect(open);
    if (awaits_any) open.receiver = rank;
    check_senders(open, rank, history);
    open.stalled.insert(rank);
    request_hashes(open);
  }

  void on_hashes(int rank, const rank_history& history) {
    collection* const open = collections_.find(history.communicator);
    if (open && open->ranks.contains(rank)) check_senders(*open, rank, history);
    if (open && (differs(*open, history) || (history.left && history.reached() < open->needed)))
      collect(*open);
  }

  void on_report(const fault_report& fault, const rank_list& listed) {
    collection& open = collection_of(fault.communicator, listed);
    if (!open.has_rank(fault.suspect)) return;
    if (!open.report || (fault.is_own_fault && !open.report->is_own_fault)) open.report = fault;
    collect(open);
  }

  void on_history(int rank, const rank_history& history) {
    collection* const open = collections_.find(history.communicator);
    if (open == nullptr) return;
    if (open->collecting && open->ranks.contains(rank))
      open->histories[open->ranks.at(rank)] = history;
    stop_waiting_for(rank, *open);
  }

  /// Brings a rank that has just attached up to date.
  void catch_up(int rank) {
    for (const std::string& frame : diagnoses_for(rank)) ranks_.tell({rank}, frame);
    for (const auto& [id, open] : collections_) {
      if (open.collecting && open.ranks.contains(rank))
        ranks_.tell({rank}, encode(topic::history_request, id));
    }
  }

  [[nodiscard]] std::vector<std::string> diagnoses_for(int rank) const {
    std::vector<std::string> frames;
    for (const auto& [id, open] : collections_) {
      if (open.decided && open.ranks.contains(rank))
        frames.push_back(encode(topic::diagnosis, id, *open.decided));
    }
    return frames;
  }

  void stop_waiting_for(int rank) {
    for (auto& [id, open] : collections_) stop_waiting_for(rank, open);
  }

  /// Whether a diagnosis has been reached but not yet sent.
  [[nodiscard]] bool holds_diagnosis() const {
    bool holds = false;
    for (const auto& [id, open] : collections_) holds |= open.held.has_value();
    return holds;
  }

  /// The diagnosis of an earlier coordinator stands.
  void inherit(std::uint64_t id, const diagnosis& decided) {
    if (!ranks_.awaits_any()) decided_.trim(collections_);
    collection& open = collections_.try_emplace(id, io_, id);
    if (!open.decided) announce(open, decided);
  }

 private:
  /// How long a collection waits for ranks that are late or silent. With a rank's first report of
  /// a stall, it has to fit in the second within which faults are reported.
  static constexpr std::chrono::milliseconds collection_time{500};
  static constexpr std::chrono::milliseconds round_interval{10};
  static constexpr std::chrono::milliseconds hash_interval{150};
  /// Beyond this many, it forgets the communicators that have only ever stalled.
  static constexpr std::size_t most_collections = 256;

  /// All that is known about one communicator.
  struct collection : member_index<> {
    collection(asio::io_context& io, std::uint64_t communicator)
        : id(communicator), limit(io), next_round(io) {}

    [[nodiscard]] bool has_rank(int rank) const {
      return static_cast<std::size_t>(rank) < members.size();
    }

    std::uint64_t id;
    int_map<std::uint64_t, std::uint64_t> hashes;  ///< By call number, from stalled ranks.
    std::uint64_t needed = 0;                      ///< The latest call that has stalled.
    std::set<int> stalled;                         ///< Since hashes were last requested.
    std::set<int> ended;                           ///< The members that are closing or have left.
    int receiver = -1;  ///< The latest member to stall in a receive from any source.
    clock::time_point hashes_requested_at;
    bool collecting = false;
    std::optional<fault_report> report;
    std::optional<fault_report> overdue;  ///< A wait that is due a warning.
    std::uint64_t warned_call = 0;
    clock::time_point warned_at;
    int_map<int, rank_history> histories;  ///< By the communicator's numbers.
    std::set<int> awaited;
    timer<> limit;
    timer<> next_round;
    std::optional<diagnosis> held;  ///< Reached, but not yet sent.
    std::optional<diagnosis> decided;
  };

  /// If the members are new to it and it has inherited a diagnosis, this sends them that.
  collection& collection_of(std::uint64_t id, const rank_list& listed) {
    if (!ranks_.awaits_any()) decided_.trim(collections_);
    if (collections_.size() >= most_collections && !collections_.contains(id))
      collections_.erase_if(
          [](const collection& each) { return !each.collecting && !each.decided; });
    collection& open = collections_.try_emplace(id, io_, id);
    if (open.members.empty()) {
      open.add(listed.members(ranks_.size()));
      if (open.decided) ranks_.tell(open.members, encode(topic::diagnosis, id, *open.decided));
    }
    return open;
  }

  /// Whether a history differs from those seen so far, to which it is added.
  static bool differs(collection& open, const rank_history& history) {
    bool found = false;
    for (const reported_call& each : history.calls)
      found |= open.hashes.try_emplace(each.number, each.hash) != each.hash;
    while (open.hashes.size() > 4 * call_history::depth) open.hashes.pop_front();
    return found;
  }

  /// Takes note of a member's history, and tells the receiver if no other member will send again.
  /// That is no fault yet: only the receiver can know whether its message is on its way.
  void check_senders(collection& open, int rank, const rank_history& history) {
    if (history.left || history.closing) open.ended.insert(rank);
    if (open.receiver < 0 || open.collecting || open.members.size() == 1) return;
    if (open.ended.size() + ranks_.departed().size() + 1 < open.members.size()) return;
    for (const int member : open.members) {
      if (member != open.receiver && !open.ended.contains(member) && !ranks_.is_gone(member))
        return;
    }
    ranks_.tell({std::exchange(open.receiver, -1)}, encode(topic::no_senders, open.id));
  }

  /// A collective gets one warning. Point-to-point calls have no number to tell them apart by.
  static bool is_news(const collection& open, std::uint64_t call) {
    return call == 0 ? clock::now() - open.warned_at > std::chrono::seconds(1)
                     : call > open.warned_call;
  }

  /// The rank that differs need not be waiting: it may have sent to one that was not listening.
  void request_hashes(collection& open) {
    if (open.collecting || clock::now() - open.hashes_requested_at < hash_interval) return;
    open.hashes_requested_at = clock::now();
    std::vector<int> others;
    for (const int member : open.members) {
      if (!open.stalled.contains(member)) others.push_back(member);
    }
    open.stalled.clear();
    ranks_.tell(others, encode(topic::hash_request, open.id));
  }

  void collect(collection& open) {
    if (open.decided || std::exchange(open.collecting, true)) return;
    holds_until_ = std::min(holds_until_, clock::now() + collection_time);
    open.limit.set(collection_time, [this, &open] { review(open, true); });
    request_histories(open);
  }

  void request_histories(collection& open) {
    for (const int member : open.members) {
      if (!ranks_.is_gone(member)) open.awaited.insert(member);
    }
    ranks_.tell(open.members, encode(topic::history_request, open.id));
  }

  void stop_waiting_for(int rank, collection& open) {
    if (open.collecting && open.awaited.erase(rank) != 0 && open.awaited.empty())
      review(open, false);
  }

  [[nodiscard]] fault_evidence<> gather(const collection& open) const {
    fault_evidence<> known;
    known.communicator = open.id;
    known.silence_timeout = ranks_.beat().timeout;
    const std::set<int> shrinking = shrinks_.shrinking();
    for (const int member : open.members) {
      const int rank = known.ranks[member] = open.ranks.at(member);
      known.processes.push_back(concat(
          member == rank ? "" : concat("rank ", member, " of the job, "), ranks_.identify(member)));
      if (shrinking.contains(member)) known.shrinking.insert(rank);
      if (const rank_history* const history = open.histories.find(rank)) {
        known.histories[rank] = *history;
        if (history->left) known.departed[rank] = exit_kind::left;
      }
      const departure* const gone = ranks_.departed().find(member);
      if (gone == nullptr) continue;
      known.departed.try_emplace(rank, gone->how);
      for (const rank_history& last : gone->final_histories) {
        if (last.communicator == open.id) known.histories[rank] = last;
      }
    }
    faults_.explain(known, ranks_.size());
    return known;
  }

  /// All have answered, or the time is up.
  void review(collection& open, bool out_of_time) {
    if (open.held) return release(open, out_of_time);
    const fault_evidence<> known = gather(open);
    const root_cause<> cause(known, open.report ? &*open.report : nullptr);
    if (!out_of_time && cause.wants_more())
      return open.next_round.set(round_interval, [this, &open] { request_histories(open); });
    const std::optional<fault_report> overdue = std::exchange(open.overdue, std::nullopt);
    open.held = cause.decide();
    if (open.held) {
      open.held->history = write_history(known.histories, open.held->ranks);
      notify_job(open, *open.held);
      return release(open, out_of_time);
    }
    end_collection(open);
    if (overdue) warn(open, known, *overdue, cause.diagnose_delay(*overdue).text);
  }

  /// Ranks that get a diagnosis may exit at once, this one among them. A rank that has yet to find
  /// this coordinator would then never learn why. So the diagnosis waits for it, though not again
  /// at every step of a cascade.
  void release(collection& open, bool out_of_time) {
    if (!out_of_time && !ranks_.has_all() && clock::now() < holds_until_)
      return open.next_round.set(round_interval, [this, &open] { release(open, false); });
    if (const auto found = std::exchange(open.held, std::nullopt)) announce(open, *found);
  }

  /// The lowest of the ranks that are waiting prints it.
  void warn(collection& open, const fault_evidence<>& known, const fault_report& overdue,
            const std::string& text) {
    int lowest = overdue.reporter;
    bool still_waits = overdue.call == 0;
    known.for_each_wait([&](int rank, const reported_wait& wait) {
      if (wait.number != overdue.call) return;
      lowest = std::min(lowest, rank);
      still_waits = true;
    });
    if (!still_waits) return;
    open.warned_call = std::max(open.warned_call, overdue.call);
    open.warned_at = clock::now();
    ranks_.tell({open.members[static_cast<std::size_t>(lowest)]}, encode(topic::warning, text));
  }

  void notify_job(const collection& open, const diagnosis& found) {
    std::vector<int> culprits;
    for (const int rank : found.ranks) {
      if (open.has_rank(rank)) culprits.push_back(open.members[static_cast<std::size_t>(rank)]);
    }
    const std::string_view headline = std::string_view(found.text).substr(0, found.text.find('\n'));
    const fault_notice news{open.id, rank_list::of(open.members), rank_list::of(culprits),
                            concat(headline.substr(headline.find(' ') + 1),
                                   " (at fault: ", name_ranks(sorted(culprits)), " of the job)")};
    faults_.add(news);
    ranks_.tell_others(encode(topic::fault_notice, news));
  }

  static void end_collection(collection& open) {
    open.collecting = false;
    open.held.reset();
    open.histories.clear();
    open.awaited.clear();
    open.limit.cancel();
    open.next_round.cancel();
  }

  void announce(collection& open, const diagnosis& found) {
    end_collection(open);
    open.decided = found;
    decided_.add(open.id);
    ranks_.tell(open.members, encode(topic::diagnosis, open.id, found));
  }

  asio::io_context& io_;
  membership<>& ranks_;
  recent_faults<>& faults_;
  const shrink_proposer<>& shrinks_;
  int_map<std::uint64_t, collection> collections_;
  recent_keys decided_{32};  ///< None is forgotten while a rank has yet to hear of it.
  clock::time_point holds_until_ = clock::time_point::max();
};

}  // namespace coll::detail
