#pragma once

// A CPU stand-in for the CUDA runtime. Force-include this, compile .cu files as C++, and link the
// stand-in in place of libcudart. NVIDIA's own headers are used, except for CUB's BlockReduce and
// libcu++'s atomics.
//
// A block is a thread, a CUDA thread a fiber, a stream a worker, and device memory a poisoned memfd
// that the host cannot touch while the device is idle. It cannot show a wrong atomic scope, a
// kernel reading pageable memory, the driver's own rules, or speed.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __shared__ static thread_local
#include <cuda_runtime.h>
#undef __shared__
#define __shared__ static thread_local
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__

#include <functional>
#include <tuple>
#include <type_traits>

extern thread_local constinit uint3 threadIdx;
extern thread_local constinit uint3 blockIdx;
extern thread_local constinit dim3 blockDim;
extern thread_local constinit dim3 gridDim;
inline constexpr int warpSize = 2;

void __barrier_sync_count(unsigned id, unsigned threads);
[[noreturn]] void __trap();
void __syncthreads();
int __syncthreads_or(int predicate);
void __nanosleep(unsigned nanoseconds);
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }

#define COLL_STAND_IN
#define cudaLaunchKernelEx ::stand_in::launch
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace stand_in {

/// The machine that is pretended. Change it only while no other thread uses the runtime.
struct machine {
  bool has_driver = true;
  int devices = 2;
  /// Each holds two blocks of any size. Further blocks wait until those end.
  int processors = 8;
  int threads_per_processor = 16;
  bool allows_ipc = true;
  bool allows_peer_access = true;
  /// Kernels may be given any host memory, which is how PyTorch's CPU tensors pose as CUDA's.
  bool reaches_pageable = false;
  /// An IPC handle opens, but on other memory: access is advertised and broken.
  bool ipc_loses_writes = false;
  /// A kernel's fault is not reported to later calls.
  bool forgets_faults = false;
  /// A copy to the host has one bit wrong.
  bool corrupts_copies = false;
  /// No kernel ever starts.
  bool hangs = false;
  /// As with CUDA_LAUNCH_BLOCKING=1.
  bool launches_block = false;
};

/// The faults can also be named in the variable STAND_IN_FAULT, for programs that know nothing of
/// the stand-in. STAND_IN_PAGEABLE sets `reaches_pageable`.
machine& pretended();

/// How many kernels have started in this process.
long launches();
/// How many fences at system scope they have made.
long fences();
void count_fence();
/// Whether this CUDA thread has just made a fence at block scope. Returns the value before.
bool set_fenced(bool fenced);
/// How many calls of the runtime this thread has made.
long runtime_calls();

cudaError_t enqueue(const cudaLaunchConfig_t& config, const void* kernel,
                    std::function<void()> body);

template <class... Parameters, class... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                   const Arguments&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert(sizeof(std::tuple<Parameters...>) <= 4096);
  return enqueue(*config, reinterpret_cast<const void*>(kernel),
                 [kernel, arguments...] { kernel(arguments...); });
}

}  // namespace stand_in
