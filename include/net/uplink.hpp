#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "attendance.hpp"
#include "connection.hpp"
#include "handshake.hpp"
#include "network.hpp"
#include "scout.hpp"

namespace coll::detail {

/// A monitor's line to the hub, which is the lowest rank not known to be gone. When the hub leaves,
/// dies or falls silent it finds the next, which may be this rank.
class uplink {
 public:
  struct hooks {
    std::function<void(std::string_view)> on_frame;
    std::function<void()> on_join;  ///< There is a new hub, which knows nothing yet.
    std::function<void()> on_loss;
  };

  uplink(network& net, const std::vector<member_card>& members, attendance& roll, hooks told)
      : network_(net),
        rank_(roll.rank()),
        members_(members),
        roll_(roll),
        hooks_(std::move(told)),
        scout_(net, rank_, members, [this](int rank, bool answers) { hear_scout(rank, answers); }),
        timer_(net.io) {
    roll.on_doubt = [this](int rank) {
      if (!stopped_) scout_.ask(rank);
    };
  }

  [[nodiscard]] int hub() const { return hub_; }
  [[nodiscard]] bool is_hub() const { return hub_ == rank_; }
  [[nodiscard]] bool is_connected() const { return line_ != nullptr; }
  /// When the hub last sent anything.
  [[nodiscard]] clock::time_point last_heard() const { return last_heard_; }

  /// `proved` says that the other end is known to have taken this rank on.
  void follow(const connection::pointer& line, bool proved) {
    line_ = line;
    proved_ = proved;
    line_->receive(
        connection::member_limit,
        [this](std::string_view frame) {
          proved_ = true;
          last_heard_ = clock::now();
          calm_down();
          if (!frame.empty()) hooks_.on_frame(frame);
        },
        [this] {
          if (proved_) roll_.record_hang_up(hub_, *line_);
          if (!proved_ && !stopped_) scout_.ask(hub_);  // Another program may have its port.
          drop();
        });
  }

  /// What is sent while there is no line is lost, and has to be sent again on joining.
  void send(const std::string& frame) {
    if (line_) return line_->send(frame);
    rejoin();
  }

  /// Moves on if the hub is among the departed.
  void review() {
    if (roll_.departed().contains(hub_)) drop();
  }

  void stop() {
    stopped_ = true;
    scout_.recall();
    if (dialling_) std::exchange(dialling_, nullptr)->close();
  }

  void tick() {
    if (stopped_) return;
    roll_.tick(is_hub(), [this](int rank) { scout_.ask(rank); });
    if (is_hub()) return;
    if (line_) line_->ping();
    if (++silence_ > roll_.beat().limit) return give_up();
    if (roll_.beat().is_suspicious(silence_)) survey();
    rejoin();
  }

  /// Calls the hub, unless it is connected.
  void rejoin() {
    if (line_ || dialling_ || stopped_ || is_hub()) return;
    for (; roll_.departed().contains(hub_); ++hub_) calm_down();
    if (is_hub()) return hooks_.on_join();
    const address next(members_[static_cast<std::size_t>(hub_)].monitor);
    try {
      dialling_ = connection::dial(network_.io, next, [this](const auto& line, auto failure) {
        dialling_ = nullptr;
        if (!failure) return join(line);
        if (failure != std::errc::connection_refused) return;  // The next beat tries again.
        roll_.record_end(hub_, fate::vanished);
        rejoin();
      });
    } catch (const std::system_error&) {
      dialling_ = nullptr;  // Likewise.
    }
  }

 private:
  /// At the end of a job the ranks leave together. Waiting spares them electing hub after hub.
  static constexpr std::chrono::milliseconds rejoin_delay{50};

  void join(const connection::pointer& line) {
    follow(line, false);
    line->send(encode(greeting{network_.secret, rank_, hub_}));
    line->send(encode(topic::departures, roll_.brief()));
    hooks_.on_join();
  }

  void drop() {
    if (dialling_) std::exchange(dialling_, nullptr)->close();
    if (const connection::pointer old = std::exchange(line_, nullptr)) {
      if (roll_.is_silent(hub_)) {
        roll_.shun(hub_, old);
      } else {
        old->close();
      }
    }
    timer_.set(rejoin_delay, [this] { rejoin(); });
    hooks_.on_loss();
  }

  void calm_down() {
    silence_ = 0;
    if (std::exchange(reach_, 0) == 0) return;
    scout_.recall();
    answered_.clear();
  }

  /// The ranks that the survey has come to.
  [[nodiscard]] std::vector<int> surveyed() const {
    const int nearest = answered_.empty() ? rank_ : *answered_.begin();
    const auto end = static_cast<int>(
        std::min(nearest < rank_ ? static_cast<std::size_t>(nearest) : members_.size(),
                 static_cast<std::size_t>(hub_) + 1 + reach_));
    std::vector<int> ranks;
    for (int rank = hub_; rank < end; ++rank) {
      if (rank != rank_ && !answered_.contains(rank) && !roll_.departed().contains(rank))
        ranks.push_back(rank);
    }
    return ranks;
  }

  /// What has silenced the hub may have silenced its successors too, and waiting for each in turn
  /// would take too long. So this looks further and further for a lower rank that answers; a rank
  /// that finds none will be the hub, and looks at all.
  void survey() {
    reach_ = std::min(reach_ == 0 ? 1 : 8 * reach_, members_.size());
    for (const int rank : surveyed()) scout_.ask(rank);
  }

  void give_up() {
    for (const int rank : surveyed()) roll_.record({rank, fate::silent, {}});
    drop();
    rejoin();
  }

  /// A refusal may come from a firewall, so it proves nothing while a line says otherwise.
  void hear_scout(int rank, bool answers) {
    if (answers && roll_.departed().contains(rank)) {
      roll_.revive(rank);
    } else if (is_hub() && answers) {
      if (roll_.is_attached(rank)) roll_.note_life(rank);
    } else if (is_hub()) {
      if (!roll_.is_attached(rank)) roll_.record_end(rank, fate::vanished);
    } else if (answers && rank == hub_) {
      calm_down();
    } else if (answers) {
      answered_.insert(rank);
    } else if (rank == hub_ && !(line_ && proved_) && !roll_.departed().contains(rank)) {
      roll_.record_end(rank, fate::vanished);
      drop();
    }
  }

  network& network_;
  int rank_;
  const std::vector<member_card>& members_;
  attendance& roll_;
  hooks hooks_;
  scout scout_;
  alarm timer_;
  int hub_ = 0;
  connection::pointer line_;
  connection::pointer dialling_;
  bool proved_ = false;
  bool stopped_ = false;
  clock::time_point last_heard_;
  int silence_ = 0;        ///< In beats.
  std::size_t reach_ = 0;  ///< How far past the hub the survey has got.
  std::set<int> answered_;
};

}  // namespace coll::detail
