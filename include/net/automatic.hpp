#pragma once

#include <string_view>

#include "shm.hpp"
#include "tcp.hpp"

namespace coll::net {

/// The default transport: shared memory for each pair of ranks that can have it. The rest use
/// RDMA if the program is linked with `coll::ucx` and they can, and otherwise TCP.
/// `COLL_TRANSPORT` or `options::transport` can force one of these. It models
/// `mapped_transport`.
class automatic : public detail::socket_transport<automatic> {
 public:
  /// The transport's name, as in `COLL_TRANSPORT`.
  static constexpr std::string_view name = "auto";
  using socket_transport::host_of;
  using socket_transport::socket_transport;
};

static_assert(mapped_transport<automatic>);

}  // namespace coll::net
