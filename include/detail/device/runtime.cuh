#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../base/immovable.hpp"
#include "../base/text.hpp"

// The CUDA runtime, with exceptions and owners.
namespace coll::detail::device {

/// Calls turn this into a coll::error on every rank.
class runtime_failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Also clears the error, so that the application's next cudaGetLastError does not find it.
inline bool succeeded(cudaError_t result) {
  if (result != cudaSuccess) cudaGetLastError();
  return result == cudaSuccess;
}

inline void check(cudaError_t result, std::string_view what) {
  if (!succeeded(result)) throw runtime_failure(concat(what, ": ", cudaGetErrorString(result)));
}

template <class Handle, cudaError_t (*Destroy)(Handle)>
struct destroyer {
  void operator()(Handle handle) const { succeeded(Destroy(handle)); }
};

using device_memory = std::unique_ptr<std::byte, destroyer<void*, cudaFree>>;
using pinned_memory = std::unique_ptr<std::byte, destroyer<void*, cudaFreeHost>>;
using imported_memory = std::unique_ptr<std::byte, destroyer<void*, cudaIpcCloseMemHandle>>;
using stream = std::unique_ptr<CUstream_st, destroyer<cudaStream_t, cudaStreamDestroy>>;
using event = std::unique_ptr<CUevent_st, destroyer<cudaEvent_t, cudaEventDestroy>>;

inline device_memory allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), concat("cudaMalloc of ", bytes, " bytes"));
  return device_memory(static_cast<std::byte*>(memory));
}

/// With unified addressing, which every supported GPU has, kernels use the same pointer.
inline pinned_memory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        concat("cudaHostAlloc of ", bytes, " bytes"));
  return pinned_memory(static_cast<std::byte*>(memory));
}

inline stream make_stream() {
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return stream(made);
}

inline event make_event() {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  return event(made);
}

inline void copy_now(void* to, const void* from, std::size_t bytes, const stream& on) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, on.get()), "cudaMemcpyAsync");
  check(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
}

/// A function that only the driver has. The runtime finds it, so that nothing links to the driver.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  succeeded(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#else
  succeeded(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}

/// Null if CUDA did not allocate it.
inline std::byte* start_of_allocation(const std::byte* inside) {
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  auto* const find =
      driver_function<int(std::byte**, std::size_t*, const std::byte*)>("cuMemGetAddressRange");
  return find != nullptr && find(&start, &bytes, inside) == 0 ? start : nullptr;
}

/// Holds a stream up until a count in device memory has reached a value, modulo 2^32. A kernel that
/// polled would keep a multiprocessor from the work that it waits for.
inline void await_count(cudaStream_t on, std::uint32_t* count, std::uint32_t value) {
  constexpr unsigned at_least = 0;  // CU_STREAM_WAIT_VALUE_GEQ
  auto* const wait = driver_function<int(cudaStream_t, std::uint32_t*, std::uint32_t, unsigned)>(
      "cuStreamWaitValue32");
  const int result =
      wait == nullptr ? int{cudaErrorNotSupported} : wait(on, count, value, at_least);
  check(static_cast<cudaError_t>(result), "cuStreamWaitValue32");  // The two share their numbers.
}

/// The calling thread's device, or a failure that says what is missing.
inline int current_device() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  succeeded(result);
  if (result == cudaErrorInsufficientDriver || result == cudaErrorStubLibrary) {
    throw runtime_failure(concat("no NVIDIA driver was found, or it is too old for CUDA ",
                                 CUDART_VERSION / 1000, "; host calls still work"));
  }
  if (result == cudaErrorNoDevice || (result == cudaSuccess && count == 0)) {
    throw runtime_failure(
        "no CUDA device was found (see CUDA_VISIBLE_DEVICES); host calls still work");
  }
  check(result, "cudaGetDeviceCount");
  int current = 0;
  check(cudaGetDevice(&current), "cudaGetDevice");
  return current;
}

/// Given the thread's current device. A new thread has no context, and until it has, CUDA gives no
/// device address for any pointer.
inline void bind_context(int device) {
  thread_local bool is_bound = false;
  if (!std::exchange(is_bound, true)) succeeded(cudaSetDevice(device));
}

/// Makes a device current for a while. A failure shows in the calls that follow.
class device_scope : immovable {
 public:
  explicit device_scope(int wanted) {
    if (!succeeded(cudaGetDevice(&before_))) return;
    if (before_ == wanted) {
      bind_context(wanted);
    } else {
      changed_ = succeeded(cudaSetDevice(wanted));
    }
  }
  ~device_scope() {
    if (changed_) succeeded(cudaSetDevice(before_));
  }

 private:
  int before_ = 0;
  bool changed_ = false;
};

/// Lets this thread use streams of its own while a graph is being captured, which would otherwise
/// spoil the capture.
class relaxed_capture_scope : immovable {
 public:
  relaxed_capture_scope() { succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~relaxed_capture_scope() { succeeded(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// CUDA loads a kernel on first use, and loading can wait for a running kernel that is waiting for
/// this very rank. So every kernel of coll's that a program instantiates lists itself here when the
/// program starts, and a communicator loads them all before it runs any. Each shared object may
/// have a list of its own.
class listed_kernel {
 public:
  explicit listed_kernel(const void* function) noexcept
      : function_(function), next_(head().load()) {
    while (!head().compare_exchange_weak(next_, this)) continue;
  }

  /// Changes whenever the list grows.
  static const listed_kernel* newest() { return head().load(); }

  /// For the current device. A kernel that cannot run there is reported if it is ever launched.
  /// Growing the threads' stacks can wait just as loading can, so that is done here too.
  static void load_all() {
    std::size_t deepest = 0;
    for (const listed_kernel* each = newest(); each != nullptr; each = each->next_) {
      cudaFuncAttributes attributes{};
      succeeded(cudaFuncGetAttributes(&attributes, each->function_));
      deepest = std::max(deepest, attributes.localSizeBytes);
    }
    std::size_t stack = 0;
    if (succeeded(cudaDeviceGetLimit(&stack, cudaLimitStackSize)) && stack < deepest)
      succeeded(cudaDeviceSetLimit(cudaLimitStackSize, deepest));
  }

 private:
  static std::atomic<const listed_kernel*>& head() {
    static std::atomic<const listed_kernel*> first{};
    return first;
  }

  const void* function_;
  const listed_kernel* next_;
};

/// `Kernel::function()` is a __global__ function.
template <class Kernel>
inline const listed_kernel listing{reinterpret_cast<const void*>(Kernel::function())};

struct launch_shape {
  int blocks;
  int threads;
  cudaStream_t on;
};

template <class Kernel, class... Arguments>
void launch(const launch_shape& shape, const Arguments&... arguments) {
  static_cast<void>(&listing<Kernel>);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.stream = shape.on;
  check(cudaLaunchKernelEx(&config, Kernel::function(), arguments...), "launching a kernel");
}

}  // namespace coll::detail::device
