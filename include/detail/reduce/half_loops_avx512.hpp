#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../coll/float16.hpp"
#include "../../coll/operators.hpp"
#include "../base/bits.hpp"
#include "../base/simd.hpp"
#include "element_types.hpp"

// Sums and products of a cache line of float16 or bfloat16, with the same results as half_loops.hpp
// gives. Only these loops are limited by arithmetic: on Zen 5 AVX-512 makes their all-reduce up to
// 40% faster, and that of floats no faster.
namespace coll::detail::avx512 {

#if defined(__x86_64__)

using floats [[gnu::vector_size(cache_line)]] = float;
using words [[gnu::vector_size(cache_line)]] = std::uint32_t;
using halves [[gnu::vector_size(cache_line / 2)]] = std::int16_t;

/// Of two NaNs it keeps `a`'s.
template <one_of<sum, prod> Op>
COLL_DETAIL_AVX512 inline floats in_order(floats a, floats b) {
  if constexpr (std::same_as<Op, sum>) {
    __asm__("vaddps {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
  } else {
    __asm__("vmulps {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
  }
  return a;
}

COLL_DETAIL_AVX512 inline floats widen(const float16* from) {
  halves narrow;
  std::memcpy(&narrow, from, sizeof narrow);
  floats wide;
  __asm__("vcvtph2ps {%1, %0|%0, %1}" : "=v"(wide) : "x"(narrow));
  return wide;
}

template <class Op>
COLL_DETAIL_AVX512 void combine_line(const float16* left, const float16* right, float16* out,
                                     float16* copy, Op&) {
  COLL_DETAIL_HOST_UNROLLED
  for (std::size_t i = 0; i < cache_line / sizeof(float16); i += sizeof(halves) / sizeof(float16)) {
    const floats wide = in_order<Op>(widen(left + i), widen(right + i));
    halves results;
    __asm__("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(results) : "v"(wide));
    std::memcpy(static_cast<void*>(out + i), &results, sizeof results);
    if (copy != out) std::memcpy(static_cast<void*>(copy + i), &results, sizeof results);
  }
}

/// For operands whose lower halves are zero. The rounded result is in each word's upper half.
template <class Op>
COLL_DETAIL_AVX512 inline words combine_upper_halves(words a, words b) {
  // nvcc cannot cast the call's result until it has a named type.
  const floats wide = in_order<Op>(reinterpret_cast<floats>(a), reinterpret_cast<floats>(b));
  const auto exact = reinterpret_cast<words>(wide);
  return exact + 0x7FFFU + (exact >> 16 & 1U);
}

template <class Op>
COLL_DETAIL_AVX512 void combine_line(const bfloat16* left, const bfloat16* right, bfloat16* out,
                                     bfloat16* copy, Op&) {
  constexpr std::uint32_t upper = 0xFFFF0000U;
  words a, b;
  std::memcpy(&a, left, sizeof a);
  std::memcpy(&b, right, sizeof b);
  const words results = combine_upper_halves<Op>(a << 16, b << 16) >> 16 |
                        (combine_upper_halves<Op>(a & upper, b & upper) & upper);
  std::memcpy(static_cast<void*>(out), &results, sizeof results);
  if (copy != out) std::memcpy(static_cast<void*>(copy), &results, sizeof results);
}

#endif

}  // namespace coll::detail::avx512
