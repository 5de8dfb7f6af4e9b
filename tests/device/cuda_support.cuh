#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <source_location>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

// These tests run on the CPU stand-in and, built by nvcc, on a GPU. A process that has used CUDA
// cannot fork ranks, so each test is two cases, and no run may mix their tags.
#define DEVICE_TEST(tag, name)                                                                  \
  namespace {                                                                                   \
  struct tag##_test {                                                                           \
    static void run(test::ranks_as mode);                                                       \
  };                                                                                            \
  }                                                                                             \
  TEST_CASE(name " - threads", "[threads]") { tag##_test::run(test::ranks_as::threads); }       \
  TEST_CASE(name " - processes", "[processes]") { tag##_test::run(test::ranks_as::processes); } \
  void tag##_test::run(test::ranks_as mode)

// What the tests need of CUDA, apart from coll.
namespace test {

inline void expect_cuda(cudaError_t result,
                        std::source_location where = std::source_location::current()) {
  expect(result == cudaSuccess, cudaGetErrorString(result), where);
}

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                   cudaStream_t on, const Arguments&... arguments) {
  const cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0, on, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// A kernel of the program's own that leaves the device unusable.
template <class = void>
__global__ void faulty_kernel() {
  __trap();
}

/// The calls that `record` makes on a stream, ready to launch.
class graph {
 public:
  graph(cudaStream_t on, const std::function<void()>& record) {
    expect_cuda(cudaStreamBeginCapture(on, cudaStreamCaptureModeThreadLocal));
    record();
    cudaGraph_t captured = nullptr;
    expect_cuda(cudaStreamEndCapture(on, &captured));
    std::size_t count = 0;
    expect_cuda(cudaGraphGetNodes(captured, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    expect_cuda(cudaGraphGetNodes(captured, nodes.data(), &count));
    for (cudaGraphNode_t each : nodes)
      expect_cuda(cudaGraphNodeGetType(each, &node_types.emplace_back()));
    expect_cuda(cudaGraphInstantiate(&executable_, captured, 0));
    expect_cuda(cudaGraphDestroy(captured));
  }
  graph(const graph&) = delete;
  graph& operator=(const graph&) = delete;
  ~graph() { cudaGraphExecDestroy(executable_); }

  void launch(cudaStream_t on) const { expect_cuda(cudaGraphLaunch(executable_, on)); }

  std::vector<cudaGraphNodeType> node_types;

 private:
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace test
