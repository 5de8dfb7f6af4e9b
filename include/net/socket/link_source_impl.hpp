#pragma once

#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "../../coll/error.hpp"
#include "host_finder.hpp"
#include "link_connector.hpp"
#include "link_source.hpp"

namespace coll::detail {

/// Sends each link to the right connector: shared memory within a host, and TCP beyond.
template <class Lazy = void>
class routed_links final : public link_source {
 public:
  routed_links(net::setup& job, std::string_view transport) : rank_(job.rank()) {
    if (transport == "auto") transport = job.network().forced_transport;
    for (int rank = 0; rank < job.size(); ++rank) host_of.push_back(rank);
    if (transport != "tcp") {
      shm_.emplace(job, listen_for_neighbours(job), job.shared_bytes());
      host_of = find_hosts(job, shm_->addresses());
    }
    std::vector<int> elsewhere;
    for (int rank = 0; rank < job.size(); ++rank) {
      if (host(rank) != 0) elsewhere.push_back(rank);
    }
    if (elsewhere.empty()) return;
    if (transport == "shm") {
      throw error(errc::bootstrap, elsewhere,
                  concat("coll: the shm transport was asked for, but ", name_ranks(elsewhere),
                         " cannot share memory with rank 0; leave COLL_TRANSPORT at auto to reach "
                         "them over TCP"));
    }
    tcp_.emplace(job, job.network().listen(), 0);
  }

  std::optional<socket_link> try_open(int peer, std::uint64_t channel) override {
    auto& connector = shm_ && host(peer) == host(rank_) ? shm_ : tcp_;
    return connector ? connector->try_open(peer, channel) : std::nullopt;
  }

  void close_channel(std::uint64_t channel) override {
    if (shm_) shm_->close_channel(channel);
    if (tcp_) tcp_->close_channel(channel);
  }

 private:
  int& host(int rank) { return host_of[static_cast<std::size_t>(rank)]; }

  int rank_;
  std::optional<link_connector<Lazy>> shm_;
  std::optional<link_connector<Lazy>> tcp_;
};

template <class Lazy>
std::unique_ptr<link_source> make_link_source(net::setup& job, std::string_view transport) {
  return std::unique_ptr<link_source>(new routed_links<Lazy>(job, transport));
}

}  // namespace coll::detail
