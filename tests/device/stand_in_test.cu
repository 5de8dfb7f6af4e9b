// What needs a machine that can be made to misbehave, and the stand-in's own refusals.

#include <csignal>

#include "support.cuh"

using stand_in::pretended;
using test::device_rank;
using test::expect;
using test::expect_cuda;
namespace device = coll::detail::device;

namespace {

/// Checks sums, and that exactly the pairs for which `proxied` holds use the proxy.
void check_routes(coll::communicator& comm, const std::function<bool(int, int)>& proxied) {
  device_rank own(comm, {}, proxied);
  for (const std::size_t count : {0U, 3U, 400'000U}) test::check_sum(own, count);
}

__global__ void half_reach_the_barrier() {
  if (threadIdx.x % 2 == 0) __syncthreads();
}

}  // namespace

TEST_CASE("a pair whose IPC is refused or broken falls back to the proxy", "[processes]") {
  for (const bool broken : {false, true}) {
    test::require_success(
        test::run_job({test::ranks_as::processes, "shm"}, 3, [broken](coll::communicator& comm) {
          if (comm.rank() == 1 && broken) pretended().ipc_loses_writes = true;
          if (comm.rank() == 1 && !broken) pretended().allows_ipc = false;
          check_routes(comm, [](int a, int b) { return a == 1 || b == 1; });
        }));
  }
}

TEST_CASE("a test fails if a pair falls back to the proxy unasked", "[processes]") {
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, "shm"}, 2, [](coll::communicator& comm) {
        pretended().ipc_loses_writes = true;
        const device_rank own(comm);
      });
  CHECK(ended[0].says("wrong route: rank 0 reaches rank 1 through the proxy"));
}

TEST_CASE("threads on GPUs without peer access use the proxy", "[threads]") {
  pretended().allows_peer_access = false;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    check_routes(comm, [](int a, int b) { return a % 2 != b % 2; });
  });
  pretended() = {};
  test::require_success(ended);
}

TEST_CASE("the proxy is running before a blocking launch", "[processes]") {
  test::require_success(
      test::run_job({test::ranks_as::processes, "tcp"}, 2, [](coll::communicator& comm) {
        pretended().launches_block = true;
        check_routes(comm, [](int, int) { return true; });
      }));
}

TEST_CASE("threads that share a GPU are refused the default stream", "[threads]") {
  for (const test::outcome& each : test::run_on_device({}, 3, [](device_rank& own) {
         coll::all_reduce(own.gpu.on(own.rank() == 2 ? nullptr : own.stream()), own.take<float>(4));
         own.gpu.synchronize(own.stream());
       })) {
    test::require_error(each, coll::errc::invalid_argument, {2});
    CHECK(each.says("default stream"));
  }
}

TEST_CASE("memory of another GPU is an invalid argument", "[threads]") {
  const test::outcomes ended = test::run_on_device({}, 1, [](device_rank& own) {
    expect_cuda(cudaSetDevice(1));
    test::check_sum(own, 10);  // The communicator keeps to its own device.
    const device::device_memory elsewhere = device::allocate(16);
    coll::all_reduce(own.on(), std::span(reinterpret_cast<float*>(elsewhere.get()), 4));
  });
  test::require_error(ended[0], coll::errc::invalid_argument, {0});
  CHECK(ended[0].says("on device 1"));
}

TEST_CASE("the stand-in refuses what the runtime refuses", "[threads]") {
  const device::device_memory plain = device::allocate(1024);
  const device::stream stream = device::make_stream();
  const device::event earlier = device::make_event();
  void* other = nullptr;
  cudaIpcMemHandle_t handle{};
  CHECK(cudaIpcGetMemHandle(&handle, plain.get() + 256) != cudaSuccess);
  CHECK(cudaIpcGetMemHandle(&handle, plain.get()) == cudaSuccess);
  CHECK(cudaIpcOpenMemHandle(&other, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess);
  CHECK(cudaMallocManaged(&other, 16, cudaMemAttachGlobal) == cudaSuccess);
  CHECK(cudaIpcGetMemHandle(&handle, other) != cudaSuccess);
  CHECK(cudaFreeHost(other) != cudaSuccess);
  CHECK(cudaFree(other) == cudaSuccess);
  CHECK(cudaEventRecordWithFlags(earlier.get(), stream.get(), cudaEventRecordDefault) ==
        cudaSuccess);

  const std::vector<std::function<cudaError_t()>> forbidden_in_capture{
      [&] { return cudaStreamSynchronize(stream.get()); }, [&] { return cudaMalloc(&other, 16); },
      [&] { return cudaStreamWaitEvent(stream.get(), earlier.get(), cudaEventWaitDefault); }};
  for (const auto& attempt : forbidden_in_capture) {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal) == cudaSuccess);
    CHECK(attempt() != cudaSuccess);
    CHECK(cudaStreamEndCapture(stream.get(), &graph) == cudaErrorStreamCaptureInvalidated);
  }
  CHECK(cudaGetLastError() != cudaSuccess);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("the stand-in traps a host access and a divergent barrier", "[processes]") {
  const test::outcomes ended = test::run_processes(2, [](int which) {
    const device::device_memory memory = device::allocate(16);
    if (which == 0) *static_cast<volatile std::byte*>(memory.get()) = {};
    const device::stream stream = device::make_stream();
    expect_cuda(test::launch(half_reach_the_barrier, 1, 4, stream.get()));
  });
  CHECK(ended[0].signal == SIGSEGV);
  CHECK(ended[1].signal == SIGABRT);
}
