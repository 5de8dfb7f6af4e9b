// Streams, and the launches and copies on them.

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "stream.hpp"

namespace stand_in {
namespace {

std::atomic<long> kernels_started;
std::atomic<int> kernels_running;

/// Loading a kernel waits for all running kernels, and meanwhile nothing can be launched. Null
/// stands for the making of a stream, which may do the same.
void load(const void* kernel) {
  static std::mutex mutex;
  static std::set<const void*> loaded;
  const std::lock_guard lock(mutex);
  if (kernel != nullptr && !loaded.insert(kernel).second) return;
  while (kernels_running > 0) ::usleep(100);
}

}  // namespace

long launches() { return kernels_started; }

int wait_for_value(cudaStream_t stream, std::uint32_t* word, std::uint32_t value, unsigned flags) {
  if (const cudaError_t fault = enter()) return fault;
  if (flags != 0) return cudaErrorInvalidValue;
  CUstream_st& on = stream_of(stream);
  return on.submit_work(cudaGraphNodeTypeEmpty, [word, value, at = on.device] {
    const std::atomic_ref count(*word);
    while (static_cast<std::int32_t>(count.load(std::memory_order_acquire) - value) < 0 &&
           !has_faulted(at))
      ::usleep(50);
  });
}

void wait_for_streams() {
  while (unfinished_work > 0) ::usleep(100);
}

}  // namespace stand_in

using namespace stand_in;

/// The default stream is one more stream here: coll's own are all non-blocking.
CUstream_st& stand_in::stream_of(cudaStream_t handle) {
  if (handle != nullptr) return *handle;
  static thread_local CUstream_st by_default;
  return by_default;
}

cudaError_t stand_in::enqueue(const cudaLaunchConfig_t& config, const void* kernel,
                              std::function<void()> body) {
  if (const cudaError_t fault = enter()) return fault;
  CUstream_st& on = stream_of(config.stream);
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024) {
    return refuse(cudaErrorInvalidConfiguration);
  }
  if (on.device != current_device()) return refuse(cudaErrorInvalidResourceHandle);
  load(kernel);
  const cudaError_t result =
      on.submit_work(cudaGraphNodeTypeKernel, [config, body = std::move(body), at = on.device] {
        kernels_running.fetch_add(1, relaxed);
        run_grid(config, body, at, static_cast<unsigned>(kernels_started.fetch_add(1, relaxed)));
        kernels_running.fetch_sub(1, relaxed);
      });
  if (pretended().launches_block && !on.capturing) on.mark()->wait();
  return result;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  if (const cudaError_t fault = enter()) return fault;
  *attributes = {};
  load(kernel);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  if (const cudaError_t fault = enter()) return fault;
  load(nullptr);
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  if (const cudaError_t fault = enter()) return fault;
  const CUstream_st& on = stream_of(stream);
  *id = on.id;
  return on.capturing ? on.spoil(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  enter();
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (const cudaError_t fault = enter()) return fault;
  CUstream_st& on = stream_of(stream);
  if (on.capturing || interrupts_capture()) return on.spoil(cudaErrorStreamCaptureUnsupported);
  on.mark()->wait();
  return has_faulted(on.device) ? refuse(cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  if (const cudaError_t fault = enter()) return fault;
  return stream_of(stream).submit_work(cudaGraphNodeTypeHost, [=] { function(argument); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (const cudaError_t fault = enter()) return fault;
  if (bytes == 0) return cudaSuccess;
  return stream_of(stream).submit_work(cudaGraphNodeTypeMemcpy, [=] {
    if (kind == cudaMemcpyDeviceToHost) return copy_unseen(to, from, bytes);
    std::memcpy(to, from, bytes);
    if (pretended().corrupts_copies && bytes > 2048) static_cast<char*>(to)[bytes / 8 * 4 + 3] ^= 1;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (const cudaError_t fault = enter()) return fault;
  if (bytes == 0) return cudaSuccess;
  return stream_of(stream).submit_work(cudaGraphNodeTypeMemset,
                                       [=] { std::memset(to, value, bytes); });
}
