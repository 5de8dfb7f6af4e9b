// Sets UCX up as COLL_TEST_UCX says; see ../support/ucx.hpp.

#include <cstdlib>
#include <string_view>

#include <net/ucx/protocol.hpp>

namespace {

[[maybe_unused]] const bool is_set_up = [] {
  const char* const protocol = std::getenv("COLL_TEST_UCX");
  const std::string_view name = protocol != nullptr ? protocol : "";
  if (name == "rendezvous") coll::detail::ucx_sizes_on_tcp = coll::detail::ucx_sizes_on_rdma;
  return name == "rdma" ||
         ::setenv("UCX_TLS", "tcp", 1) + ::setenv("UCX_NET_DEVICES", "lo", 1) == 0;
}();

}  // namespace
