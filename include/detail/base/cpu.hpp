#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bits.hpp"
#include "simd.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

// Waiting and copying, as each processor does them best.
namespace coll::detail {

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

/// The Skylake family of servers: the only ones with AVX-512 but not VBMI.
inline bool is_skylake() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512f") != 0 && __builtin_cpu_supports("avx512vbmi") == 0;
#else
  return false;
#endif
}

/// Beyond this many bytes the processor's own prefetching does better (measured on Skylake and
/// Zen 3).
inline std::size_t longest_prefetch() { return (is_skylake() ? 2 : 8) * kibibyte; }

/// Fetches a line and its ownership together, which a read and then a write would do in two trips.
inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  // Without -mprfchw the builtin only reads. Processors that lack the instruction ignore it.
  __asm__ __volatile__("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// Returns `value`. Where that is usually `guess`, the processor goes on with the guess while the
/// load of `value` is still waiting for its cache line.
[[gnu::always_inline]] inline std::uint32_t speculate(std::uint32_t value, std::uint32_t guess) {
  // These keep the compiler from using `value` for the guess, and from removing the branch.
  std::uint32_t copy = guess;
  __asm__("" : "+r"(copy));
  if (value != guess) return value;
  __asm__ __volatile__("" : "+r"(copy));
  return copy;
}

/// How far into its page `to` is ahead of `from`. A load waits for a pending store at the same
/// offset in another page, which slows a copy that writes just ahead of where it reads.
inline std::size_t lead_in_page(const std::byte* to, const std::byte* from) {
  return (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
}

/// Whether Linux may copy `body` to a socket at a twentieth of its usual speed, if `header_bytes`
/// go before it. An idle socket's buffer starts a page, and the copy is by `rep movsb`, which on
/// Zen 3 is that slow if the target leads by 1 to 31 bytes. Large buffers often start near a page's
/// start.
inline bool is_slow_for_kernel(std::size_t header_bytes, const std::byte* body) {
  return (header_bytes - 1 - reinterpret_cast<std::uintptr_t>(body)) % 4096 < 31;
}

/// For at least 128 bytes. The stores are aligned, and each round's loads come before them.
[[gnu::noinline]] COLL_DETAIL_AVX2 inline void copy_by_vectors(std::byte* to, const std::byte* from,
                                                               std::size_t bytes) {
  using vector = char __attribute__((vector_size(32)));
  constexpr std::size_t round = 4 * sizeof(vector);
  std::memcpy(to, from, cache_line);
  for (std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % cache_line; at + round <= bytes;
       at += round) {
    vector first, second, third, fourth;
    std::memcpy(&first, from + at, 32);
    std::memcpy(&second, from + at + 32, 32);
    std::memcpy(&third, from + at + 64, 32);
    std::memcpy(&fourth, from + at + 96, 32);
    std::memcpy(to + at, &first, 32);
    std::memcpy(to + at + 32, &second, 32);
    std::memcpy(to + at + 64, &third, 32);
    std::memcpy(to + at + 96, &fourth, 32);
  }
  std::memcpy(to + bytes - round, from + bytes - round, round);
}

/// glibc copies long blocks with `rep movsb`, which is several times slower if the target leads by
/// a few bytes (measured on Zen 3 and Ice Lake). That happens between a large std::vector and
/// a shared-memory queue. Copying backwards instead costs 30% on Skylake.
[[gnu::noinline]] inline void copy_long(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t lead = lead_in_page(to, from);
  if (lead != 0 && lead < cache_line && has_avx2()) return copy_by_vectors(to, from, bytes);
  std::memcpy(to, from, bytes);
}

/// Accepts null pointers with no bytes, and spares the shortest copies a call.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes >= 16 && bytes <= 32) {
    std::memcpy(to, from, 16);
    std::memcpy(to + bytes - 16, from + bytes - 16, 16);
  } else if (bytes >= 2 * kibibyte) {
    copy_long(to, from, bytes);
  } else if (bytes != 0) {
    // If g++ knows the length to be short, it may use `rep movs`, which is slow.
    __asm__("" : "+r"(bytes));
    std::memcpy(to, from, bytes);
  }
}

/// On Skylake one core writes past the cache no faster at 64 MiB, and 20% slower at 4 MiB.
inline bool streaming_pays() {
#if defined(__x86_64__)
  return !is_skylake();
#else
  return false;
#endif
}

/// Whether data may reach another core sooner through memory than from cache to cache. That has
/// been measured only on AMD's processors, whose cores share an L3 cache in small groups.
inline bool streaming_to_peer_pays() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

/// For comparing two ways of copying, given streaming_to_peer_pays().
inline std::uint64_t count_cycles() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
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
  // These stores are pending for long: the wrong way is 30 times slower on Ice Lake.
  const std::size_t lead = lead_in_page(to, from);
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
