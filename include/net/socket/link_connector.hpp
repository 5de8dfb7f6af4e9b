#pragma once

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "../../detail/os/socket_link.hpp"
#include "../transport.hpp"
#include "greeting.hpp"
#include "listener.hpp"
#include "network.hpp"
#include "rdma_source.hpp"

namespace coll::detail {

/// Opens socket links on first use. Either rank may connect, and the other's monitor thread
/// accepts, so a sender never waits for its receiver to arrive. If both connect, the lower rank's
/// connection is kept.
template <class Lazy = void>
class link_connector {
 public:
  /// Collective. `socket` is listening, or empty. With `shared_bytes`, each link comes with that
  /// much shared memory.
  link_connector(net::setup& setup, descriptor socket, std::size_t shared_bytes)
      : network_(setup.network()), rank_(setup.rank()), shared_bytes_(shared_bytes) {
    if (socket) {
      listener_.emplace(network_.io, std::move(socket),
                        [this](const auto& caller, auto frame) { on_greeting(caller, frame); });
    }
    addresses_ = setup.all_gather(listener_ ? listener_->where().bytes() : "");
  }

  /// Where each rank listens; empty for one that does not.
  [[nodiscard]] const std::vector<std::string>& addresses() const { return addresses_; }

  [[nodiscard]] address address_of(int rank) const {
    return address(addresses_[static_cast<std::size_t>(rank)]);
  }

  /// The links to the peers that it serves then go to `rdma`, and try_open() only starts them.
  void hand_over_to(rdma_source& rdma) { rdma_ = &rdma; }

  /// May be called from any thread.
  std::optional<socket_link> try_open(int peer, std::uint64_t channel) {
    const link_id id{peer, channel};
    const std::lock_guard lock(mutex_);
    if (!links_[channel].contains(peer)) post_to(network_.io, [this, id] { start_dialling(id); });
    link_state& state = links_[channel][peer];
    if (state.failure) std::rethrow_exception(state.failure);
    return std::exchange(state.link, std::nullopt);
  }

  /// May be called from any thread. Drops the links that nobody has asked for, and refuses new
  /// ones.
  void close_channel(std::uint64_t channel) {
    post_to(network_.io, [this, channel] {
      const std::lock_guard lock(mutex_);
      links_.erase(channel);
      if (rdma_ != nullptr) rdma_->close_channel(channel);
      closed_.push_back(channel);
      if (closed_.size() > most_closed) closed_.erase(closed_.begin());
    });
  }

 private:
  // The first byte of the reply to a greeting.
  static constexpr char accepted = 'y';
  static constexpr char crossed = 'x';  ///< The callee has connected too, and that one is kept.
  static constexpr char gone = 'g';     ///< The callee has closed the channel.

  static constexpr int most_redials = 200;
  /// A caller on a channel closed longer ago than this is let in, and waits until its deadline.
  static constexpr std::size_t most_closed = 4096;

  struct link_id {
    int peer;
    std::uint64_t channel;
  };

  struct link_state {
    bool is_settled = false;
    bool has_connected = false;
    int redials = 0;
    std::optional<socket_link> link;
    std::exception_ptr failure;
    std::optional<timer<Lazy>> redial;
    std::optional<timer<Lazy>> next_look;
    stopwatch opening;
    descriptor caller;  ///< The peer's connection, until it has been answered.
    // The callee's reply, as far as it has arrived.
    std::string reply;
    descriptor memory;
  };

  /// Over TCP each side sends this before the link counts as open, so a path that drops long
  /// packets fails here, with a message that says so.
  [[nodiscard]] std::string padding() const { return shared_bytes_ == 0 ? long_packet() : ""; }

  /// It includes the callee's proof of who it is.
  [[nodiscard]] std::string acceptance_by(int callee) const {
    return encode(accepted, network_.answer, callee, padding());
  }

  /// Runs one step of opening a link, unless that is settled. What the step throws goes to whoever
  /// asks for the link.
  void advance(link_id id, const std::function<void(link_state&)>& step) {
    const std::lock_guard lock(mutex_);
    link_state* const state =
        links_.contains(id.channel) ? links_[id.channel].find(id.peer) : nullptr;
    if (state == nullptr || state->is_settled) return;
    try {
      step(*state);
    } catch (const std::system_error&) {
      state->is_settled = true;
      state->failure = std::current_exception();
      state->caller = {};
    }
  }

  void start_dialling(link_id id) {
    advance(id, [&](link_state& state) {
      dial(id);
      if (shared_bytes_ == 0) check_time(id, state);
    });
  }

  [[nodiscard]] bool is_overdue(link_state& state) const {
    state.opening.advance(clock::now());
    return state.opening.elapsed() > network_.link_timeout;
  }

  void check_time(link_id id, link_state& state) {
    if (is_overdue(state)) {
      const char* const what =
          state.has_connected ? "small packets pass but large ones do not, or nobody answers, at "
                              : "connecting to ";
      throw_system_error(ETIMEDOUT,
                         concat(what, address_of(id.peer).text(), " for ", network_.link_timeout));
    }
    state.next_look.emplace(network_.io).set(std::chrono::milliseconds(50), [this, id] {
      advance(id, [&](link_state& own) { check_time(id, own); });
    });
  }

  void dial(link_id id) {
    connection<>::dial(network_.io, address_of(id.peer), [this, id](auto& socket, auto failure) {
      advance(id, [&](link_state& state) {
        // The listener's queue is full.
        if (failure == std::errc::resource_unavailable_try_again) return redial(id, state);
        if (failure)
          throw_system_error(failure.value(), "connecting to " + address_of(id.peer).text());
        socket->send(encode(greeting{network_.secret, rank_, id.peer, id.channel}));
        socket->send(padding());
        state.has_connected = true;
        state.reply.clear();
        await_reply(id, *socket);
      });
    });
  }

  /// A listener may drop a caller for being slow, or for a full queue. Only a refusal is final.
  void redial(link_id id, link_state& state) {
    if (++state.redials > most_redials)
      throw_system_error(ECONNRESET, "greeting " + address_of(id.peer).text());
    state.redial.emplace(network_.io).set(std::chrono::milliseconds(5), [this, id] {
      advance(id, [&](link_state&) { dial(id); });
    });
  }

  void await_reply(link_id id, connection<>& socket) {
    socket.when_readable([this, id, &socket] {
      advance(id, [&](link_state& state) { read_reply(id, state, socket); });
    });
  }

  /// It reads exactly the reply, since the peer's first message may be right behind that.
  void read_reply(link_id id, link_state& state, connection<>& socket) {
    const std::string expected = acceptance_by(id.peer);
    std::string more(expected.size() - state.reply.size(), '\0');
    const auto got = receive_some(socket.handle(), more.data(), more.size(), &state.memory);
    if (got == 0 || (got < 0 && !may_retry() && !lacks_buffers())) return redial(id, state);
    if (got > 0) state.reply.append(more.data(), static_cast<std::size_t>(got));
    if (state.reply == std::string{crossed}) return;
    if (state.reply == std::string{gone})
      throw_system_error(ECONNREFUSED, "its communicator is gone");
    if (state.reply.size() < expected.size()) return await_reply(id, socket);
    if (!same_secret(std::exchange(state.reply, {}), expected)) {
      throw_system_error(
          EACCES, concat("what answers at ", address_of(id.peer).text(), " is not that rank"));
    }
    const descriptor memory = std::move(state.memory);
    if (shared_bytes_ != 0 && !memory) throw_system_error(EMFILE, "receiving shared memory");
    settle(id, state, socket.detach(), map(memory));
  }

  void on_greeting(const connection_ptr& caller, std::string_view frame) {
    greeting from;
    if (!from.parse(frame, network_.secret, rank_, addresses_.size())) return caller->close();
    const link_id id{from.caller, from.channel};
    caller->receive(
        padding().size(),
        [this, id, &socket = *caller](std::string_view) { reply(id, socket.detach()); }, nullptr);
  }

  void reply(link_id id, descriptor socket) {
    const bool is_closed = std::find(closed_.begin(), closed_.end(), id.channel) != closed_.end();
    if (is_closed || !claim(id)) {
      send_some(socket.get(), std::string{is_closed ? gone : crossed});
      return;
    }
    network_.callers.add(id.channel, id.peer);  // Before the answer lets the peer send.
    advance(id, [&](link_state& state) {
      state.caller = std::move(socket);
      accept(id, state);
    });
  }

  /// A user may have only so many descriptors on their way between processes. They soon arrive.
  void accept(link_id id, link_state& state) {
    const std::string bytes = acceptance_by(rank_);
    const descriptor memory = shared_bytes_ != 0 ? make_shared_memory(shared_bytes_) : descriptor();
    std::shared_ptr<mapping> shared = map(memory);
    const auto sent = send_some(state.caller.get(), bytes, memory);
    if (sent == std::ssize(bytes))
      return settle(id, state, std::move(state.caller), std::move(shared));
    const int failure = sent < 0 ? errno : ENOBUFS;
    const bool may_pass = sent < 0 && (failure == ETOOMANYREFS || lacks_buffers());
    if (!may_pass || is_overdue(state)) throw_system_error(failure, "answering");
    state.next_look.emplace(network_.io).set(std::chrono::milliseconds(10), [this, id] {
      advance(id, [&](link_state& own) { accept(id, own); });
    });
  }

  /// Whether an incoming connection is the one to keep.
  bool claim(link_id id) {
    const std::lock_guard lock(mutex_);
    const bool is_new = !links_[id.channel].contains(id.peer);
    return !links_[id.channel][id.peer].is_settled && (is_new || id.peer < rank_);
  }

  [[nodiscard]] std::shared_ptr<mapping> map(const descriptor& memory) const {
    return memory ? network_.mappings->map(memory, shared_bytes_) : nullptr;
  }

  void settle(link_id id, link_state& state, descriptor socket, std::shared_ptr<mapping> shared) {
    socket_link link(std::move(socket), std::move(shared));
    if (rdma_ != nullptr && rdma_->serves(id.peer)) {
      rdma_->adopt(id.peer, id.channel, std::move(link));
    } else {
      state.link.emplace(std::move(link));
    }
    state.is_settled = true;
    state.next_look.reset();
  }

  network& network_;
  int rank_;
  std::size_t shared_bytes_;
  std::vector<std::string> addresses_;
  rdma_source* rdma_ = nullptr;
  std::mutex mutex_;
  int_map<std::uint64_t, int_map<int, link_state>> links_;  ///< By channel, and then by peer.
  std::vector<std::uint64_t> closed_;
  std::optional<listener<Lazy>> listener_;
};

}  // namespace coll::detail
