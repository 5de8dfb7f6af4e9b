#pragma once

#include <cstddef>

#if defined(__x86_64__)
// No fma: processors with and without it must round alike.
#define COLL_DETAIL_AVX2 __attribute__((target("avx2,f16c")))
// This one brings fma, so it is only for arithmetic that is written in assembly.
#define COLL_DETAIL_AVX512 __attribute__((target("avx2,f16c,avx512f")))
#else
#define COLL_DETAIL_AVX2
#endif

#if defined(__aarch64__) && !defined(__clang__) && !defined(__NVCC__)
// By its own estimate, g++ would leave loops over 8-byte elements scalar.
#define COLL_DETAIL_BASELINE __attribute__((flatten, optimize("vect-cost-model=unlimited")))
#else
#define COLL_DETAIL_BASELINE
#endif

#ifdef __NVCC__  // It does not know this pragma, which only affects speed.
#define COLL_DETAIL_HOST_UNROLLED
#else
#define COLL_DETAIL_HOST_UNROLLED _Pragma("GCC unroll 8")
#endif

namespace coll::detail {

/// Whether functions marked COLL_DETAIL_AVX2 may run. Every processor with AVX2 has F16C.
inline bool has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") != 0;
#else
  return false;
#endif
}

inline bool has_avx512() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512f") != 0;
#else
  return false;
#endif
}

/// How wide a vector is in a function marked COLL_DETAIL_AVX2, which elsewhere than on x86 is any.
#if defined(__x86_64__)
inline constexpr std::size_t vector_bytes = 32;
#else
inline constexpr std::size_t vector_bytes = 16;
#endif

inline bool has_vectors() { return vector_bytes == 16 || has_avx2(); }

}  // namespace coll::detail
