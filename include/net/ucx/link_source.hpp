#pragma once

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "../../detail/os/background_thread.hpp"
#include "../../detail/os/futex.hpp"
#include "../socket/erased_link.hpp"
#include "../socket/rdma_source.hpp"
#include "link.hpp"
#include "start_up.hpp"

namespace coll::detail {

/// Owns a rank's connections over UCX. Calls poll their own links. A thread does what no call
/// would: it answers handshakes and goodbyes, and finishes sends whose caller has returned.
class ucx_link_source final : public rdma_source {
 public:
  ucx_link_source(net::setup& job, const rdma_request& request)
      : is_required_(request.is_required),
        warns_(request.warns),
        peers_(job.rank(), request.secret) {
    serves_.reserve(static_cast<std::size_t>(job.size()));  // Before a throw must stop the thread.
    ucx_start_up start(job, request, peers_);
    start.open_devices();
    if (peers_.worker) thread_.start([this] { serve(); });
    try {
      routes_ = start.prove_pairs();
    } catch (...) {
      stop();
      throw;
    }
    is_starting_ = false;
    const std::lock_guard lock(peers_.mutex);
    for (int peer = 0; peer < job.size(); ++peer)
      serves_.push_back(start.can_pair(peer) && !peers_.failures.contains(peer));
  }

  ~ucx_link_source() override { stop(); }

  [[nodiscard]] bool serves(int peer) const override {
    return serves_[static_cast<std::size_t>(peer)];
  }

  void adopt(int peer, std::uint64_t channel, socket_link socket) override {
    post({channel, peer, std::move(socket)});
  }
  void close_channel(std::uint64_t channel) override { post({channel, 0, std::nullopt}); }

  std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) override {
    const std::lock_guard lock(peers_.mutex);
    read_events();
    auto* const waiting = unclaimed_.find(channel);
    if (waiting == nullptr || !waiting->contains(peer)) return nullptr;
    ucx_connection& found = *waiting->at(peer);
    found.advance();
    if (found.now() == phase::opening) return nullptr;
    if (found.now() == phase::open) {
      claimed_.append(waiting->take(peer));
      return std::unique_ptr<any_link>(new ucx_link(peers_, found, claimed_));
    }
    if (is_required_ && !found.failure.empty())
      throw_system_error(EHOSTUNREACH, "the ucx transport was asked for, but " + found.failure);
    if (warns_ && !found.failure.empty() && peers_.rank < peer &&
        !std::exchange(has_warned_[peer], true))
      warn_of_fallback(concat("the pair of ranks ", peers_.rank, " and ", peer), found.failure);
    return erase_link(waiting->take(peer)->take_socket());
  }

  [[nodiscard]] std::string route(int peer) override {
    const std::lock_guard lock(peers_.mutex);
    if (!serves(peer) || peers_.failures.contains(peer)) return "";
    for (const auto& [name, ranks] : routes_) {
      if (contains(ranks, peers_.rank)) return name;
    }
    return "unknown";
  }

  [[nodiscard]] std::string describe_routes() const override {
    std::string text;
    for (const auto& [name, ranks] : routes_)
      text += concat("  ", name_ranks(ranks), ": ucx by ", name, "\n");
    return text;
  }

 private:
  using phase = ucx_connection::phase;
  using connection_ptr = std::unique_ptr<ucx_connection>;

  /// A new socket, or without one, the end of a channel.
  struct event {
    std::uint64_t channel;
    int peer;
    std::optional<socket_link> socket;
  };

  void post(event happened) {
    if (!peers_.worker) return;
    const std::lock_guard lock(events_mutex_);
    events_.append(std::move(happened));
    wakeup_.advance();
  }

  void read_events() {
    std::unique_lock lock(events_mutex_);
    const stable_list<event> taken = std::exchange(events_, {});
    lock.unlock();
    for (auto& [index, each] : taken) {
      if (each.socket) {
        unclaimed_[each.channel][each.peer] = std::make_unique<ucx_connection>(
            peers_, each.peer, each.channel, std::move(*each.socket));
      } else {
        give_up(unclaimed_.take(each.channel));
      }
    }
  }

  void give_up(const int_map<int, connection_ptr>& connections) {
    for (auto& [peer, each] : connections) claimed_.append(std::move(each))->leave();
  }

  /// Returns whether a connection is opening or leaving.
  bool advance_all() {
    bool is_busy = false;
    const auto advance = [&](const connection_ptr& each) {
      each->advance();
      if (each->now() == phase::done) return true;
      is_busy |= each->is_busy();
      return false;
    };
    for (auto& [channel, waiting] : unclaimed_) waiting.erase_if(advance);
    claimed_.erase_if(advance);
    return is_busy;
  }

  void serve() noexcept {
    for (int quiet_turns = 0;;) {
      const std::uint32_t seen = wakeup_.value();
      const bool is_last = is_stopping_;
      bool is_busy = is_starting_;
      try {
        const std::lock_guard lock(peers_.mutex);
        read_events();
        for (; is_last && !unclaimed_.empty(); unclaimed_.pop_front())
          give_up(unclaimed_.front().value);
        for (int turn = 0; turn < 16 && peers_.worker->progress(); ++turn) continue;
        is_busy |= advance_all();
        peers_.reap();
      } catch (const std::bad_alloc&) {
        is_busy = !is_last;  // A socket that was dropped shows its peer that the link has closed.
      }
      if (is_last && (!is_busy || is_starting_)) return;
      quiet_turns = is_busy && wakeup_.value() == seen ? quiet_turns + 1 : 0;
      const timespec nap = to_timespec(is_busy && quiet_turns < 500 ? busy_nap : idle_nap);
      wakeup_.sleep_on(seen, &nap);
    }
  }

  void stop() {
    is_stopping_ = true;
    wakeup_.advance();
    thread_.join();
  }

  static constexpr std::chrono::microseconds busy_nap{100};
  static constexpr std::chrono::microseconds idle_nap{10'000};

  bool is_required_;
  bool warns_;
  ucx_peers peers_;
  std::vector<bool> serves_;
  rank_groups routes_;

  // The worker's lock guards these.
  int_map<std::uint64_t, int_map<int, connection_ptr>> unclaimed_;  ///< By channel and peer.
  ucx_connections claimed_;
  int_map<int, bool> has_warned_;

  std::mutex events_mutex_;  ///< The monitor's thread must not wait for the worker's lock.
  stable_list<event> events_;
  event_count wakeup_;
  std::atomic<bool> is_starting_ = true;
  std::atomic<bool> is_stopping_ = false;
  background_thread thread_;
};

}  // namespace coll::detail
