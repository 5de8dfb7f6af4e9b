#pragma once

#include <cstdlib>

namespace test {

/// Whether COLL_TEST_UCX is set, which only coll-ucx-tests can honour. "eager" uses UCX's TCP as a
/// user would. "rendezvous" runs over it the protocol and the sizes that RDMA has. "rdma" leaves
/// UCX to find a device.
inline bool replaces_tcp_by_ucx() { return std::getenv("COLL_TEST_UCX") != nullptr; }

}  // namespace test
