#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bits.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
// No fma: processors with and without it must round alike.
#define COLL_DETAIL_AVX2 __attribute__((target("avx2,f16c")))
#else
#define COLL_DETAIL_AVX2
#endif

// All that is specific to a processor.
namespace coll::detail {

/// Whether functions marked COLL_DETAIL_AVX2 may run. Every processor with AVX2 has F16C.
inline bool has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") != 0;
#else
  return false;
#endif
}

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

/// Accepts null pointers with no bytes, and spares the shortest copies a call.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes != 0) {
    std::memcpy(to, from, bytes);
  }
}

/// Copies past the cache, which saves reading lines only to overwrite them. Other threads may
/// see the bytes only after finish_streaming().
inline void stream_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
#if defined(__x86_64__)
  const std::size_t head = smaller(bytes, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  copy_bytes(to, from, head);
  std::size_t done = head;
  for (; done + cache_line <= bytes; done += cache_line) {
    const auto* source = reinterpret_cast<const __m128i*>(from + done);
    auto* target = reinterpret_cast<__m128i*>(to + done);
    _mm_stream_si128(target, _mm_loadu_si128(source));
    _mm_stream_si128(target + 1, _mm_loadu_si128(source + 1));
    _mm_stream_si128(target + 2, _mm_loadu_si128(source + 2));
    _mm_stream_si128(target + 3, _mm_loadu_si128(source + 3));
  }
  copy_bytes(to + done, from + done, bytes - done);
#else
  copy_bytes(to, from, bytes);
#endif
}

inline void finish_streaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

}  // namespace coll::detail
