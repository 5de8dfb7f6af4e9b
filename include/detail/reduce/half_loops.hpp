#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "../../coll/float16.hpp"
#include "../base/bits.hpp"
#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../base/simd.hpp"
#include "half_loops_avx512.hpp"
#include "operator_traits.hpp"
#include "two_streams.hpp"

// The vector loops for float16 and bfloat16, which compilers do not find by themselves. Each may
// leave the last few elements, and returns how many it has done. They are written with
// assembly because <immintrin.h> would add half a second to every file that includes coll.
namespace coll::detail {

#if defined(__x86_64__) || defined(__aarch64__)

using float_vector [[gnu::vector_size(vector_bytes)]] = float;
using word_vector [[gnu::vector_size(vector_bytes)]] = std::uint32_t;
using short_vector [[gnu::vector_size(vector_bytes)]] = std::int16_t;
/// As many float16 as a `float_vector` has floats.
using half_vector [[gnu::vector_size(vector_bytes / 2)]] = std::int16_t;
inline constexpr std::size_t float_lanes = vector_bytes / sizeof(float);

#if defined(__x86_64__)
inline bool can_convert_halves() { return has_avx2(); }

COLL_DETAIL_AVX2 inline float_vector widen(half_vector narrow) {
  float_vector wide;
  __asm__("vcvtph2ps {%1, %0|%0, %1}" : "=x"(wide) : "x"(narrow));
  return wide;
}

/// On Zen 3 a loop is a third faster if the conversion does the load.
COLL_DETAIL_AVX2 inline float_vector load_widened(const float16* narrow) {
  using loaded = float16[float_lanes];
  float_vector wide;
  __asm__("vcvtph2ps {%1, %0|%0, %1}" : "=x"(wide) : "m"(*reinterpret_cast<const loaded*>(narrow)));
  return wide;
}

COLL_DETAIL_AVX2 inline half_vector round_to_halves(float_vector wide) {
  half_vector narrow;
  __asm__("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(narrow) : "x"(wide));
  return narrow;
}

/// Of two NaNs it keeps `a`'s, as add() and multiply() do, since no compiler can swap the operands.
template <one_of<sum, prod> Op>
COLL_DETAIL_AVX2 inline float_vector in_order(float_vector a, float_vector b) {
  float_vector result;
  if constexpr (std::same_as<Op, sum>) {
    __asm__("vaddps {%2, %1, %0|%0, %1, %2}" : "=x"(result) : "x"(a), "x"(b));
  } else {
    __asm__("vmulps {%2, %1, %0|%0, %1, %2}" : "=x"(result) : "x"(a), "x"(b));
  }
  return result;
}

/// The lower half of each word of `lower`, and the upper half of each of `upper`.
COLL_DETAIL_AVX2 inline short_vector join_halves(word_vector lower, word_vector upper) {
  short_vector joined;
  __asm__("vpblendw {$0xAA, %2, %1, %0|%0, %1, %2, 0xAA}" : "=x"(joined) : "x"(lower), "x"(upper));
  return joined;
}

/// They are taken as unsigned, and the result stops at zero.
COLL_DETAIL_AVX2 inline short_vector subtract_saturating(short_vector a, short_vector b) {
  short_vector result;
  __asm__("vpsubusw {%2, %1, %0|%0, %1, %2}" : "=x"(result) : "x"(a), "x"(b));
  return result;
}
#else
/// The conversions obey the thread's rounding mode and its other settings, as float16's must not.
inline bool can_convert_halves() {
  std::uint64_t control = 0;
  __asm__ __volatile__("mrs %0, fpcr" : "=r"(control));
  return (control & ~(std::uint64_t{1} << 24)) == 0;  // Flushing subnormals changes nothing here.
}

inline float_vector widen(half_vector narrow) {
  float_vector wide;
  __asm__("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(narrow));
  return wide;
}

inline float_vector load_widened(const float16* narrow) {
  half_vector loaded;
  std::memcpy(&loaded, narrow, sizeof loaded);
  return widen(loaded);
}

inline half_vector round_to_halves(float_vector wide) {
  half_vector narrow;
  __asm__("fcvtn %0.4h, %1.4s" : "=w"(narrow) : "w"(wide));
  return narrow;
}

/// As yield_to_nan(): this processor would let a signalling NaN in `b` win over a quiet one in `a`.
template <one_of<sum, prod> Op>
float_vector in_order(float_vector a, float_vector b) {
  word_vector is_number;
  __asm__("fcmeq %0.4s, %1.4s, %1.4s" : "=w"(is_number) : "w"(a));
  b = reinterpret_cast<float_vector>(reinterpret_cast<word_vector>(b) & is_number);
  return std::same_as<Op, sum> ? a + b : a * b;
}

inline short_vector join_halves(word_vector lower, word_vector upper) {
  return reinterpret_cast<short_vector>((lower & 0xFFFFU) | (upper & 0xFFFF0000U));
}

inline short_vector subtract_saturating(short_vector a, short_vector b) {
  __asm__("uqsub %0.8h, %0.8h, %1.8h" : "+w"(a) : "w"(b));
  return a;
}
#endif

/// Between float16 and float, in either direction.
template <class From, class To>
COLL_DETAIL_AVX2 std::size_t convert_vectors(const From* from, To* to, std::size_t count) {
  std::size_t i = 0;
  for (; i + float_lanes <= count; i += float_lanes) {
    if constexpr (std::same_as<To, float>) {
      const float_vector wide = load_widened(from + i);
      std::memcpy(to + i, &wide, sizeof wide);
    } else {
      float_vector wide;
      std::memcpy(&wide, from + i, sizeof wide);
      const half_vector narrow = round_to_halves(wide);
      std::memcpy(static_cast<void*>(to + i), &narrow, sizeof narrow);
    }
  }
  return i;
}

/// Of float16 that have been widened.
template <class Op>
COLL_DETAIL_AVX2 inline half_vector combine_vector(float_vector left, float_vector right, Op& op) {
  if constexpr (one_of<Op, sum, prod>) {
    return round_to_halves(in_order<Op>(left, right));
  } else {
    float_vector wide[] = {left, right};
    alignas(vector_bytes) float lanes[2][float_lanes];
    std::memcpy(lanes, wide, sizeof lanes);
    for (std::size_t i = 0; i < float_lanes; ++i) lanes[0][i] = op(lanes[0][i], lanes[1][i]);
    std::memcpy(wide, lanes, sizeof wide[0]);
    return round_to_halves(wide[0]);
  }
}

template <class Op>
COLL_DETAIL_AVX2 inline half_vector combine_vector(half_vector left, half_vector right, Op& op) {
  return detail::combine_vector(widen(left), widen(right), op);
}

/// Of bfloat16. Taking each word as two halves moves nothing between lanes. A NaN survives the
/// rounding, since its lower half is zero.
template <one_of<sum, prod> Op>
COLL_DETAIL_AVX2 inline short_vector combine_vector(short_vector left, short_vector right, Op&) {
  const auto a = reinterpret_cast<word_vector>(left);
  const auto b = reinterpret_cast<word_vector>(right);
  const float_vector of_even = in_order<Op>(reinterpret_cast<float_vector>(a << 16),
                                            reinterpret_cast<float_vector>(b << 16));
  const float_vector of_odd = in_order<Op>(reinterpret_cast<float_vector>(a & 0xFFFF0000U),
                                           reinterpret_cast<float_vector>(b & 0xFFFF0000U));
  const auto even = reinterpret_cast<word_vector>(of_even);
  const auto odd = reinterpret_cast<word_vector>(of_odd);
  const short_vector kept = join_halves(even >> 16, odd);
  const short_vector dropped = join_halves(even, odd << 16);
  // It rounds up if more than half is dropped, or just half from an odd number.
  return kept - (subtract_saturating(dropped, ~kept & 1) < 0);
}

/// As extreme(), and a NaN is made quiet as the rounding from float32 would.
template <one_of<min, max> Op>
COLL_DETAIL_AVX2 inline short_vector combine_vector(short_vector a, short_vector b, Op&) {
  const short_vector a_nan = (a & 0x7FFF) > 0x7F80;
  const short_vector b_nan = (b & 0x7FFF) > 0x7F80;
  const short_vector is_ahead = (std::same_as<Op, max> ? b < a : a < b) ^ (a & b) >> 15;
  const short_vector wins = a_nan | (~b_nan & is_ahead);
  return (a & wins) | (b & ~wins) | ((a_nan | b_nan) & 0x40);
}

template <class T>
using vector_of = std::conditional_t<std::same_as<T, float16>, half_vector, short_vector>;

/// At most four elements. They reach their vector through registers, since a load that spans
/// several recent stores stalls.
template <class T, class Op>
[[gnu::flatten]] COLL_DETAIL_AVX2 std::size_t combine_few(const T* left, const T* right, T* out,
                                                          T* copy, std::size_t count, Op& op) {
  const auto at = [count](const T* from, std::size_t i) {
    return i < count ? bit_cast<std::int16_t>(from[i]) : std::int16_t{};
  };
  const vector_of<T> a{at(left, 0), at(left, 1), at(left, 2), at(left, 3)};
  const vector_of<T> b{at(right, 0), at(right, 1), at(right, 2), at(right, 3)};
  const vector_of<T> results = detail::combine_vector(a, b, op);
  for (std::size_t i = 0; i < count; ++i) out[i] = copy[i] = bit_cast<T>(std::int16_t{results[i]});
  return count;
}

/// Each reads an operand for combine_vector().
COLL_DETAIL_AVX2 inline float_vector load_operand(const float16* from) {
  return load_widened(from);
}

COLL_DETAIL_AVX2 inline short_vector load_operand(const bfloat16* from) {
  short_vector loaded;
  std::memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

template <class T, class Op>
COLL_DETAIL_AVX2 void combine_line(const T* left, const T* right, T* out, T* copy, Op& op) {
  using vector = vector_of<T>;
  COLL_DETAIL_HOST_UNROLLED
  for (std::size_t i = 0; i < cache_line / sizeof(T); i += sizeof(vector) / sizeof(T)) {
    const vector results =
        detail::combine_vector(load_operand(left + i), load_operand(right + i), op);
    std::memcpy(static_cast<void*>(out + i), &results, sizeof results);
    if (copy != out) std::memcpy(static_cast<void*>(copy + i), &results, sizeof results);
  }
}

template <class T, class Op, void (&CombineLine)(const T*, const T*, T*, T*, Op&)>
[[gnu::always_inline]] inline std::size_t combine_each_line(const T* left, const T* right, T* out,
                                                            T* copy, std::size_t count, Op& op) {
  constexpr std::size_t in_line = cache_line / sizeof(T);
  const std::size_t whole = count / in_line * in_line;
  const std::size_t ahead = prefetch_distance(count * sizeof(T));
  for (two_streams<T> each(whole); !each.is_done(); each.advance()) {
    for (std::size_t at = each.first(); at < each.first() + each.length(); at += in_line) {
      prefetch_ahead(left + at, ahead);
      prefetch_ahead(right + at, ahead);
      CombineLine(left + at, right + at, out + at, copy + at, op);
    }
  }
  // The rest are padded to a line, unless they are so few that one by one is quicker.
  if (count - whole <= 4) return whole;
  const std::size_t rest = (count - whole) * sizeof(T);
  T padded[2][in_line]{};
  const auto copy_rest = [rest](T* to, const T* from) {
    copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from), rest);
  };
  copy_rest(padded[0], left + whole);
  copy_rest(padded[1], right + whole);
  CombineLine(padded[0], padded[1], padded[0], padded[0], op);
  copy_rest(out + whole, padded[0]);
  if (copy != out) copy_rest(copy + whole, padded[0]);
  return count;
}

template <class T, class Op>
[[gnu::flatten]] COLL_DETAIL_AVX2 std::size_t combine_lines(const T* left, const T* right, T* out,
                                                            T* copy, std::size_t count, Op& op) {
  return detail::combine_each_line<T, Op, combine_line<T, Op>>(left, right, out, copy, count, op);
}

#if defined(__x86_64__)
template <class T, class Op>
[[gnu::flatten]] COLL_DETAIL_AVX512 std::size_t combine_lines_avx512(const T* left, const T* right,
                                                                     T* out, T* copy,
                                                                     std::size_t count, Op& op) {
  return detail::combine_each_line<T, Op, avx512::combine_line<Op>>(left, right, out, copy, count,
                                                                    op);
}
#endif

template <class From, class To>
std::size_t convert_halves(const From* from, To* to, std::size_t count) {
  if constexpr (std::same_as<From, float16> || std::same_as<To, float16>) {
    if (can_convert_halves()) return detail::convert_vectors(from, to, count);
  }
  return 0;
}

template <class T, class Op>
std::size_t combine_halves([[maybe_unused]] const T* left, [[maybe_unused]] const T* right,
                           [[maybe_unused]] T* out, [[maybe_unused]] T* copy,
                           [[maybe_unused]] std::size_t count, [[maybe_unused]] Op& op) {
  if constexpr (one_of<T, float16, bfloat16> && one_of<Op, sum, prod>) {
    if (count <= 4 && can_convert_halves())
      return detail::combine_few(left, right, out, copy, count, op);
#if defined(__x86_64__)
    if (avx512_pays()) return detail::combine_lines_avx512(left, right, out, copy, count, op);
#endif
  }
  if constexpr (std::same_as<T, float16> && widens<T, Op>) {
    if (can_convert_halves()) return detail::combine_lines(left, right, out, copy, count, op);
  } else if constexpr (std::same_as<T, bfloat16> && one_of<Op, sum, prod, min, max>) {
    if (has_vectors()) return detail::combine_lines(left, right, out, copy, count, op);
  }
  return 0;
}

#else

std::size_t convert_halves(const auto&...) { return 0; }
std::size_t combine_halves(const auto&...) { return 0; }

#endif

}  // namespace coll::detail
