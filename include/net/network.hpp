#pragma once

#include <memory>
#include <string>

#include "address.hpp"
#include "connection.hpp"
#include "posix.hpp"

namespace coll::detail {

/// What the rendezvous, the monitor and the built-in transports of one rank have in common.
struct network {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  address host;        ///< Where other ranks can reach this one; the port is 0.
  std::string secret;  ///< Drawn by rank 0 for this one job, and shown on every later connection.
  std::string forced_transport;  ///< "auto", "shm" or "tcp".
  std::shared_ptr<mapping_table> mappings;
};

}  // namespace coll::detail
