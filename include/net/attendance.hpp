#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "connection.hpp"
#include "control.hpp"
#include "pulse.hpp"

namespace coll::detail {

/// Which ranks are gone and how, and the lines of those that have called this one as their hub.
class attendance {
 public:
  struct hooks {
    std::function<void(std::string)> to_self;  ///< Takes what is addressed to this rank.
    std::function<void(int, std::string_view)> on_frame;
    std::function<void(int)> on_departure;
  };

  attendance(int rank, const std::vector<member_card>& members, pulse beat, hooks told)
      : rank_(rank), members_(members), pulse_(beat), hooks_(std::move(told)) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] const pulse& beat() const { return pulse_; }
  [[nodiscard]] const std::map<int, departure>& departed() const { return departed_; }
  [[nodiscard]] bool is_attached(int rank) const { return lines_.contains(rank); }
  /// Whether every other rank is attached or gone.
  [[nodiscard]] bool has_all() const { return lines_.size() + departed_.size() + 1 >= size(); }
  [[nodiscard]] bool is_retired() const { return retired_; }

  [[nodiscard]] bool is_silent(int rank) const {
    const auto gone = departed_.find(rank);
    return gone != departed_.end() && gone->second.how == fate::silent;
  }

  /// Whether no firewall can stand between.
  [[nodiscard]] bool is_near(int rank) const {
    const address where(members_[static_cast<std::size_t>(rank)].monitor);
    return where.is_same_host({}) ||
           where.is_same_host(address(members_[static_cast<std::size_t>(rank_)].monitor));
  }

  /// For example "host node7, pid 4121, address 10.0.0.7".
  [[nodiscard]] std::string identify(int rank) const {
    const member_card& member = members_[static_cast<std::size_t>(rank)];
    const address where(member.monitor);
    return where.is_same_host({}) ? member.process
                                  : concat(member.process, ", address ", where.host_text());
  }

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

  /// Returns whether the rank is welcome.
  bool attach(int rank, const connection::pointer& line) {
    if (is_silent(rank)) {
      shun(rank, line);
      return false;
    }
    if (const auto old = lines_.find(rank); old != lines_.end()) old->second->close();
    lines_[rank] = line;
    note_life(rank);
    line->ping();
    line->receive(
        connection::member_limit,
        [this, rank](std::string_view frame) {
          note_life(rank);
          if (!frame.empty()) hooks_.on_frame(rank, frame);
        },
        [this, rank] {
          if (!on_empty_) return record_hang_up(rank, *lines_.at(rank));
          lines_.erase(rank);  // It has heard this rank's goodbye, and has gone to the next hub.
          if (lines_.empty()) on_empty_();
        });
    return true;
  }

  /// This rank comes last: once it has a verdict, its process may end.
  template <class Ranks>
  void tell(const Ranks& ranks, const std::string& frame) const {
    const connection::packet shared = connection::pack(frame);
    bool has_self = false;
    for (const int rank : ranks) {
      if (const auto line = lines_.find(rank); line != lines_.end()) line->second->send(shared);
      has_self |= rank == rank_;
    }
    if (has_self) hooks_.to_self(frame);
  }

  void tell_one(int rank, const std::string& frame) const { tell(std::vector{rank}, frame); }

  void tell_others(const std::string& frame) const {
    const connection::packet shared = connection::pack(frame);
    for (const auto& [rank, line] : lines_) line->send(shared);
  }

  void accept_will(departure will) {
    const int rank = will.rank;
    if (is_other(rank)) wills_[rank] = std::move(will);
  }

  /// A reset usually means a death, but may come from a rank that gave this one up long ago.
  void record_hang_up(int rank, const connection& line) {
    const bool was_reset = line.was_reset() && !departed_.contains(rank);
    record_end(rank, line.was_cut() ? fate::silent : fate::died);
    if (!was_reset || !on_doubt) return;
    doubted_.insert(rank);
    on_doubt(rank);
  }

  /// Asks whether a rank is really dead; revive() says that it is not.
  std::function<void(int)> on_doubt;

  void revive(int rank) {
    if (doubted_.erase(rank) != 0 && departed_.at(rank).how == fate::died)
      departed_.at(rank).how = fate::silent;
  }

  /// A rank has gone with no goodbye.
  void record_end(int rank, fate how) {
    auto will = how == fate::silent ? decltype(wills_)::node_type() : wills_.extract(rank);
    record(will ? std::move(will.mapped()) : departure{rank, how, {}});
  }

  void record(departure gone) {
    const int rank = gone.rank;
    if (!is_other(rank)) return;
    if (auto line = lines_.extract(rank)) {
      if (gone.how == fate::silent) {
        shun(rank, line.mapped());
      } else {
        line.mapped()->close();
      }
    }
    const auto [known, is_new] = departed_.try_emplace(rank);
    if (is_new) news_[gone.how == fate::left ? fate::vanished : gone.how].push_back(rank);
    if (is_new || gone.how < known->second.how) known->second = std::move(gone);
    if (!retired_) return hooks_.on_departure(rank);
    if (on_empty_ && lines_.empty()) on_empty_();
  }

  /// Tells a rank that it has been given up. The line stays open: were it closed, that rank could
  /// take this one for dead, and go on as a job of its own.
  void shun(int rank, const connection::pointer& line) {
    line->send(encode(topic::losses, fate::silent, roster::of({rank})));
    line->receive(
        connection::member_limit, [](std::string_view) {},
        [this, rank, kept = line.get()] {
          if (!kept->was_cut() && (!kept->was_reset() || is_near(rank)))
            record({rank, fate::died, {}});
        });
  }

  void note_life(int rank) { silence_.erase(rank); }

  /// One beat. As the hub it gives up the ranks that have been silent too long, and calls
  /// `seek(rank)` for those whose line is missing or in doubt.
  template <class Seek>
  void tick(bool is_hub, const Seek& seek) {
    for (const auto& [rank, line] : lines_) line->ping();
    if (!is_hub) return;
    for (int rank = 0; static_cast<std::size_t>(rank) < size(); ++rank) {
      if (is_silent(rank) && is_near(rank)) seek(rank);  // It may have been killed since.
      if (rank == rank_ || departed_.contains(rank)) continue;
      const int silence = silence_.advance(rank, size());
      if (silence > pulse_.limit) {
        record({rank, fate::silent, {}});
      } else if (!is_attached(rank) || pulse_.is_suspicious(silence)) {
        seek(rank);
      }
    }
    // The next hub must not have to guess which of the ranks that do not call are alive.
    for (auto& [how, ranks] : std::exchange(news_, {})) {
      std::ranges::sort(ranks);
      tell_others(encode(topic::losses, how, roster::of(ranks)));
    }
  }

  /// Says goodbye to every rank that is attached, and calls `done` once all have hung up.
  void resign(const departure& own, std::function<void()> done) {
    if (!retired_) tell_others(farewell(own));
    on_empty_ = std::move(done);
    if (std::exchange(retired_, true) || lines_.empty()) on_empty_();
  }

  [[nodiscard]] std::string farewell(const departure& own) const {
    std::vector<departure> known = brief();
    known.push_back(own);
    return encode(topic::departures, known);
  }

  /// This rank has been given up, and has no more to say.
  void retire() {
    tell_others(encode(topic::losses, fate::silent, roster::of({rank_})));
    retired_ = true;
  }

 private:
  /// Beats since each rank was last heard. Only a hub pays for the table.
  struct silences {
    std::vector<int> beats;

    void erase(int rank) {
      if (!beats.empty()) beats[static_cast<std::size_t>(rank)] = 0;
    }
    int advance(int rank, std::size_t ranks) {
      beats.resize(ranks);
      return ++beats[static_cast<std::size_t>(rank)];
    }
  };

  [[nodiscard]] bool is_other(int rank) const {
    return rank != rank_ && static_cast<std::size_t>(rank) < size();
  }

  int rank_;
  const std::vector<member_card>& members_;
  pulse pulse_;
  hooks hooks_;
  std::map<int, connection::pointer> lines_;
  silences silence_;
  std::map<int, departure> departed_;
  std::map<int, departure> wills_;
  std::map<fate, std::vector<int>> news_;  ///< Departures since the last beat.
  std::set<int> doubted_;
  bool retired_ = false;
  std::function<void()> on_empty_;
};

}  // namespace coll::detail
