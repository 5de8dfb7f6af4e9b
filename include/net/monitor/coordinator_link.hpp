#pragma once

#include <algorithm>
#include <chrono>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "liveness_probe.hpp"
#include "membership.hpp"

namespace coll::detail {

/// A monitor's connection to the coordinator, which is the lowest rank not known to be gone. When
/// the connection breaks, this makes another. When the coordinator leaves, dies or falls silent,
/// this finds the next, which may be this rank.
template <class = void>
class coordinator_link {
 public:
  struct hooks {
    frame_handler on_frame;
    action on_join;  ///< There is a new coordinator, which knows nothing yet.
    action on_loss;
  };

  coordinator_link(network& net, membership<>& ranks, hooks given)
      : network_(net), ranks_(ranks), hooks_(std::move(given)) {
    ranks.probe = [this](int rank, bool has_closed) {
      if (!stopped_) probe_.ask(rank, has_closed);
    };
  }

  [[nodiscard]] int coordinator() const { return coordinator_; }
  [[nodiscard]] bool is_coordinator() const { return coordinator_ == rank_; }
  [[nodiscard]] bool is_connected() const { return socket_ != nullptr; }
  /// When the coordinator last sent anything.
  [[nodiscard]] clock::time_point last_heard() const { return last_heard_; }

  /// `proved` says that the other end is known to have accepted this rank.
  void follow(const connection_ptr& socket, bool proved) {
    socket_ = socket;
    proved_ = proved;
    socket_->receive(
        longest_frame,
        [this](std::string_view frame) {
          proved_ = true;
          ranks_.mark_alive(coordinator_);
          last_heard_ = clock::now();
          reset_silence();
          if (!frame.empty()) hooks_.on_frame(frame);
        },
        [this] {
          if (proved_) ranks_.note_hang_up(coordinator_, *socket_);
          if (!proved_) ranks_.probe(coordinator_, false);  // Another program may have its port.
          drop();
        });
  }

  /// What is sent while there is no connection is lost, and has to be sent again on joining.
  void send(const std::string& frame) {
    if (socket_) return socket_->send(frame);
    rejoin();
  }

  /// Moves on to the next coordinator if this one is among the departed.
  void review() {
    if (ranks_.is_gone(coordinator_)) drop();
  }

  void stop() {
    stopped_ = true;
    probe_.cancel();
    hang_up(dialling_);
  }

  /// Connects once more, though stopped, if the connection has not delivered all that was sent.
  bool renew_if_stuck() {
    if (!socket_ || !has_unacknowledged(socket_->handle())) return false;
    std::exchange(socket_, nullptr)->reset();
    dial();
    return true;
  }

  /// One heartbeat.
  void tick() {
    if (stopped_) return;
    ranks_.tick(is_coordinator());
    if (is_coordinator()) return;
    if (socket_) socket_->ping();
    if (++silence_ > ranks_.beat().limit) {
      for (const int rank : searched()) ranks_.record({rank, exit_kind::silent, {}});
      drop();
    } else if (ranks_.beat().is_suspicious(silence_)) {
      search();
    }
    rejoin();
  }

  /// Connects to the coordinator, unless it is connected. After a failure the next beat tries
  /// again.
  void rejoin() {
    if (socket_ || dialling_ || stopped_ || is_coordinator()) return;
    for (; ranks_.is_gone(coordinator_); ++coordinator_) reset_silence();
    if (is_coordinator()) return hooks_.on_join();
    dial();
  }

 private:
  /// At the end of a job the ranks leave together. Waiting spares them electing one coordinator
  /// after another.
  static constexpr std::chrono::milliseconds rejoin_delay{50};

  void dial() {
    try {
      dialling_ = connection<>::dial(network_.io, ranks_.address_of(coordinator_),
                                     [this](const connection_ptr& socket, std::error_code failure) {
                                       dialling_ = nullptr;
                                       if (!failure) return join(socket);
                                       if (failure != std::errc::connection_refused) return;
                                       ranks_.record_end(coordinator_);
                                       rejoin();
                                     });
    } catch (const std::system_error&) {
      return;  // No descriptor is free.
    }
  }

  void join(const connection_ptr& socket) {
    follow(socket, false);
    socket->send(encode(greeting{network_.secret, rank_, coordinator_}));
    socket->send(ranks_.departures_frame());
    hooks_.on_join();
  }

  void drop() {
    hang_up(dialling_);
    ranks_.disconnect(coordinator_, std::exchange(socket_, nullptr),
                      ranks_.is_silent(coordinator_));
    timer_.set(rejoin_delay, [this] { rejoin(); });
    hooks_.on_loss();
  }

  void reset_silence() {
    silence_ = 0;
    if (std::exchange(reach_, 0) == 0) return;
    probe_.cancel();
    answered_.clear();
  }

  /// What has silenced the coordinator may have silenced its successors too, and waiting for each
  /// in turn would take too long. So this probes further and further for a lower rank that answers.
  /// A rank that finds none will be the coordinator, and probes all.
  void search() {
    reach_ = std::min(reach_ == 0 ? 1 : 8 * reach_, static_cast<int>(ranks_.size()));
    for (const int rank : searched()) probe_.ask(rank);
  }

  /// The ranks that the search has reached, and that have not answered.
  [[nodiscard]] std::vector<int> searched() const {
    const int nearest = answered_.empty() ? rank_ : *answered_.begin();
    const int end = std::min(nearest < rank_ ? nearest : static_cast<int>(ranks_.size()),
                             coordinator_ + 1 + reach_);
    std::vector<int> ranks;
    for (int rank = coordinator_; rank < end; ++rank) {
      if (rank != rank_ && !answered_.contains(rank) && !ranks_.is_gone(rank))
        ranks.push_back(rank);
    }
    return ranks;
  }

  /// A rank that answers a probe while its connection says nothing needs a new connection. A
  /// refusal may come from a firewall, so it proves nothing while a connection says otherwise.
  void on_probe_result(int rank, bool answers) {
    const bool is_connected =
        is_coordinator() ? ranks_.is_attached(rank) : rank == coordinator_ && socket_ && proved_;
    if (!answers) {
      if (is_connected || (!is_coordinator() && rank != coordinator_ && !ranks_.has_hung_up(rank)))
        return;
      ranks_.record_end(rank);
      if (rank == coordinator_) drop();
    } else if (ranks_.is_gone(rank)) {
      ranks_.mark_alive(rank);
    } else if (is_coordinator()) {
      ranks_.renew_if_quiet(rank);
    } else if (rank != coordinator_) {
      answered_.insert(rank);
    } else {
      if (socket_ && ranks_.beat().is_suspicious(silence_))
        std::exchange(socket_, nullptr)->reset();
      reset_silence();
    }
  }

  network& network_;
  membership<>& ranks_;
  int rank_ = ranks_.rank();
  hooks hooks_;
  liveness_probe<> probe_{network_, ranks_,
                          [this](int rank, bool answers) { on_probe_result(rank, answers); }};
  timer<> timer_{network_.io};
  int coordinator_ = 0;
  connection_ptr socket_;
  connection_ptr dialling_;
  bool proved_ = false;
  bool stopped_ = false;
  clock::time_point last_heard_;
  int silence_ = 0;  ///< In beats.
  int reach_ = 0;    ///< How far past the coordinator the search has got.
  std::set<int> answered_;
};

}  // namespace coll::detail
