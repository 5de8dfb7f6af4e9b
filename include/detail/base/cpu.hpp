#pragma once

#include <cstddef>
#include <cstdint>

#include "bits.hpp"
#include "simd.hpp"

// What differs between processors, in waiting, prefetching and the choice of a copy.
namespace coll::detail {

inline void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("yield");
#endif
}

/// A shorter pause: on Zen 3, a few nanoseconds and not 20.
inline void pause_briefly() {
#if defined(__x86_64__)
  __asm__ __volatile__("lfence");
#else
  pause_processor();
#endif
}

/// The Skylake family of servers: the only ones with AVX-512 but not VBMI.
inline bool is_skylake() {
#if defined(__x86_64__)
  return has_avx512() && __builtin_cpu_supports("avx512vbmi") == 0;
#else
  return false;
#endif
}

inline bool is_amd() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

/// Zen 4 was AMD's first processor with AVX-512. What depends on this was measured on Zen 5.
inline bool is_zen4_or_later() { return is_amd() && has_avx512(); }

/// Holds later loads back until the earlier instructions have finished. Zen 5 seems to start them
/// even past a locked one: with this, a short all-reduce or exchange is up to 15% faster.
inline void hold_loads() {
  if (is_zen4_or_later()) pause_briefly();
}

/// Holds later loads back until the earlier stores have reached the cache. It is only for speed.
inline void await_stores() {
#if defined(__x86_64__)
  [[maybe_unused]] int unused;  // Not initialised, since one more store would take time.
  __asm__ __volatile__("lock or {%1, %0|%0, %1}" : "=m"(unused) : "r"(0) : "memory", "cc");
  hold_loads();
#endif
}

/// Whether to call await_stores() between sending a buffer and polling for the peer's. On Zen 5
/// that makes an all-reduce of 128 bytes to 4 KiB 5 to 10% faster.
inline bool awaiting_buffer_pays() { return is_zen4_or_later(); }

/// Skylake lowers its clock for a while after any AVX-512 arithmetic.
inline bool avx512_pays() { return has_avx512() && !is_skylake(); }

/// Whether a loop of vectors copies between cores faster than `rep movsb` does. On Zen 3 it is 10
/// to 20% faster, and on Zen 5 up to 40% slower.
inline bool vector_copy_pays() { return is_amd() && !is_zen4_or_later(); }

/// Whether to use copy_and_refill(), which is such a loop.
inline bool refilling_pays() { return vector_copy_pays() && has_avx2(); }

/// Whether two ranks do best with the longest messages, however short their call. On Zen 5 that
/// takes 5 to 15% off an exchange of 192 KiB to 3 MiB. Zen 3 has half its level-2 cache.
inline bool long_messages_pay() { return is_amd() && has_avx512(); }

/// Beyond this many bytes the processor's own prefetching does better (measured on Skylake and
/// Zen 3). The limit is lower while data goes both ways at once: between far cores of Zen 3, an
/// exchange of 8 KiB takes a quarter longer if it is prefetched.
inline std::size_t longest_prefetch(bool is_exchange) {
  return (is_skylake() ? 2 : is_exchange ? 5 : 8) * kibibyte;
}

/// Fetches a line and its ownership together, which a read and then a write would do in two trips.
inline void prefetch_to_write(const void* line) {
#if defined(__x86_64__)
  // Without -mprfchw the builtin only reads. Processors that lack the instruction ignore it.
  __asm__ __volatile__("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// Whether a loop with little arithmetic should prefetch. On Zen 5 that makes an all-reduce 10 to
/// 20% faster between cores that share no cache, and on Zen 3 up to 15% slower. On Zen 5 it also
/// takes 10 to 20% off a long copy from memory that is made in pieces.
inline bool prefetch_pays() { return is_zen4_or_later(); }

/// How far ahead to prefetch in a loop over so many bytes. A short one would be slower for it.
inline std::size_t prefetch_distance(std::size_t bytes) {
  return bytes < 4 * kibibyte ? 0 : 2 * kibibyte;
}

/// Unless this is inlined early, g++ finds that it has no effect, and drops it.
[[gnu::always_inline]] inline void prefetch_ahead(const void* from, std::size_t distance) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of the array.
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(from) + distance));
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

/// On Skylake one core writes past the cache no faster at 64 MiB, and 20% slower at 4 MiB.
inline bool streaming_pays() { return has_avx2() && !is_skylake(); }

/// Whether data may reach another core sooner through memory than from cache to cache. That has
/// been measured only on AMD's processors, whose cores share an L3 cache in small groups.
inline bool streaming_to_peer_pays() { return is_amd(); }

/// For comparing two ways of copying, given streaming_to_peer_pays().
inline std::uint64_t count_cycles() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

}  // namespace coll::detail
