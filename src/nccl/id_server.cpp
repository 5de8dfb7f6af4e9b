// The side of a unique id that listens.

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <detail/os/background_thread.hpp>
#include <detail/os/standard_streams.hpp>
#include <net/bootstrap/root_endpoint.hpp>
#include <net/socket/listener.hpp>

#include "unique_id.hpp"

namespace coll::nccl {
namespace {

using namespace detail;

class id_server : immovable {
 public:
  id_server(descriptor socket, std::string token) : token_(std::move(token)) {
    listener_.emplace(
        io_, std::move(socket),
        [this](const connection_ptr& peer, std::string_view shown) { greet(peer, shown); });
    thread_.start([this] {
      try {
        io_.run();
      } catch (const std::exception& failure) {
        print_without_waiting(concat("coll: stopped serving a unique id: ", failure.what()));
      }
      finish();
      has_ended_ = true;
    });
  }

  ~id_server() {
    io_.stop();
    thread_.join();
  }

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool is_own() const { return process_ == process_id(); }

 private:
  static constexpr int gathers = 2;

  /// A rank may dial several addresses at once, so it says who it is only on the one that it keeps.
  void greet(const connection_ptr& peer, std::string_view shown) {
    if (shown != token_) return peer->close();
    peers_.push_back(peer);
    peer->send(std::string());
    peer->receive(
        longest_unverified_frame,
        [this, from = peer.get()](std::string_view frame) { hear(*from, frame); },
        [this, from = peer.get()] { lose(*from); });
  }

  void hear(connection<>& from, std::string_view frame) {
    contribution given;
    if (!decode(frame, given) || given.rank < 0 || given.rank >= given.size) return from.close();
    if (refusal_) return from.send(refusal_);
    if (size_ == 0) {
      size_ = given.size;
      timer_.set(std::chrono::milliseconds(given.timeout_ms), [this] { give_up(); });
    }
    const auto [entry, is_new] = ranks_.try_emplace(given.rank, &from);
    if (given.size != size_) {
      refuse({given.rank}, concat("rank ", given.rank, " was told of ", given.size,
                                  " ranks, and an earlier one of ", size_));
    } else if (entry->second != &from) {
      refuse({given.rank}, concat("two callers of ncclCommInitRank are both rank ", given.rank));
    }
    if (refusal_) return from.send(refusal_);
    blocks_[given.rank] = given.block;
    if (std::ssize(blocks_) < size_) return;
    std::string all;
    for (const auto& [rank, block] : std::exchange(blocks_, {})) all += block;
    const packet answer = pack(encode(diagnosis{}, all));
    for (const auto& [rank, peer] : ranks_) peer->send(answer);
    ++gathered_;
  }

  void lose(const connection<>& from) {
    const auto found =
        std::ranges::find_if(ranks_, [&](const auto& each) { return each.second == &from; });
    if (found == ranks_.end()) return;
    if (gathered_ < gathers)
      refuse({found->first}, concat("rank ", found->first, " left before all had joined"));
    if (++departed_ == size_) io_.stop();
  }

  void give_up() {
    std::vector<int> missing;
    for (int rank = 0; rank < size_; ++rank) {
      if (!blocks_.contains(rank)) missing.push_back(rank);
    }
    if (gathered_ < gathers) {
      refuse(missing,
             concat(name_ranks(missing),
                    " did not call ncclCommInitRank in time (COLL_CONNECT_TIMEOUT); a thread "
                    "that joins as several ranks must do so within a group"));
    }
    io_.stop();
  }

  /// Ranks that come later get the same answer, until the time is up.
  void refuse(std::vector<int> culprits, const std::string& why) {
    if (refusal_) return;
    refusal_ = pack(
        encode(diagnosis{errc::bootstrap, std::move(culprits), "coll: " + why}, std::string()));
    for (const auto& [rank, peer] : ranks_) peer->send(refusal_);
  }

  void finish() {
    listener_.reset();
    for (connection_ptr& each : peers_) hang_up(each);
  }

  int process_ = process_id();
  std::string token_;
  asio::io_context io_;
  timer<> timer_{io_};
  std::optional<listener<>> listener_;
  std::vector<connection_ptr> peers_;
  std::map<int, connection<>*> ranks_;
  std::map<int, std::string> blocks_;  ///< Of the current all-gather.
  packet refusal_;
  int size_ = 0;
  int gathered_ = 0;
  int departed_ = 0;
  std::atomic<bool> has_ended_{};
  background_thread thread_;
};

/// An id has no function that ends it, so its server is kept here.
class server_list : immovable {
 public:
  ~server_list() {
    // A forked child shares their descriptors, and must leave them to its parent.
    for (std::unique_ptr<id_server>& each : servers_) {
      if (!each->is_own()) static_cast<void>(each.release());
    }
  }

  void add(std::unique_ptr<id_server> server) {
    const std::lock_guard lock(mutex_);
    std::erase_if(servers_, [](const auto& each) { return each->is_own() && each->has_ended(); });
    servers_.push_back(std::move(server));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<id_server>> servers_;
};

/// As many as fit an id, the likeliest first. Empty if only loopback is admitted.
std::string own_hosts(std::size_t room) {
  std::string hosts;
  for (const auto& [index, each] : admitted_interfaces(read_interfaces({}), 0)) {
    const std::string host = each.where.host_text() + " ";
    if (!each.where.is_loopback() && hosts.size() + host.size() <= room) hosts += host;
  }
  return hosts;
}

}  // namespace

id_bytes make_unique_id(bool is_local) try {
  static server_list servers;
  id_fields made{
      id_fields::known_magic, mix(0, network_stack_id()), 0, from_hex(random_token()), {}};
  id_bytes id{};
  if (!is_local) made.hosts = own_hosts(id.size() - encode(made).size());
  std::error_code failure;
  descriptor socket = made.hosts.empty() ? try_listen_on(address::numeric("127.0.0.1", 0), failure)
                                         : listen_everywhere(0, failure);
  if (!socket) throw_system_error(failure.value(), "listen");
  made.port = address::of(socket.get()).port();
  servers.add(std::make_unique<id_server>(std::move(socket), made.token));
  encode(made).copy(id.data(), id.size());
  return id;
} catch (...) {
  throw start_up_error(0);
}

}  // namespace coll::nccl
