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
[[gnu::noinline]] inline void stream_bytes(std::byte* to, const std::byte* from,
                                           std::size_t bytes) {
#if defined(__x86_64__)
  const std::size_t head = smaller(bytes, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  const std::size_t lines = (bytes - head) / cache_line;
  const std::size_t tail = head + lines * cache_line;
  copy_bytes(to, from, head);
  copy_bytes(to + tail, from + tail, bytes - tail);
  // A load waits for a pending store at the same offset in another page, and these stores are
  // pending for long: 30 times slower on Ice Lake. So go the way that reads ahead of the stores.
  const std::size_t lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
  for (std::size_t line = 0; line < lines; ++line) {
    const std::size_t at = head + (lead < 1024 ? lines - 1 - line : line) * cache_line;
    const auto* source = reinterpret_cast<const __m128i*>(from + at);
    auto* target = reinterpret_cast<__m128i*>(to + at);
    const __m128i first = _mm_loadu_si128(source);
    const __m128i second = _mm_loadu_si128(source + 1);
    const __m128i third = _mm_loadu_si128(source + 2);
    const __m128i fourth = _mm_loadu_si128(source + 3);
    _mm_stream_si128(target, first);
    _mm_stream_si128(target + 1, second);
    _mm_stream_si128(target + 2, third);
    _mm_stream_si128(target + 3, fourth);
  }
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
