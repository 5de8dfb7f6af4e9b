#pragma once

#include <memory>
#include <string>

#include "../detail/job.hpp"
#include "address.hpp"
#include "connection.hpp"
#include "posix.hpp"

namespace coll::detail {

/// What the rendezvous, the monitor and the built-in transports of one rank have in common.
struct network {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  address host;  ///< Where other hosts can reach this rank, with port 0; empty if there are none.
  std::string secret;  ///< Drawn by rank 0 for this one job, and shown on every later connection.
  std::string answer;  ///< Likewise, and shown in reply on a link.
  std::string host_reason;
  seconds link_timeout{};
  std::string forced_transport;  ///< "auto", "shm" or "tcp".
  std::shared_ptr<mapping_table> mappings;

  [[nodiscard]] descriptor listen() const {
    return host.size() == 0 ? listen_locally() : listen_on(host);
  }
};

}  // namespace coll::detail
