#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "handshake.hpp"

namespace coll::detail {

/// One end of a link, from the handshake until the peer has heard its goodbye. The caller must hold
/// the worker's lock.
class ucx_connection : immovable {
 public:
  enum class phase : std::uint8_t {
    opening,
    open,
    falls_back,  ///< The socket is the link.
    done
  };

  ucx_connection(ucx_peers& peers, int peer_rank, std::uint64_t on, socket_link socket)
      : peer(peer_rank),
        channel(on),
        peers_(peers),
        socket_(new socket_link(std::move(socket))),
        handshake_(new ucx_handshake(peers, peer, *socket_, stream_)) {}

  const int peer;
  const std::uint64_t channel;
  /// Why it falls back. It is empty if the peer has gone, which the socket will show.
  std::string failure;

  [[nodiscard]] phase now() const { return phase_; }
  [[nodiscard]] bool is_busy() const { return phase_ == phase::opening || is_leaving_; }
  [[nodiscard]] ucx_stream& stream() const { return *stream_; }

  socket_link take_socket() {
    phase_ = phase::done;
    return std::move(*socket_);
  }

  /// Whether UCX may be using a buffer of a caller's.
  bool holds_buffers() { return phase_ == phase::open && stream_->has_requests(true); }

  /// A handshake is finished first: UCX 1.13 may abort if an endpoint goes while it is connecting.
  void leave() {
    is_leaving_ = true;
    waited_ = {};
    advance();
  }

  /// As in net::link. A peer that revokes has failed, and the monitor soon says why; so an error
  /// beside a live socket counts only after a while.
  bool closed() {
    if (socket_ && stream_->has_ended()) hang_up();
    if (!socket_) return true;
    if (socket_->closed()) {
      while (peers_.worker->progress()) continue;
      return true;
    }
    return stream_->failure() != UCS_OK && has_waited(std::chrono::seconds(1));
  }

  void advance() {
    if (phase_ == phase::opening) shake_hands();
    if (phase_ == phase::open && socket_) {
      stream_->tend();
      if (stream_->has_ended()) hang_up();
    }
    if (!is_leaving_) return;
    if (phase_ == phase::open) has_said_goodbye_ = has_said_goodbye_ || stream_->say_goodbye();
    const bool is_over =
        phase_ == phase::open ? closed() || stream_->failure() != UCS_OK : phase_ != phase::opening;
    // A frozen peer must not keep this process from ending.
    if (is_over || has_waited(std::chrono::seconds(1))) phase_ = phase::done;
  }

 private:
  bool has_waited(clock::duration time) {
    waited_.advance(clock::now());
    return waited_.elapsed() > time;
  }

  void shake_hands() {
    const bool is_gone = socket_->closed();  // First, so that all it has said is read.
    const std::optional<std::string> outcome = handshake_->advance();
    if (!outcome && !is_gone) return;
    handshake_.reset();
    phase_ = outcome && outcome->empty() ? phase::open : phase::falls_back;
    if (phase_ == phase::open) return;
    stream_.reset();
    failure = outcome.value_or("");
    if (!failure.empty()) peers_.failures[peer] = failure;
  }

  /// The socket's closing answers the peer's goodbye.
  void hang_up() {
    stream_->close();
    socket_.reset();
  }

  ucx_peers& peers_;
  std::unique_ptr<socket_link> socket_;
  ucx_peers::stream_ptr stream_;
  std::unique_ptr<ucx_handshake> handshake_;
  phase phase_ = phase::opening;
  bool is_leaving_ = false;  ///< Nobody uses it any more, but what it has sent must still arrive.
  bool has_said_goodbye_ = false;
  stopwatch waited_;
};

}  // namespace coll::detail
