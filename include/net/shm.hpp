#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "../coll/error.hpp"
#include "../detail/shortage.hpp"
#include "../detail/text.hpp"
#include "switchboard.hpp"
#include "transport.hpp"

namespace coll::detail {

/// Shared-memory links to the ranks that can have them, and the proof of which ranks those are.
///
/// Each rank listens on a local socket with a random name. Two ranks can pass memory exactly if one
/// can connect to the other's, whatever their host names and file systems suggest.
class neighbourhood {
 public:
  explicit neighbourhood(net::setup& job) : board_(job, try_listen(), job.shared_bytes()) {
    int leader = 0;
    while (leader < job.rank() && !(able_ && answers(board_.address_of(leader)))) ++leader;
    for (const std::string& claim : job.all_gather(encode(leader))) {
      const int rank = static_cast<int>(host_of_.size());
      const bool sound = decode(claim, leader) && leader >= 0 && leader < rank;
      host_of_.push_back(sound ? host_of(leader) : rank);
      if (host_of_.back() != 0) strangers_.push_back(rank);
    }
  }

  [[nodiscard]] int host_of(int rank) const { return host_of_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] bool is_everyone() const { return strangers_.empty(); }

  void require_everyone() const {
    if (is_everyone()) return;
    throw error(errc::bootstrap, strangers_,
                concat("coll: the shm transport was asked for, but ", name_ranks(strangers_),
                       " cannot share memory with rank 0; leave COLL_TRANSPORT at auto to reach "
                       "them over TCP"));
  }

  std::optional<socket_link> try_open(int peer, std::uint64_t channel) {
    return board_.try_open(peer, channel);
  }

  void close_channel(std::uint64_t channel) { board_.close_channel(channel); }

 private:
  /// Empty where a sandbox forbids memfd or local sockets.
  descriptor try_listen() {
    try {
      make_shared_file(1);
      descriptor socket = listen_on(address::local("coll-" + random_token()));
      able_ = true;
      return socket;
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
      return {};
    }
  }

  static bool answers(const address& where) {
    if (where.family() != AF_UNIX) return false;
    const descriptor probe = open_socket(AF_UNIX);
    return ::connect(probe.get(), where.data(), where.size()) == 0 || errno == EAGAIN;
  }

  bool able_ = false;
  switchboard board_;
  std::vector<int> host_of_;
  std::vector<int> strangers_;  ///< The ranks that are not on rank 0's host.
};

}  // namespace coll::detail

namespace coll::net {

/// A memfd segment for each pair of ranks that talk. It needs every rank on one host.
class shm {
 public:
  static constexpr std::string_view name = "shm";
  using link = detail::socket_link;

  explicit shm(setup& job) : near_(job) { near_.require_everyone(); }

  [[nodiscard]] int host_of(int rank) const { return near_.host_of(rank); }

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return near_.try_open(peer, channel);
  }

  void close_channel(std::uint64_t channel) { near_.close_channel(channel); }

 private:
  detail::neighbourhood near_;
};

static_assert(mapped_transport<shm>);

}  // namespace coll::net
