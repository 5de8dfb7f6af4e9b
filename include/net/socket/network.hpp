#pragma once

#include <memory>
#include <string>

#include "../../detail/os/shared_memory.hpp"
#include "../../detail/os/socket.hpp"
#include "../../detail/os/standard_streams.hpp"
#include "caller_list.hpp"
#include "event_loop.hpp"

namespace coll::detail {

class rdma_source;

/// What the rendezvous, the monitor and the built-in transports of one rank have in common.
struct network {
  template <class Lazy = void>
  network() {
    const standard_descriptors_reserved reserved;
    const timer<Lazy> first(io);  // Asio opens its own descriptors for the first.
  }

  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  address host;  ///< Where other hosts can reach this rank, with port 0; empty if there are none.
  std::string host_reason;  ///< Why that address was chosen.
  std::string secret;       ///< Drawn by rank 0 for this one job. A rank shows it when it connects.
  std::string answer;       ///< Likewise. A rank shows it when it accepts a link.
  seconds link_timeout{};   ///< How long a link over TCP may take to open.
  std::string forced_transport;  ///< "auto", "shm", "tcp" or "ucx".
  bool warns = true;
  rdma_source* rdma = nullptr;  ///< The transport's, if it has one.
  std::shared_ptr<mapping_table<>> mappings;
  caller_list callers;

  /// Listens on a free port, where the other ranks can reach it.
  [[nodiscard]] descriptor listen() const {
    return host.size() == 0 ? listen_locally() : listen_on(host);
  }
};

}  // namespace coll::detail
