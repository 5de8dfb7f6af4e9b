#pragma once

#include <string_view>

#include "socket/socket_transport.hpp"

namespace coll::net {

/// The transport that opens a TCP connection for each pair of ranks that exchange messages, even
/// within a host. Choose it with `coll::connect<coll::net::tcp>()`, or `COLL_TRANSPORT=tcp`. It
/// models `transport`.
class tcp : public detail::socket_transport<tcp> {
 public:
  /// The transport's name, as in `COLL_TRANSPORT`.
  static constexpr std::string_view name = "tcp";
  using socket_transport::socket_transport;
};

static_assert(transport<tcp>);

}  // namespace coll::net
