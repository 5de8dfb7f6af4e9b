#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shm.hpp"
#include "tcp.hpp"
#include "transport.hpp"

namespace coll::net {

/// Shared memory for each pair that can have it and TCP for the rest, unless COLL_TRANSPORT
/// forces one.
class automatic {
 public:
  static constexpr std::string_view name = "auto";
  using link = detail::socket_link;

  explicit automatic(setup& job) : rank_(job.rank()) {
    const std::string& forced = job.network().forced_transport;
    if (forced != tcp::name) {
      const detail::neighbourhood& near = near_.emplace(job);
      if (forced == shm::name) near.require_everyone();
      if (near.is_everyone()) return;
    }
    far_.emplace(job);
  }

  [[nodiscard]] int host_of(int rank) const { return near_ ? near_->host_of(rank) : rank; }

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    if (near_ && host_of(peer) == host_of(rank_)) return near_->try_open(peer, channel);
    return far_ ? far_->try_open(peer, channel) : std::nullopt;
  }

  void close_channel(std::uint64_t channel) {
    if (near_) near_->close_channel(channel);
    if (far_) far_->close_channel(channel);
  }

 private:
  int rank_;
  std::optional<detail::neighbourhood> near_;
  std::optional<tcp> far_;
};

static_assert(mapped_transport<automatic>);

}  // namespace coll::net
