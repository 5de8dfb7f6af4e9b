#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "../../detail/os/process.hpp"
#include "../../detail/state/job.hpp"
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

  ucx_connection(ucx_peers& peers, int peer_rank, socket_link socket)
      : peer(peer_rank),
        peers_(peers),
        socket_(new socket_link(std::move(socket))),
        handshake_(new ucx_handshake(peers, peer, *socket_, stream_)) {}

  const int peer;
  /// Why it falls back. It is empty if the peer has gone, which the socket will show.
  std::string failure;

  [[nodiscard]] phase now() const { return phase_; }
  [[nodiscard]] bool is_busy() const { return phase_ == phase::opening || is_leaving_; }
  [[nodiscard]] ucx_stream& stream() const { return *stream_; }

  socket_link take_socket() {
    phase_ = phase::done;
    return std::move(*socket_);
  }

  /// A handshake is finished first: UCX 1.13 may abort if an endpoint goes while it is connecting.
  void leave() {
    is_leaving_ = true;
    if (phase_ == phase::open) stream_->revoke();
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

/// The library's handle to an open connection. Its thread makes the worker progress. The calls of a
/// short message are flattened, since each return that follows a system call is mispredicted.
class ucx_link final : public any_link {
 public:
  ucx_link(ucx_peers& peers, ucx_connection& connection)
      : peers_(peers), connection_(connection), stream_(connection.stream()) {}

  ~ucx_link() override {
    if (is_inherited()) return;
    const std::lock_guard lock(peers_.mutex);
    connection_.leave();
  }

  [[gnu::flatten]] std::size_t write(const_span head, const_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.send(head, body, false);
  }
  [[gnu::flatten]] std::size_t read(mutable_span head, mutable_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.receive(head, body, false);
  }

  /// Another thread may take the event that this one waits for, so it polls.
  void wait(net::direction /*way*/, std::chrono::microseconds limit) override {
    std::unique_lock lock(peers_.mutex);
    stream_.tend();
    if (peers_.worker->progress()) return;
    lock.unlock();
    sleep_for(limit / 8);
  }

  bool closed() override {
    const std::lock_guard lock(peers_.mutex);
    return connection_.closed();
  }
  std::span<std::byte> memory() override { return {}; }

  std::size_t zero_copy_threshold() override { return stream_.zero_copy_threshold(); }
  bool try_register(std::span<const std::byte> buffer) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.try_register(buffer);
  }
  std::size_t write_in_place(const_span head, const_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.send(head, body, true);
  }
  std::size_t in_flight() override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.in_flight();
  }
  std::size_t read_in_place(mutable_span head, mutable_span body) override {
    const std::lock_guard lock(peers_.mutex);
    return stream_.receive(head, body, true);
  }
  void revoke() noexcept override {
    if (is_inherited()) return;
    const std::lock_guard lock(peers_.mutex);
    stream_.revoke();
  }

 private:
  /// A forked child must not touch its parent's connections.
  [[nodiscard]] bool is_inherited() const { return process_id() != process_; }

  ucx_peers& peers_;
  ucx_connection& connection_;
  ucx_stream& stream_;
  int process_ = process_id();
};

}  // namespace coll::detail
