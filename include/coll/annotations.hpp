#pragma once

/// @file
/// Macros that let one function run both on the host and in CUDA kernels.

#if __cplusplus <= 201703L
// Unlike #error, a missing file stops the compiler before it prints pages of other errors.
#define COLL_DETAIL_TOO_OLD "coll needs C++20; compile with -std=c++20 or later"
#include COLL_DETAIL_TOO_OLD
#endif

#ifdef __CUDACC__
/// Marks a function, such as an operator's call, that runs on the host and in kernels. It is
/// `__host__ __device__` under a CUDA compiler, and empty otherwise.
#define COLL_HOST_DEVICE __host__ __device__
#else
#define COLL_HOST_DEVICE
#endif

#ifdef __NVCC__
#define COLL_DETAIL_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define COLL_DETAIL_EITHER_SIDE
#endif

// Whether nvcc unrolls the next loop. Unrolling takes registers, but an array can be in registers
// only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define COLL_DETAIL_ROLLED _Pragma("unroll 1")
#define COLL_DETAIL_UNROLLED _Pragma("unroll")
#else
#define COLL_DETAIL_ROLLED
#define COLL_DETAIL_UNROLLED
#endif

/// Goes before a policy's `run`. Like `COLL_HOST_DEVICE`, it lets a CUDA compiler take the
/// function, and it allows the function to call the primitives, which run on the host.
#define COLL_POLICY       \
  COLL_DETAIL_EITHER_SIDE \
  COLL_HOST_DEVICE
