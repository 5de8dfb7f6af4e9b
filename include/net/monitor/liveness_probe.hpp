#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "../socket/greeting.hpp"
#include "../socket/listener.hpp"
#include "../socket/network.hpp"
#include "membership.hpp"

namespace coll::detail {

/// A greeting on this channel asks only for a sign of life.
inline constexpr std::uint64_t probe_channel = 1;

/// What a monitor answers. It is long, so that a path which drops long packets counts as cut.
inline std::string sign_of_life(const network& net) { return net.answer + long_packet(); }

/// Asks other monitors whether they are there, each on a new connection: after a cut has healed,
/// an old connection may wait as long again before it retransmits.
template <class Lazy = void>
class liveness_probe : immovable {
 public:
  /// `report` is given true for an answer, and false if the rank no longer listens at its address.
  liveness_probe(network& net, const membership<>& ranks, std::function<void(int, bool)> report)
      : network_(net), ranks_(ranks), report_(std::move(report)) {}
  ~liveness_probe() { cancel(); }

  /// Call at each heartbeat for as long as the answer is wanted. `has_closed` says that the rank's
  /// end of a connection has just been closed in good order. Then it is also gone if its host does
  /// not react at all, as when a container's address ends with its process.
  void ask(int other, bool has_closed = false) {
    const probe* const own = probes_.find(other);
    if (own != nullptr && !has_closed && (own->connected || ++probes_.at(other).beats < dial_beats))
      return;
    dial(other, has_closed, true);
  }

  void cancel() {
    while (!probes_.empty()) finish(probes_.front().key);
  }

 private:
  static constexpr int dial_beats = 3;
  static constexpr std::chrono::milliseconds reaction_time{150};

  struct probe {
    connection_ptr socket;
    bool connected = false;
    int beats = 0;
    clock::time_point since = clock::now();
    bool has_closed = false;
    bool may_repeat = false;
    std::optional<timer<Lazy>> limit;
  };

  void dial(int other, bool has_closed, bool may_repeat) {
    if (probes_.contains(other)) finish(other);
    probe& own = probes_[other];
    own.has_closed = has_closed;
    own.may_repeat = may_repeat;
    try {
      own.socket = connection<>::dial(
          network_.io, ranks_.address_of(other),
          [this, other](const connection_ptr&, std::error_code failure) { greet(other, failure); });
    } catch (const std::system_error&) {
      probes_.erase(other);  // No descriptor is free, but one may be at the next beat.
      if (has_closed) report_(other, false);
      return;
    }
    if (!has_closed) return;
    own.limit.emplace(network_.io).set(reaction_time, [this, other] {
      if (connection_status(probes_.at(other).socket->handle()) == EINPROGRESS)
        conclude(other, false);
    });
  }

  void greet(int other, std::error_code failure) {
    probe& own = probes_.at(other);
    if (failure == std::errc::connection_reset) return on_reset(other);
    if (failure == std::errc::connection_refused || (failure && own.has_closed))
      return conclude(other, false);
    if (failure) return finish(other);
    own.limit.reset();
    own.connected = true;
    own.socket->send(encode(greeting{network_.secret, ranks_.rank(), other, probe_channel}));
    own.socket->receive(
        sign_of_life(network_).size(),
        [this, other](std::string_view frame) {
          conclude(other, same_secret(frame, sign_of_life(network_)));
        },
        [this, other] { on_hang_up(other); });
  }

  /// A monitor hangs up on a member only as it ends, or if the member is slow to speak. So a prompt
  /// hang-up means that it has gone, and another program may have its port.
  void on_hang_up(int other) {
    const probe& own = probes_.at(other);
    if (own.socket->failure()) return on_reset(other);
    if (clock::now() - own.since < short_greeting_timeout / 2) return conclude(other, false);
    finish(other);
  }

  /// A reset proves nothing. If it came from a process that was ending, the next try is refused.
  void on_reset(int other) {
    const probe& own = probes_.at(other);
    own.may_repeat ? dial(other, own.has_closed, false) : finish(other);
  }

  void conclude(int other, bool answers) {
    finish(other);
    report_(other, answers);
  }

  void finish(int other) {
    probes_.at(other).socket->close();
    probes_.erase(other);
  }

  network& network_;
  const membership<>& ranks_;
  std::function<void(int, bool)> report_;
  int_map<int, probe> probes_;
};

}  // namespace coll::detail
