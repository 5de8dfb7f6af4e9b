// Uses coll and MPI in one program.
//
//   with_mpi coll-first|mpi-first|from-mpi

#include <cstdio>
#include <optional>
#include <string_view>

#include <coll/mpi.hpp>

namespace {

bool agree(coll::communicator& comm, MPI_Comm ranks) {
  int rank = 0;
  int sum = 0;
  MPI_Comm_rank(ranks, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, ranks);
  return comm.rank() == rank && coll::all_reduce(comm, rank) == sum && sum > 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view order = argc > 1 ? argv[1] : "";
  std::optional<coll::communicator> comm;
  if (order == "coll-first") comm = coll::connect();
  MPI_Init(&argc, &argv);
  MPI_Comm ranks = MPI_COMM_WORLD;
  if (order == "mpi-first") comm = coll::connect();
  if (!comm) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &ranks);
    comm = coll::from_mpi(ranks);
  }
  const bool right = agree(*comm, ranks);
  if (ranks != MPI_COMM_WORLD) MPI_Comm_free(&ranks);
  MPI_Finalize();
  coll::barrier(*comm);
  std::fputs(right ? "both agree\n" : "they differ\n", stdout);
  return right ? 0 : 1;
} catch (const coll::error& failure) {
  std::puts(failure.what());
  return 1;
}
