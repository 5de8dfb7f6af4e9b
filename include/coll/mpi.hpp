#pragma once

// For programs that have MPI. No other header needs it.

#include <mpi.h>

#include <cstddef>
#include <span>
#include <stdexcept>

#include "coll.hpp"

namespace coll {

/// Collective over `ranks`: a communicator of the same ranks in the same order. MPI introduces
/// them, and is not used afterwards.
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
