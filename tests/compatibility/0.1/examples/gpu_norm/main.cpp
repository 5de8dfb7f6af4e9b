// A program of one g++ file and one nvcc file, which falls back on the host if there is no GPU.
//
//   coll-run -n 2 gpu_norm

#include <cmath>
#include <coll/coll.hpp>
#include <cstdio>
#include <vector>

#include "norm.hpp"

int main() try {
  coll::communicator comm = coll::connect();
  std::vector<float> values(1152, 1.0F);
  const char* where = "GPU";
  float norm = 0;
  try {
    norm = norm_on_gpu(comm, values);
  } catch (const coll::error& failure) {
    if (failure.code() != coll::errc::cuda) throw;
    if (comm.rank() == 0) std::fprintf(stderr, "%s\n", failure.what());
    where = "host";
    coll::all_reduce(comm, values);
    norm = std::sqrt(coll::transform_all_reduce(comm, values, 0.0F, coll::sum{}, square{}));
  }
  if (comm.rank() == 0) std::printf("norm on the %s: %g\n", where, static_cast<double>(norm));
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
