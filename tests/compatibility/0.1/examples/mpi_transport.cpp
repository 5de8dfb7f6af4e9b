// coll's calls and checks, with MPI moving the bytes.
//
//   mpicxx -std=c++20 -O2 -Iinclude examples/mpi_transport.cpp && mpirun -n 4 ./a.out

#include "mpi_transport.hpp"

#include <cstdio>
#include <exception>
#include <vector>

#include <coll/mpi.hpp>

namespace {

bool calls_work(coll::communicator& comm) {
  const int ranks = comm.size();
  std::vector<int> data(1'000'000, comm.rank());
  coll::request sum = coll::all_reduce(comm.async(), data);
  int left = -1;
  const int own = comm.rank();
  coll::send_recv(comm, own, (own + 1) % ranks, left, (own + ranks - 1) % ranks);
  sum.wait();
  coll::communicator half = comm.split(own % 2);
  return data == std::vector<int>(data.size(), ranks * (ranks - 1) / 2) &&
         left == (own + ranks - 1) % ranks && coll::all_reduce(half, 1) == half.size();
}

bool mismatch_is_caught(coll::communicator& comm) {
  coll::communicator spare = comm.split(0);
  try {
    std::vector<int> data(comm.rank() == 0 ? 5 : 7);
    coll::all_reduce(spare, data);
  } catch (const coll::error& failure) {
    return failure.code() == coll::errc::mismatch;
  }
  return comm.size() == 1;
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
  bool is_right = false;
  try {
    coll::communicator comm = coll::from_mpi<mpi_transport>(MPI_COMM_WORLD);
    is_right = calls_work(comm) && mismatch_is_caught(comm);
    comm.close();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  std::fputs(is_right ? "right over MPI\n" : "wrong\n", stdout);
  return is_right ? 0 : 1;
}
