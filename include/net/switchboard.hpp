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

#include "handshake.hpp"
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
                        [this](const auto& caller, auto frame) { greet(caller, frame); });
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
    if (is_new) asio::post(network_.io, [this, id] { start_dialling(id); });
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
    std::optional<alarm> limit;
    bool connected = false;
  };

  struct reply_so_far {
    std::string bytes;
    descriptor file;
  };

  /// Over TCP each side sends this much before the link counts as open. It is more than a jumbo
  /// frame, so a path that drops large packets fails here, and by name.
  [[nodiscard]] std::string padding() const {
    return std::string(shared_bytes_ == 0 ? 10'000 : 0, '.');
  }

  /// What follows `accepted`: the callee's proof of who it is.
  [[nodiscard]] std::string reply_of(int callee) const {
    return encode(network_.answer, callee, padding());
  }

  void start_dialling(const key& id) {
    if (shared_bytes_ == 0) {
      const std::lock_guard lock(mutex_);
      if (!is_unsettled(id)) return;
      const auto limit =
          std::chrono::duration_cast<std::chrono::milliseconds>(network_.link_timeout);
      lines_.at(id).limit.emplace(network_.io).set(limit, [this, id] { give_up(id); });
    }
    dial(id);
  }

  void give_up(const key& id) {
    attempt(id, [&] {
      const std::lock_guard lock(mutex_);
      if (!is_unsettled(id)) return;
      throw std::system_error(
          ETIMEDOUT, std::generic_category(),
          concat(lines_.at(id).connected
                     ? "small packets pass but large ones do not, or nobody answers, at "
                     : "connecting to ",
                 address_of(id.first).text(), " for ", network_.link_timeout));
    });
  }

  void dial(const key& id) {
    attempt(id, [&] {
      const address to = address_of(id.first);
      connection::dial(network_.io, to, [this, id, to](const auto& made, std::error_code failure) {
        attempt(id, [&] {
          if (failure == std::errc::resource_unavailable_try_again)
            return redial(id);  // A full queue.
          if (failure) throw std::system_error(failure, "connecting to " + to.text());
          made->send(encode(greeting{network_.secret, rank_, id.first, id.second}));
          made->send(padding());
          note_connected(id);
          await_answer(id, made, std::make_shared<reply_so_far>());
        });
      });
    });
  }

  void note_connected(const key& id) {
    const std::lock_guard lock(mutex_);
    if (is_unsettled(id)) lines_.at(id).connected = true;
  }

  void await_answer(const key& id, const connection::pointer& made,
                    const std::shared_ptr<reply_so_far>& reply) {
    made->when_readable(
        [this, id, made, reply] { attempt(id, [&] { hear_answer(id, made, reply); }); });
  }

  /// It reads exactly the reply, since the peer's first message may be behind that.
  void hear_answer(const key& id, const connection::pointer& made,
                   const std::shared_ptr<reply_so_far>& reply) {
    const std::string expected = accepted + reply_of(id.first);
    file_message more;
    more.bytes.resize(expected.size() - reply->bytes.size());
    const ssize_t got = more.receive(made->handle());
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return redial(id);
    if (got > 0) reply->bytes += more.bytes;
    if (more.file) reply->file = std::move(more.file);
    if (reply->bytes == std::string{crossed}) return;
    if (reply->bytes == std::string{gone}) {
      throw std::system_error(ECONNREFUSED, std::generic_category(), "its communicator is gone");
    }
    if (reply->bytes.size() < expected.size()) return await_answer(id, made, reply);
    if (!same_secret(reply->bytes, expected)) {
      throw std::system_error(
          EACCES, std::generic_category(),
          concat("what answers at ", address_of(id.first).text(), " is not that rank"));
    }
    if (shared_bytes_ != 0 && !reply->file) {
      throw std::system_error(EMFILE, std::generic_category(), "receiving shared memory");
    }
    settle(id, socket_link(made->detach(), map(reply->file)));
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

  void greet(const connection::pointer& caller, std::string_view frame) {
    const auto member = greeting::admit(frame, network_.secret, rank_, directory_.size());
    if (!member) return caller->close();
    caller->receive(
        padding().size(),
        [this, id = key{member->caller, member->channel}, pending = std::weak_ptr(caller)](
            std::string_view) { answer(id, pending.lock()->detach()); },
        nullptr);
  }

  void answer(const key& id, descriptor socket) {
    file_message reply;
    const bool is_closed = std::ranges::find(closed_, id.second) != closed_.end();
    if (is_closed || !claim(id)) {
      reply.bytes = is_closed ? gone : crossed;
      reply.send(socket.get());
      return;
    }
    attempt(id, [&] {
      reply.bytes = accepted + reply_of(rank_);
      if (shared_bytes_ != 0) reply.file = make_shared_file(shared_bytes_);
      std::shared_ptr<mapping> shared = map(reply.file);
      if (checked(reply.send(socket.get()), "answering") != std::ssize(reply.bytes)) {
        throw std::system_error(ENOBUFS, std::generic_category(), "answering");
      }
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
    lines_.at(id).limit.reset();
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
