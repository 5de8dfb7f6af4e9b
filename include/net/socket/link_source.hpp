#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "../../detail/state/job.hpp"
#include "../transport.hpp"

// The built-in transports' way into the control plane. This file includes no Asio.
namespace coll::detail {

/// Makes the links of one rank: over shared memory within its host, and RDMA or TCP beyond.
class link_source : immovable {
 public:
  virtual ~link_source() = default;
  /// Null until the link is open.
  virtual std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) = 0;
  virtual void close_channel(std::uint64_t channel) = 0;

  std::vector<int> host_of;  ///< For each rank, the lowest rank with which it shares memory.
};

/// Collective. `transport` is "auto", "shm", "tcp" or "ucx".
template <class = void>
std::unique_ptr<link_source> make_link_source(net::setup& job, std::string_view transport);

}  // namespace coll::detail
