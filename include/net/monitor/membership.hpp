#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../bootstrap/handshake.hpp"
#include "../socket/connection.hpp"
#include "heartbeat.hpp"
#include "messages.hpp"

namespace coll::detail {

/// Says that a rank has been evicted for its silence.
template <class = void>
std::string eviction_frame(int rank) {
  return encode(topic::losses, exit_kind::silent, rank_list::of({rank}));
}

/// Which ranks are gone and how. On the coordinator it also holds the connection to each rank.
template <class = void>
class membership {
 public:
  struct hooks {
    frame_handler to_self;  ///< Takes the frames that are addressed to this rank.
    std::function<void(int, std::string_view)> on_frame;
    std::function<void(int)> on_departure;
  };

  membership(int rank, const member_table& members, hooks given)
      : rank_(rank), members_(members), hooks_(std::move(given)) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] const heartbeat& beat() const { return heartbeat_; }
  [[nodiscard]] const int_map<int, departure>& departed() const { return departed_; }
  [[nodiscard]] bool is_gone(int rank) const { return departed_.contains(rank); }
  [[nodiscard]] bool is_attached(int rank) const { return connections_.contains(rank); }
  /// Whether every other rank is attached or gone.
  [[nodiscard]] bool has_all() const {
    return connections_.size() + departed_.size() + 1 >= size();
  }
  /// Whether this rank is the coordinator, and some rank has yet to attach to it.
  [[nodiscard]] bool awaits_any() const { return !silence_.empty() && !has_all(); }

  [[nodiscard]] bool is_retired() const { return retired_; }
  [[nodiscard]] address address_of(int rank) const { return address(members_.at(rank).monitor); }

  [[nodiscard]] bool is_silent(int rank) const {
    return is_gone(rank) && departed_.at(rank).how == exit_kind::silent;
  }

  /// For example "host node7, pid 4121, address 10.0.0.7".
  [[nodiscard]] std::string identify(int rank) const {
    const address where = address_of(rank);
    const std::string& process = members_.at(rank).process;
    return where.is_same_host({}) ? process : concat(process, ", address ", where.host_text());
  }

  /// The departures, each with only its last call, for a new coordinator to start from. `own` is
  /// added if this rank is leaving.
  [[nodiscard]] std::string departures_frame(const departure* own = nullptr) const {
    std::vector<departure> known;
    for (const auto& [rank, gone] : departed_) {
      known.emplace_back() = gone;
      for (rank_history& history : known.back().final_histories) {
        if (!history.calls.empty()) history.calls = std::vector{history.calls.back()};
      }
    }
    if (own != nullptr) known.emplace_back() = *own;
    return encode(topic::departures, known);
  }

  /// Returns false if the rank has been evicted.
  bool attach(int rank, const connection_ptr& socket) {
    if (is_silent(rank)) {
      disconnect(rank, socket, true);
      return false;
    }
    detach(rank);
    connections_[rank] = socket;
    mark_alive(rank);
    note_life(rank);
    socket->ping();
    socket->receive(
        longest_frame,
        [this, rank](std::string_view frame) {
          note_life(rank);
          if (!frame.empty()) hooks_.on_frame(rank, frame);
        },
        [this, rank] {
          if (!on_empty_) return note_hang_up(rank, *connections_.take(rank));
          // It has heard that this rank is leaving, and has gone to the next coordinator.
          connections_.erase(rank);
          if (connections_.empty()) on_empty_();
        });
    return true;
  }

  /// This rank comes last: once it has a diagnosis, its process may end.
  void tell(const std::vector<int>& ranks, const std::string& frame) const {
    const packet shared = pack(frame);
    for (const int rank : ranks) {
      if (is_attached(rank)) connections_.at(rank)->send(shared);
    }
    if (contains(ranks, rank_)) hooks_.to_self(frame);
  }

  void tell_others(const std::string& frame) const {
    const packet shared = pack(frame);
    for (const auto& [rank, socket] : connections_) socket->send(shared);
  }

  void accept_exit_notice(const departure& notice) {
    if (is_other(notice.rank)) exit_notices_[notice.rank] = notice;
  }

  /// A rank has answered a probe. If its connection is still quiet, that has been cut. It is
  /// dropped, and the rank will make another.
  void renew_if_quiet(int rank) {
    if (!is_attached(rank) || silence_.empty()) return;
    if (heartbeat_.is_suspicious(silence_[static_cast<std::size_t>(rank)])) detach(rank);
    note_life(rank);
  }

  /// Drops the connections that have not delivered all that was sent, so that their ranks make new
  /// ones. Returns whether there were any.
  bool renew_stuck() {
    std::vector<int> stuck;
    for (const auto& [rank, socket] : connections_) {
      if (has_unacknowledged(socket->handle())) stuck.push_back(rank);
    }
    for (const int rank : stuck) detach(rank);
    return !stuck.empty();
  }

  /// The connection to a rank has ended. A firewall or a proxy can cause that, so it is no death
  /// until `probe` has found the rank gone.
  void note_hang_up(int rank, const connection<>& socket) {
    hung_up_.insert(rank);
    probe(rank, !socket.failure());
  }

  /// Tries to reach a rank on a new connection. The flag is as for liveness_probe::ask().
  std::function<void(int, bool)> probe;

  [[nodiscard]] bool has_hung_up(int rank) const { return hung_up_.contains(rank); }
  void mark_alive(int rank) { hung_up_.erase(rank); }

  /// A rank no longer listens. It has gone without saying so, unless it left an exit notice.
  void record_end(int rank) {
    const exit_kind how = hung_up_.contains(rank) ? exit_kind::died : exit_kind::vanished;
    record(exit_notices_.contains(rank) ? exit_notices_.take(rank) : departure{rank, how, {}});
  }

  void record(const departure& gone) {
    const int rank = gone.rank;
    if (!is_other(rank)) return;
    disconnect(rank, connections_.take(rank), gone.how == exit_kind::silent);
    const bool is_new = !is_gone(rank);
    if (is_new) news_[gone.how == exit_kind::left ? exit_kind::vanished : gone.how].push_back(rank);
    if (is_new || gone.how < departed_[rank].how) departed_[rank] = gone;
    if (!retired_) return hooks_.on_departure(rank);
    if (on_empty_ && connections_.empty()) on_empty_();
  }

  /// Closes a connection, if there is one. An evicted rank is told so, and its connection stays
  /// open: were it closed, that rank could take this one for dead, and go on as a job of its own.
  void disconnect(int rank, connection_ptr socket, bool evicts) {
    if (!socket || !evicts) return hang_up(socket);
    socket->send(eviction_frame(rank));
    socket->receive(longest_frame, nullptr, [this, rank, kept = socket.get()] {
      if (!kept->failure() || is_near(rank)) note_hang_up(rank, *kept);
    });
  }

  void note_life(int rank) {
    if (!silence_.empty()) silence_[static_cast<std::size_t>(rank)] = 0;
  }

  /// One heartbeat. The coordinator evicts the ranks that have been silent too long, and probes
  /// those whose connection is missing or in doubt.
  void tick(bool is_coordinator) {
    for (const auto& [rank, socket] : connections_) socket->ping();
    if (!is_coordinator) return;
    silence_.resize(size());
    for (int rank = 0; static_cast<std::size_t>(rank) < size(); ++rank) {
      if (is_silent(rank) && is_near(rank)) probe(rank, false);  // It may have been killed since.
      if (rank == rank_ || is_gone(rank)) continue;
      const int silence = ++silence_[static_cast<std::size_t>(rank)];
      if (silence > heartbeat_.limit) {
        record({rank, exit_kind::silent, {}});
      } else if (!is_attached(rank) || heartbeat_.is_suspicious(silence)) {
        probe(rank, false);
      }
    }
    // The next coordinator must not have to guess which of the absent ranks are alive.
    for (const auto& [how, ranks] : news_)
      tell_others(encode(topic::losses, how, rank_list::of(sorted(ranks))));
    news_.clear();
  }

  /// Tells the attached ranks that this one is leaving, and calls `done` once all have hung up.
  void resign(const departure& own, action done) {
    if (!retired_) tell_others(departures_frame(&own));
    on_empty_ = std::move(done);
    if (std::exchange(retired_, true) || connections_.empty()) on_empty_();
  }

  /// This rank has been evicted, and coordinates no more.
  void retire() {
    tell_others(eviction_frame(rank_));
    retired_ = true;
  }

 private:
  void detach(int rank) {
    if (const connection_ptr socket = connections_.take(rank)) socket->reset();
  }

  [[nodiscard]] bool is_other(int rank) const {
    return rank != rank_ && static_cast<std::size_t>(rank) < size();
  }

  /// Whether a rank is on this host, so that no firewall can stand between.
  [[nodiscard]] bool is_near(int rank) const {
    return address_of(rank).is_same_host(address_of(rank_));
  }

  int rank_;
  const member_table& members_;
  hooks hooks_;
  heartbeat heartbeat_ = heartbeat::of(members_);
  int_map<int, connection_ptr> connections_;
  std::vector<int> silence_;  ///< Beats since each rank was heard. Only a coordinator has them.
  int_map<int, departure> departed_;
  int_map<int, departure> exit_notices_;
  int_map<exit_kind, std::vector<int>> news_;  ///< Departures since the last beat.
  std::set<int> hung_up_;                      ///< Not heard from since their connection ended.
  bool retired_ = false;
  action on_empty_;
};

}  // namespace coll::detail
