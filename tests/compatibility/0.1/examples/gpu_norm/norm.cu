#include <thrust/device_vector.h>

#include <cmath>
#include <coll/cuda.cuh>

#include "norm.hpp"

float norm_on_gpu(coll::communicator& comm, const std::vector<float>& values) {
  coll::device_communicator gpu{comm};
  thrust::device_vector<float> data(values.begin(), values.end());
  thrust::device_vector<float> squares(1);
  cudaStream_t stream = nullptr;

  coll::all_reduce(gpu.on(stream), data);
  coll::transform_all_reduce(gpu.on(stream), data, 0.0F, coll::sum{}, square{}, squares);
  gpu.synchronize(stream);
  return std::sqrt(static_cast<float>(squares[0]));
}
