#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "../socket/greeting.hpp"
#include "../socket/network.hpp"
#include "membership.hpp"

namespace coll::detail {

/// Tells other ranks' monitors that this rank is opening a link to them, each on a short connection
/// of its own. A user's transport does not tell them, and their receives from any source must know.
template <class Lazy = void>
class introductions : immovable {
 public:
  introductions(network& net, const membership<>& ranks) : network_(net), ranks_(ranks) {}
  ~introductions() {
    for (auto& [serial, each] : open_) hang_up(each.socket);
  }

  /// Sets `may_send` once the peer knows or has gone. If that takes long it sets it anyway, and
  /// goes on trying: the transport may work where the monitors cannot reach each other.
  void start(int peer, std::uint64_t channel, std::shared_ptr<std::atomic<bool>> may_send) {
    introduction& own = open_.try_emplace(++serial_, network_.io, peer, channel, may_send);
    own.limit.set(longest_hold, [may_send] { *may_send = true; });
    dial(serial_);
  }

  /// The callee's side.
  void answer(const greeting& from, connection<>& caller) {
    network_.callers.add(from.channel, from.caller);
    caller.send(network_.answer);
  }

  /// This rank has no more use for a channel.
  void cancel(std::uint64_t channel) {
    open_.erase_if([this, channel](introduction& each) {
      if (each.channel == channel) disconnect(each);
      return each.channel == channel;
    });
  }

 private:
  static constexpr std::chrono::milliseconds longest_hold{250};
  static constexpr std::chrono::milliseconds longest_delay{2000};
  static constexpr std::size_t most_sockets = 32;

  struct introduction {
    introduction(asio::io_context& io, int rank, std::uint64_t on,
                 std::shared_ptr<std::atomic<bool>> flag)
        : peer(rank), channel(on), may_send(std::move(flag)), limit(io), retry(io) {}

    int peer;
    std::uint64_t channel;
    std::shared_ptr<std::atomic<bool>> may_send;
    timer<Lazy> limit;
    timer<Lazy> retry;
    std::chrono::milliseconds delay{1};
    connection_ptr socket;
  };

  void dial(std::int64_t serial) {
    introduction& own = open_.at(serial);
    if (ranks_.is_gone(own.peer)) return finish(serial);
    if (sockets_ == most_sockets) return dial_later(serial);
    try {
      own.socket =
          connection<>::dial(network_.io, ranks_.address_of(own.peer),
                             [this, serial](const connection_ptr&, std::error_code failure) {
                               greet(serial, failure);
                             });
      ++sockets_;
    } catch (const std::system_error&) {
      dial_later(serial);  // No descriptor is free.
    }
  }

  void dial_later(std::int64_t serial) {
    introduction& own = open_.at(serial);
    disconnect(own);
    own.delay = std::min(2 * own.delay, longest_delay);
    own.retry.set(own.delay, [this, serial] { dial(serial); });
  }

  void greet(std::int64_t serial, std::error_code failure) {
    if (failure == std::errc::connection_refused) return finish(serial);
    if (failure) return dial_later(serial);
    const introduction& own = open_.at(serial);
    own.socket->send(encode(greeting{network_.secret, ranks_.rank(), own.peer, own.channel}));
    own.socket->receive(
        network_.answer.size(), [this, serial](std::string_view) { finish(serial); },
        [this, serial] { dial_later(serial); });
  }

  void disconnect(introduction& own) {
    if (!own.socket) return;
    std::exchange(own.socket, nullptr)->close();
    --sockets_;
  }

  void finish(std::int64_t serial) {
    introduction& own = open_.at(serial);
    disconnect(own);
    *own.may_send = true;
    open_.erase(serial);
  }

  network& network_;
  const membership<>& ranks_;
  int_map<std::int64_t, introduction> open_;
  std::int64_t serial_ = 0;
  std::size_t sockets_ = 0;
};

}  // namespace coll::detail
