#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "bits.hpp"
#include "cpu.hpp"
#include "simd.hpp"

// Copies of bytes, as each processor does them best.
namespace coll::detail {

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

using half_line = long long __attribute__((vector_size(cache_line / 2), may_alias));

/// `to` is aligned.
[[gnu::always_inline]] COLL_DETAIL_AVX2 inline void store_past_cache(std::byte* to,
                                                                     const half_line& value) {
#if defined(__x86_64__) && defined(__clang__) && !defined(__NVCC__)
  __builtin_nontemporal_store(value, reinterpret_cast<half_line*>(to));
#elif defined(__x86_64__)
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*reinterpret_cast<half_line*>(to)) : "x"(value));
#else
  std::memcpy(to, &value, sizeof value);
#endif
}

/// Copies `Streams` stretches of `length` bytes that follow one another, a line of each in turn.
/// The processor prefetches only so far ahead in one stream, so from memory or from a distant cache
/// several are faster: on Zen 3, by 10 to 50%. `to` and `length` are multiples of a line.
template <std::size_t Streams, bool PastCache, bool Prefetches = false>
[[gnu::always_inline]] COLL_DETAIL_AVX2 inline void copy_lines(std::byte* to, const std::byte* from,
                                                               std::size_t length, bool backwards) {
  const std::size_t ahead = prefetch_distance(length);
  for (std::size_t done = 0; done < length; done += cache_line) {
    const std::size_t line = backwards ? length - cache_line - done : done;
    const auto at = [&](std::size_t part) { return part / 2 * length + line + part % 2 * 32; };
    half_line loaded[2 * Streams];
    COLL_DETAIL_HOST_UNROLLED
    for (std::size_t part = 0; part < 2 * Streams; ++part) {
      if (Prefetches && part % 2 == 0) prefetch_ahead(from + at(part), backwards ? -ahead : ahead);
      std::memcpy(&loaded[part], from + at(part), sizeof(half_line));
    }
    COLL_DETAIL_HOST_UNROLLED
    for (std::size_t part = 0; part < 2 * Streams; ++part) {
      if constexpr (PastCache) {
        store_past_cache(to + at(part), loaded[part]);
      } else {
        std::memcpy(to + at(part), &loaded[part], sizeof(half_line));
      }
    }
  }
}

inline std::size_t bytes_to_next_line(const std::byte* address) {
  return -reinterpret_cast<std::uintptr_t>(address) % cache_line;
}

/// For at least three lines.
[[gnu::noinline]] COLL_DETAIL_AVX2 inline void copy_by_vectors(std::byte* to, const std::byte* from,
                                                               std::size_t bytes) {
  constexpr std::size_t round = 2 * cache_line;
  const std::size_t head = bytes_to_next_line(to);
  std::memcpy(to, from, cache_line);
  copy_lines<2, false>(to + head, from + head, (bytes - head) / round * cache_line, false);
  std::memcpy(to + bytes - round, from + bytes - round, round);
}

/// glibc copies long blocks with `rep movsb`. That is several times slower if the target leads by a
/// few bytes (measured on Zen 3 and Ice Lake), as between a large std::vector and a shared-memory
/// queue.
[[gnu::noinline]] inline void copy_long(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t lead = lead_in_page(to, from);
  const bool is_slow = vector_copy_pays() || (lead != 0 && lead < cache_line);
  if (is_slow && has_avx2()) return copy_by_vectors(to, from, bytes);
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

/// `to` and `bytes` are multiples of a line. These stores are pending for long, so a copy that runs
/// into them within a page is 30 times slower on Ice Lake. Hence the streams are whole pages apart,
/// and may run backwards.
[[gnu::noinline]] COLL_DETAIL_AVX2 inline void stream_lines(std::byte* to, const std::byte* from,
                                                            std::size_t bytes) {
  constexpr std::size_t streams = 4;
  const bool backwards = lead_in_page(to, from) < 1024;
  const std::size_t length = bytes / streams / 4096 * 4096;
  const std::size_t done = streams * length;
  if (prefetch_pays()) {
    copy_lines<streams, true, true>(to, from, length, backwards);
  } else {
    copy_lines<streams, true>(to, from, length, backwards);
  }
  copy_lines<1, true>(to + done, from + done, bytes - done, backwards);
}

/// Copies past the cache, which saves reading lines only to overwrite them. Other threads may
/// see the bytes only after finish_streaming().
[[gnu::noinline]] inline void stream_bytes(std::byte* to, const std::byte* from,
                                           std::size_t bytes) {
  const std::size_t head = has_avx2() ? smaller(bytes, bytes_to_next_line(to)) : bytes;
  const std::size_t tail = head + (bytes - head) / cache_line * cache_line;
  copy_bytes(to, from, head);
  copy_bytes(to + tail, from + tail, bytes - tail);
  if (tail != head) stream_lines(to + head, from + head, tail - head);
}

/// Copies `unread` to `to`, and `from` to `refilled`, which is `unread` or at most a line before
/// it. `to` is aligned, and `bytes` is a multiple of two lines. Past the cache there is one stream,
/// since on Zen 3 two can run into their own pending stores, and then take six times as long.
template <bool PastCache>
[[gnu::noinline]] COLL_DETAIL_AVX2 void refill_lines(std::byte* to, const std::byte* unread,
                                                     std::byte* refilled, const std::byte* from,
                                                     std::size_t bytes) {
  constexpr std::size_t streams = PastCache ? 1 : 2;
  for (std::size_t line = 0; line < bytes / streams; line += cache_line) {
    COLL_DETAIL_HOST_UNROLLED
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const std::size_t at = stream * (bytes / streams) + line;
      half_line low, high;
      std::memcpy(&low, from + at, sizeof low);
      std::memcpy(&high, from + at + sizeof low, sizeof high);
      copy_lines<1, PastCache>(to + at, unread + at, cache_line, false);
      std::memcpy(refilled + at, &low, sizeof low);
      std::memcpy(refilled + at + sizeof low, &high, sizeof high);
    }
  }
}

/// Copies from `buffer` to `to`, and then `next` to `buffer`, in one pass. Each line of `buffer` is
/// written while it is still in the L1 cache, and the two sources are fetched at the same time. On
/// Zen 3 that takes 10 to 25% off an exchange. It needs AVX2, and `past_cache` is as in
/// stream_bytes().
inline void copy_and_refill(std::span<std::byte> to, std::byte* buffer,
                            std::span<const std::byte> next, bool past_cache) {
  const std::size_t both = smaller(to.size(), next.size());
  const std::size_t head = smaller(both, bytes_to_next_line(to.data()));
  const std::size_t body = (both - head) / (2 * cache_line) * (2 * cache_line);
  // A single stream can refill behind where it reads, which aligns those stores too.
  const std::size_t first = past_cache ? 0 : head;
  copy_bytes(to.data(), buffer, head);
  copy_bytes(buffer, next.data(), first);
  (past_cache ? refill_lines<true> : refill_lines<false>)(to.data() + head, buffer + head,
                                                          buffer + first, next.data() + first,
                                                          body);
  copy_bytes(to.data() + head + body, buffer + head + body, to.size() - head - body);
  copy_bytes(buffer + first + body, next.data() + first + body, next.size() - first - body);
}

inline void finish_streaming() {
#if defined(__x86_64__)
  __asm__ __volatile__("sfence" : : : "memory");
#endif
}

}  // namespace coll::detail
