#pragma once

#include <cerrno>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "../../coll/error.hpp"
#include "erased_link.hpp"
#include "host_finder.hpp"
#include "link_connector.hpp"
#include "link_source.hpp"

namespace coll::detail {

/// Sends each link to the right connector: shared memory within a host, and TCP beyond, which
/// RDMA replaces where it can.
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
    if (elsewhere.empty() && transport != "ucx") return;
    // On one host, asking for UCX would otherwise mean nothing.
    if (elsewhere.empty()) std::iota(host_of.begin(), host_of.end(), 0);
    if (transport == "shm") {
      throw error(errc::bootstrap, elsewhere,
                  concat("coll: the shm transport was asked for, but ", name_ranks(elsewhere),
                         " cannot share memory with rank 0; leave COLL_TRANSPORT at auto to reach "
                         "them over TCP"));
    }
    link_connector<Lazy>& sockets = tcp_.emplace(job, job.network().listen(), 0);
    if (transport != "tcp") add_rdma(job, sockets, transport == "ucx");
  }

  std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) override {
    auto& connector = shm_ && host(peer) == host(rank_) ? shm_ : tcp_;
    if (!connector) return nullptr;
    if (auto socket = connector->try_open(peer, channel)) return erase_link(std::move(*socket));
    return rdma_ && rdma_->serves(peer) ? rdma_->try_open(peer, channel) : nullptr;
  }

  void close_channel(std::uint64_t channel) override {
    if (shm_) shm_->close_channel(channel);
    if (tcp_) tcp_->close_channel(channel);
  }

 private:
  int& host(int rank) { return host_of[static_cast<std::size_t>(rank)]; }

  void add_rdma(net::setup& job, link_connector<Lazy>& sockets, bool is_required) {
    const std::vector<std::string> linked = job.all_gather(make_rdma_source != nullptr ? "y" : "");
    std::vector<int> without;
    for (int rank = 0; rank < job.size(); ++rank) {
      if (linked[static_cast<std::size_t>(rank)].empty()) without.push_back(rank);
    }
    network& common = job.network();
    if (without.empty()) {
      rdma_ = make_rdma_source(job, {host_of, common.secret, is_required, common.warns});
      common.rdma = rdma_.get();
      sockets.hand_over_to(*rdma_);
      return;
    }
    const std::string why =
        concat("the program of ", name_ranks(without), " was not linked with coll::ucx");
    if (is_required)
      throw error(errc::bootstrap, without, "coll: the ucx transport was asked for, but " + why);
    if (rank_ == 0 && common.warns && without.size() < linked.size())
      warn_of_fallback("all ranks", why);
  }

  int rank_;
  std::unique_ptr<rdma_source> rdma_;
  std::optional<link_connector<Lazy>> shm_;
  std::optional<link_connector<Lazy>> tcp_;
};

template <class Lazy>
std::unique_ptr<link_source> make_link_source(net::setup& job, std::string_view transport) {
  return std::unique_ptr<link_source>(new routed_links<Lazy>(job, transport));
}

}  // namespace coll::detail
