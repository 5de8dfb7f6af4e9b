#pragma once

#include <nccl.h>

#include <cstdlib>
#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "../cuda_support.cuh"

// These tests know the library only through nccl.h. coll starts their ranks and passes the id
// round, as MPI would.
namespace test {

inline void expect_nccl(ncclResult_t result,
                        std::source_location where = std::source_location::current()) {
  expect(result == ncclSuccess, result == ncclSuccess ? "" : ncclGetLastError(nullptr), where);
}

inline void expect_refusal(ncclResult_t result, ncclResult_t wanted, std::string_view words,
                           ncclComm_t comm = nullptr,
                           std::source_location where = std::source_location::current()) {
  const std::string said = ncclGetLastError(comm);
  expect(result == wanted && said.find(words) != std::string::npos,
         "result " + std::to_string(result) + ": " + said, where);
}

/// Keeps the ids' servers on loopback, and expected errors off the terminal.
inline const bool quiet_and_local =  // NOLINTNEXTLINE(concurrency-mt-unsafe): before main.
    ::setenv("COLL_INTERFACE", "lo", 1) == 0 && ::setenv("COLL_LOG", "error", 1) == 0;

/// A GPU, and a stream and memory on it. The ranks take the GPUs in turn.
class gpu_slot {
 public:
  explicit gpu_slot(int rank) {
    expect_cuda(cudaGetDeviceCount(&device));
    expect_cuda(cudaSetDevice(device = rank % device));
    expect_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    expect_nccl(ncclMemAlloc(&pool, pool_bytes));
  }
  gpu_slot(const gpu_slot&) = delete;
  gpu_slot& operator=(const gpu_slot&) = delete;

  ~gpu_slot() {
    ncclCommAbort(comm);
    cudaStreamDestroy(stream);
    ncclMemFree(pool);
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    const std::size_t bytes = values.size() * sizeof(T);
    if (used_ + bytes > pool_bytes) used_ = 0;
    T* const target = reinterpret_cast<T*>(static_cast<char*>(pool) + used_);
    used_ += (bytes + 255) / 256 * 256;
    expect_cuda(cudaMemcpyAsync(target, values.data(), bytes, cudaMemcpyDefault, stream));
    expect_cuda(cudaStreamSynchronize(stream));
    return target;
  }

  /// What NCCL says of the calls so far, once they have ended.
  [[nodiscard]] ncclResult_t wait() const {
    expect_cuda(cudaStreamSynchronize(stream));
    ncclResult_t result = ncclInternalError;
    expect_nccl(ncclCommGetAsyncError(comm, &result));
    return result;
  }

  template <class T>
  std::vector<T> download(const T* source, std::size_t count) const {
    expect_nccl(wait());
    std::vector<T> values(count);
    expect_cuda(
        cudaMemcpyAsync(values.data(), source, count * sizeof(T), cudaMemcpyDefault, stream));
    expect_cuda(cudaStreamSynchronize(stream));
    return values;
  }

  static constexpr std::size_t pool_bytes = std::size_t{16} << 20;

  int device = 0;
  cudaStream_t stream = nullptr;
  void* pool = nullptr;
  ncclComm_t comm = nullptr;

 private:
  std::size_t used_ = 0;
};

inline ncclUniqueId share_id(coll::communicator& host, int maker = 0) {
  ncclUniqueId id{};
  if (host.rank() == maker) expect_nccl(ncclGetUniqueId(&id));
  coll::broadcast(host, id.internal, maker);
  return id;
}

class nccl_rank : public gpu_slot {
 public:
  explicit nccl_rank(coll::communicator& ranks) : gpu_slot(ranks.rank()), host(ranks) {
    expect_nccl(ncclCommInitRank(&comm, size, share_id(host, size - 1), rank));
  }

  coll::communicator& host;
  const int rank = host.rank();
  const int size = host.size();
};

inline outcomes run_nccl(ranks_as mode, int ranks, const std::function<void(nccl_rank&)>& body) {
  return run_job({mode}, ranks, [&](coll::communicator& host) {
    nccl_rank own(host);
    body(own);
  });
}

}  // namespace test
