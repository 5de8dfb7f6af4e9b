#pragma once

/// @file
/// RDMA through UCX: InfiniBand and RoCE. It needs UCX's headers, and its libraries `ucp` and
/// `ucs`.
///
/// A program that has this header in any of its files, or is linked with `coll::ucx`, also uses
/// RDMA between hosts in a plain `coll::connect()`. docs/rdma.md is the guide.

#include <string_view>

#include "socket/socket_transport.hpp"
#include "ucx/link_source.hpp"
#include "ucx/signals.hpp"

namespace coll::detail {

/// Before any of the application's own constructors, which may connect or set signal handlers.
[[gnu::constructor(101), gnu::used]] inline void enable_ucx() {
  remove_ucx_signal_handlers();
  make_rdma_source = [](net::setup& job, const rdma_request& request) {
    return std::unique_ptr<rdma_source>(new ucx_link_source(job, request));
  };
}

}  // namespace coll::detail

namespace coll::net {

/// The transport that uses UCX between hosts and shared memory within each, or UCX for every pair
/// if all ranks are on one host. Choose it with `coll::connect<coll::net::ucx>()`, or
/// `COLL_TRANSPORT=ucx`. It never falls back to TCP: `connect` throws `errc::bootstrap` instead. It
/// models `mapped_transport`, and its links model `zero_copy_link`.
class ucx : public detail::socket_transport<ucx> {
 public:
  /// The transport's name, as in `COLL_TRANSPORT`.
  static constexpr std::string_view name = "ucx";
  using socket_transport::host_of;
  using socket_transport::socket_transport;
};

static_assert(mapped_transport<ucx> && zero_copy_link<ucx::link>);

}  // namespace coll::net
