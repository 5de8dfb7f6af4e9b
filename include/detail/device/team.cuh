#pragma once

#include <cuda_runtime.h>

#include "../base/bits.hpp"

namespace coll::detail::device {

/// Whole warps of a thread block that carry out one transfer, and have a barrier of their own.
class team {
 public:
  /// A block has 16 barriers, and the first is that of __syncthreads.
  static constexpr unsigned most = 15;

  /// Deals the block's warps out among some jobs. Those that are left over are idle.
  __device__ static team for_jobs(unsigned jobs) {
#ifdef __CUDA_ARCH__
    constexpr unsigned width = 32;  // warpSize is no constant to the compiler.
#else
    const auto width = static_cast<unsigned>(warpSize);
#endif
    if (jobs == 1) return team(threadIdx.x | blockDim.x << 10 | 1U << 20);
    const unsigned warps = blockDim.x / width;
    const unsigned count = smaller(smaller(jobs, warps), unsigned{most});
    const unsigned size = warps / count * width;
    return team(threadIdx.x % size | size << 10 | count << 20 | threadIdx.x / size << 24);
  }

  [[nodiscard]] __device__ unsigned thread() const { return fields_ & 0x3FFU; }
  [[nodiscard]] __device__ unsigned size() const { return fields_ >> 10 & 0x3FFU; }
  /// How many teams the block has, and which of them this is.
  [[nodiscard]] __device__ unsigned count() const { return fields_ >> 20 & 0xFU; }
  [[nodiscard]] __device__ unsigned index() const { return fields_ >> 24; }
  [[nodiscard]] __device__ bool is_idle() const { return index() >= count(); }

  __device__ void sync() const { __barrier_sync_count(index() + 1, size()); }

 private:
  __device__ explicit team(unsigned fields) : fields_(fields) {}

  unsigned fields_;  ///< In one register, since it is live throughout a kernel.
};

}  // namespace coll::detail::device
