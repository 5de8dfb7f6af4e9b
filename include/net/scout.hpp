#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "../detail/deadline.hpp"
#include "connection.hpp"
#include "control.hpp"
#include "handshake.hpp"
#include "listener.hpp"
#include "network.hpp"

namespace coll::detail {

/// Asks other monitors whether they are there, each on a new connection: after a cut has healed,
/// an old one may wait as long again before it retransmits.
class scout {
 public:
  /// A greeting on this channel wants only a sign of life.
  static constexpr std::uint64_t channel = 1;

  /// `report` hears true for an answer, and false if the rank no longer listens at its address.
  scout(network& net, int rank, const std::vector<member_card>& members,
        std::function<void(int, bool)> report)
      : network_(net), rank_(rank), members_(members), report_(std::move(report)) {}
  scout(const scout&) = delete;
  scout& operator=(const scout&) = delete;
  ~scout() { recall(); }

  /// Call at each beat for as long as the answer is wanted.
  void ask(int other) {
    errand& own = errands_[other];
    if (own.line && (own.connected || ++own.beats < dial_beats)) return;
    if (own.line) own.line->close();
    own = {};
    try {
      own.line =
          connection::dial(network_.io, address(members_[static_cast<std::size_t>(other)].monitor),
                           [this, other](const auto& line, std::error_code failure) {
                             greet(other, line, failure);
                           });
    } catch (const std::system_error&) {
      errands_.erase(other);  // No descriptor is free, but one may be at the next beat.
    }
  }

  void recall() {
    for (const auto& [other, own] : std::exchange(errands_, {})) own.line->close();
  }

 private:
  static constexpr int dial_beats = 3;

  struct errand {
    connection::pointer line;
    bool connected = false;
    int beats = 0;
    clock::time_point since = clock::now();
  };

  void greet(int other, const connection::pointer& line, std::error_code failure) {
    if (failure) {
      finish(other);
      if (failure == std::errc::connection_refused) report_(other, false);
      return;
    }
    errands_.at(other).connected = true;
    line->send(encode(greeting{network_.secret, rank_, other, channel}));
    line->receive(
        connection::stranger_limit,
        [this, other](std::string_view frame) {
          finish(other);
          report_(other, same_secret(frame, network_.answer));
        },
        [this, other] { hear_hang_up(other); });
  }

  /// A monitor hangs up on a member only as it ends, or if the member is slow to speak. So a prompt
  /// hang-up means that it has gone, and another program may have its port. A reset proves nothing.
  void hear_hang_up(int other) {
    const errand& own = errands_.at(other);
    const bool is_gone = !own.line->was_reset() && !own.line->was_cut() &&
                         clock::now() - own.since < listener::short_patience / 2;
    finish(other);
    if (is_gone) report_(other, false);
  }

  void finish(int other) { errands_.extract(other).mapped().line->close(); }

  network& network_;
  int rank_;
  const std::vector<member_card>& members_;
  std::function<void(int, bool)> report_;
  std::map<int, errand> errands_;
};

}  // namespace coll::detail
