#pragma once

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "listener.hpp"
#include "network.hpp"
#include "shared_file.hpp"
#include "socket_link.hpp"
#include "transport.hpp"
#include "wire.hpp"

namespace coll::detail {

/// Opens socket links on first use. Either rank may dial, and the other's monitor thread answers,
/// so a sender never waits for its receiver to arrive. If both dial, the lower rank's call stands.
class switchboard {
 public:
  /// Collective. With `shared_bytes`, each link comes with that much shared memory.
  switchboard(net::setup& setup, descriptor socket, std::size_t shared_bytes)
      : network_(setup.network()), rank_(setup.rank()), shared_bytes_(shared_bytes) {
    if (socket) {
      listener_.emplace(network_.io, std::move(socket),
                        [this](const auto& caller, auto frame) { answer(caller, frame); });
    }
    directory_ = setup.all_gather(listener_ ? listener_->where().bytes() : "");
  }

  [[nodiscard]] address address_of(int rank) const {
    return address(directory_[static_cast<std::size_t>(rank)]);
  }

  /// From any thread.
  std::optional<socket_link> try_open(int peer, std::uint64_t channel) {
    const key id{peer, channel};
    const std::lock_guard lock(mutex_);
    const auto [found, is_new] = lines_.try_emplace(id);
    if (is_new) asio::post(network_.io, [this, id] { dial(id); });
    line& state = found->second;
    if (state.failure) throw std::system_error(*state.failure);
    return std::exchange(state.link, std::nullopt);
  }

  /// From any thread. Drops the links that nobody has asked for, and turns later callers away.
  void close_channel(std::uint64_t channel) {
    asio::post(network_.io, [this, channel] {
      const std::lock_guard lock(mutex_);
      std::erase_if(lines_, [channel](const auto& each) { return each.first.second == channel; });
      closed_.push_back(channel);
      if (closed_.size() > most_closed) closed_.pop_front();
    });
  }

 private:
  using key = std::pair<int, std::uint64_t>;

  static constexpr char accepted = 'y';
  static constexpr char crossed = 'x';  ///< "I have called you."
  static constexpr char gone = 'g';
  static constexpr int most_redials = 200;
  /// A caller on a channel closed longer ago than this is let in, and waits until its deadline.
  static constexpr std::size_t most_closed = 4096;

  struct line {
    bool settled = false;
    std::optional<socket_link> link;
    std::optional<std::system_error> failure;
    int redials = 0;
    std::optional<alarm> redial;
  };

  void dial(const key& id) {
    attempt(id, [&] {
      const address to = address_of(id.first);
      connection::dial(network_.io, to, [this, id, to](const auto& made, std::error_code failure) {
        attempt(id, [&] {
          if (failure) throw std::system_error(failure, "connecting to " + to.text());
          made->send(encode(network_.secret, rank_, id.first, id.second));
          await_answer(id, made);
        });
      });
    });
  }

  void await_answer(const key& id, const connection::pointer& made) {
    made->when_readable([this, id, made] { attempt(id, [&] { hear_answer(id, made); }); });
  }

  void hear_answer(const key& id, const connection::pointer& made) {
    file_message reply;
    const ssize_t got = reply.receive(made->handle());
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return await_answer(id, made);
    if (got <= 0) return redial(id);
    if (reply.byte == gone) {
      throw std::system_error(ECONNREFUSED, std::generic_category(), "its communicator is gone");
    }
    if (reply.byte != accepted) return;
    if (shared_bytes_ != 0 && !reply.file) {
      throw std::system_error(EMFILE, std::generic_category(), "receiving shared memory");
    }
    settle(id, socket_link(made->detach(), map(reply.file)));
  }

  /// A listener may drop a caller for being slow, or for a full queue. Only a refusal is final.
  void redial(const key& id) {
    const std::lock_guard lock(mutex_);
    if (!is_unsettled(id)) return;
    line& state = lines_.at(id);
    if (++state.redials > most_redials) {
      throw std::system_error(ECONNRESET, std::generic_category(),
                              "greeting " + address_of(id.first).text());
    }
    state.redial.emplace(network_.io).set(std::chrono::milliseconds(5), [this, id] { dial(id); });
  }

  void answer(const connection::pointer& caller, std::string_view frame) {
    std::string secret;
    key id;
    int callee = 0;
    if (!decode(frame, secret, id.first, callee, id.second) ||
        !same_secret(secret, network_.secret) || callee != rank_ || id.first == rank_ ||
        static_cast<std::size_t>(id.first) >= directory_.size()) {
      return caller->close();
    }
    descriptor socket = caller->detach();
    file_message reply;
    const bool is_closed = std::ranges::find(closed_, id.second) != closed_.end();
    if (is_closed || !claim(id)) {
      reply.byte = is_closed ? gone : crossed;
      reply.send(socket.get());
      return;
    }
    attempt(id, [&] {
      reply.byte = accepted;
      if (shared_bytes_ != 0) reply.file = make_shared_file(shared_bytes_);
      std::shared_ptr<mapping> shared = map(reply.file);
      checked(reply.send(socket.get()), "answering");
      settle(id, socket_link(std::move(socket), std::move(shared)));
    });
  }

  /// Whether an incoming call is the one to keep.
  bool claim(const key& id) {
    const std::lock_guard lock(mutex_);
    const auto [found, is_new] = lines_.try_emplace(id);
    return is_new || (!found->second.settled && id.first < rank_);
  }

  [[nodiscard]] std::shared_ptr<mapping> map(const descriptor& file) const {
    return file ? network_.mappings->map(file, shared_bytes_) : nullptr;
  }

  void settle(const key& id, socket_link link) {
    const std::lock_guard lock(mutex_);
    if (!is_unsettled(id)) return;
    lines_.at(id).settled = true;
    lines_.at(id).link = std::move(link);
  }

  [[nodiscard]] bool is_unsettled(const key& id) const {
    const auto found = lines_.find(id);
    return found != lines_.end() && !found->second.settled;
  }

  /// Passes a step's failure to whoever asks for the link.
  template <class Step>
  void attempt(const key& id, const Step& step) {
    try {
      step();
    } catch (const std::system_error& failure) {
      const std::lock_guard lock(mutex_);
      if (!is_unsettled(id)) return;
      lines_.at(id).settled = true;
      lines_.at(id).failure = failure;
    }
  }

  network& network_;
  int rank_;
  std::size_t shared_bytes_;
  std::vector<std::string> directory_;
  std::mutex mutex_;
  std::map<key, line> lines_;
  std::deque<std::uint64_t> closed_;
  std::optional<listener> listener_;
};

}  // namespace coll::detail
