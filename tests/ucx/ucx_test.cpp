#include <cstdlib>
#include <string_view>
#include <net/ucx/protocol.hpp>
namespace {
[[maybe_unused]] const bool is_set_up = [] {
  const char* const protocol = std::getenv("COLL_TEST_UCX");
  if (protocol != nullptr && std::string_view(protocol) == "rendezvous")
    coll::detail::ucx_sizes_on_tcp = coll::detail::ucx_sizes_on_rdma;
  return ::setenv("UCX_TLS", "tcp", 1) + ::setenv("UCX_NET_DEVICES", "lo", 1) == 0;
}();
}
