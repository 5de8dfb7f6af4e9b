#pragma once

/// @file
/// Makes a communicator from an MPI communicator. It is the only header that needs MPI.

#include <mpi.h>

#include <cstddef>
#include <span>
#include <stdexcept>

#include "coll.hpp"

namespace coll {

/// Makes a communicator with the same ranks, in the same order, as an MPI communicator.
///
/// It is collective over `ranks`, and must come between `MPI_Init` and `MPI_Finalize`. MPI is used
/// only to exchange addresses during this call, and keeps working beside coll.
///
/// @code{.cpp}
/// coll::communicator comm = coll::from_mpi(MPI_COMM_WORLD);
/// @endcode
///
/// @tparam Transport  What carries the data. By default, shared memory within a host and TCP
///                    between hosts.
/// @param ranks       An intracommunicator.
/// @param given       Settings. The rank, size, root and token are not read from them or from the
///                    environment.
/// @return The communicator.
/// @throws coll::error  `errc::invalid_argument` if MPI is not running, or `ranks` is
///     `MPI_COMM_NULL` or an intercommunicator; `errc::bootstrap` if the ranks cannot connect.
template <net::transport Transport = net::automatic>
[[nodiscard]] basic_communicator<Transport> from_mpi(MPI_Comm ranks, const options& given = {}) {
  int started = 0;
  int ended = 0;
  int is_inter = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started == 0 || ended != 0) {
    throw error(errc::invalid_argument, {},
                "coll: from_mpi must come between MPI_Init and MPI_Finalize");
  }
  if (ranks == MPI_COMM_NULL || MPI_Comm_test_inter(ranks, &is_inter) != MPI_SUCCESS ||
      is_inter != 0) {
    throw error(errc::invalid_argument, {},
                "coll: from_mpi cannot take MPI_COMM_NULL or an intercommunicator");
  }
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(ranks, &rank);
  MPI_Comm_size(ranks, &size);
  const auto all_gather = [ranks](std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto bytes = static_cast<int>(mine.size());
    if (MPI_Allgather(mine.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, ranks) !=
        MPI_SUCCESS) {
      throw std::runtime_error("MPI_Allgather failed");
    }
  };
  return connect_through<Transport>(rank, size, all_gather, given);
}

}  // namespace coll
