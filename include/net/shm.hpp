#pragma once

#include <string_view>

#include "socket/socket_transport.hpp"

namespace coll::net {

/// The transport that shares a segment of memory between each pair of ranks that exchange messages.
/// Choose it with `coll::connect<coll::net::shm>()`, or `COLL_TRANSPORT=shm`; `connect` then throws
/// `errc::bootstrap` unless all ranks can share memory. It models `mapped_transport`.
class shm : public detail::socket_transport<shm> {
 public:
  /// The transport's name, as in `COLL_TRANSPORT`.
  static constexpr std::string_view name = "shm";
  using socket_transport::host_of;
  using socket_transport::socket_transport;
};

static_assert(mapped_transport<shm>);

}  // namespace coll::net
