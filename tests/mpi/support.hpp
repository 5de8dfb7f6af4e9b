#pragma once

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string>

// The tests of libcoll-mpi.so are plain MPI programs. Under it, PMPI_X is still MPI's own.
namespace mpi_test {

inline void require(bool holds, const std::string& what = "",
                    std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "FAILED at %s:%u: %s\n", where.file_name(), where.line(), what.c_str());
  MPI_Abort(MPI_COMM_WORLD, 3);
}

inline int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm = MPI_COMM_WORLD) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

/// Sums each rank's number plus `offset`, and checks the total.
inline void check_sum(MPI_Comm comm, int offset = 0) {
  const int size = size_of(comm);
  int total = rank_in(comm) + offset;
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm);
  require(total == size * (size - 1) / 2 + size * offset);
}

enum class coverage {
  every_type,
  every_call,
  across_hosts,  ///< Only the calls of which coll does a part there.
};

void check_reductions(MPI_Comm comm, coverage wanted);
void check_movements(MPI_Comm comm, coverage wanted);
/// Returns false if there is no such scenario.
bool run_legal(const std::string& scenario);
bool run_erroneous(const std::string& scenario);

}  // namespace mpi_test
