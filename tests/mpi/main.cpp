// usage: app SCENARIO

#include "support.hpp"

int main(int argc, char** argv) {
  using namespace mpi_test;
  const std::string scenario = argc > 1 ? argv[1] : "";
  int level = 0;
  MPI_Init_thread(&argc, &argv, scenario == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &level);
  const int rank = rank_in();
  require(run_legal(scenario) || run_erroneous(scenario), "no scenario " + scenario);
  if (MPI_Finalize() != MPI_SUCCESS) return 4;
  std::printf("rank %d passed\n", rank);
}
