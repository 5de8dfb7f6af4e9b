#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>

#include "../../coll/float16.hpp"
#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "../base/simd.hpp"
#include "divide.hpp"
#include "half_loops.hpp"
#include "operator_traits.hpp"
#include "padding.hpp"
#include "two_streams.hpp"

// The host's arithmetic on arrays. It is compiled with the user's flags, so each loop is written
// to vectorise at a plain -O2, and has an AVX2 copy that is chosen at run time.
namespace coll::detail {

/// T need not be assignable, or trivially copyable.
template <class T>
void store_twice(T* out, T* copy, const T& value) {
  const void* const bytes = std::addressof(value);
  std::memcpy(static_cast<void*>(out), bytes, sizeof(T));
  std::memcpy(static_cast<void*>(copy), bytes, sizeof(T));
  padding<T>::clear(reinterpret_cast<std::byte*>(out));
  padding<T>::clear(reinterpret_cast<std::byte*>(copy));
}

/// So many elements fill whole vectors.
template <class T>
inline constexpr std::size_t lanes_of = sizeof(T) == 1 ? 32 : 16;

/// By whole vectors, so that `results` can stay in registers.
template <class T, std::size_t Lanes>
[[gnu::always_inline]] inline void store_lanes(T* to, const std::array<T, Lanes>& results) {
  constexpr std::size_t width = sizeof results % vector_bytes == 0 ? vector_bytes : 16;
  using vector [[gnu::vector_size(width)]] = long long;
  COLL_DETAIL_HOST_UNROLLED
  for (std::size_t at = 0; at < sizeof results; at += width) {
    vector part;
    std::memcpy(&part, reinterpret_cast<const std::byte*>(&results) + at, width);
    std::memcpy(reinterpret_cast<std::byte*>(to) + at, &part, width);
  }
}

/// As generate_loop(), for the lanes from `first`. At -O2 g++ vectorises only loops that need no
/// remainder and no check for overlap, so the results are gathered first.
template <std::size_t Lanes, class T, class Element>
[[gnu::always_inline]] inline void generate_lanes(T* out, T* copy, std::size_t first,
                                                  Element& element) {
  std::array<T, Lanes> results;
#if !defined(__NVCC__) && !defined(__clang__)  // It only affects speed.
#pragma GCC unroll 4
#endif
  for (std::size_t lane = 0; lane < Lanes; ++lane) {
    if constexpr (std::same_as<T, bfloat16>) {  // g++ 12 does not vectorise copying a struct.
      const auto bits = bit_cast<std::uint16_t>(element(first + lane));
      std::memcpy(static_cast<void*>(&results[lane]), &bits, sizeof bits);
    } else {
      results[lane] = element(first + lane);
    }
  }
  detail::store_lanes(out + first, results);
  if (copy != out) detail::store_lanes(copy + first, results);
}

/// out[i] = copy[i] = element(i), in no set order. Each may be exactly the other, or one of the
/// `sources`, which are the arrays that `element` reads.
template <class T, class Element, class... Source>
[[gnu::always_inline]] inline void generate_loop(T* out, T* copy, std::size_t count,
                                                 Element element, const Source*... sources) {
  std::size_t done = 0;
  if constexpr (sizeof(T) <= 16 && std::is_default_constructible_v<T> &&
                std::is_copy_assignable_v<T> && !padding<T>::exists) {
    done = count & ~(lanes_of<T> - 1);
    const std::size_t ahead = prefetch_pays() ? prefetch_distance(count * sizeof(T)) : 0;
    for (two_streams<T> each(done); !each.is_done(); each.advance()) {
      const std::size_t end = each.first() + each.length();
      for (std::size_t i = each.first(); i < end; i += lanes_of<T>) {
        COLL_DETAIL_HOST_UNROLLED
        for (std::size_t at = 0; at < lanes_of<T> * sizeof(T); at += cache_line)
          (prefetch_ahead(sources + i, ahead + at), ...);
        detail::generate_lanes<lanes_of<T>>(out, copy, i, element);
      }
    }
  }
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) <= 4) {
    // Short vectors take 5 to 10% off an all-reduce of a few dozen floats.
    for (constexpr std::size_t few = 16 / sizeof(T); count - done >= few; done += few)
      detail::generate_lanes<few>(out, copy, done, element);
  }
  for (std::size_t left = count - done; left > 0; --left)
    detail::store_twice(out + (count - left), copy + (count - left), element(count - left));
}

template <class T, class Element, class... Source>
[[gnu::noinline, gnu::flatten]] COLL_DETAIL_AVX2 void generate_avx2(T* out, T* copy,
                                                                    std::size_t count,
                                                                    Element element,
                                                                    const Source*... sources) {
  detail::generate_loop(out, copy, count, element, sources...);
}

template <class T, class Element, class... Source>
[[gnu::noinline]] COLL_DETAIL_BASELINE void generate_baseline(T* out, T* copy, std::size_t count,
                                                              Element element,
                                                              const Source*... sources) {
  detail::generate_loop(out, copy, count, element, sources...);
}

template <class T, class Element, class... Source>
void generate(T* out, T* copy, std::size_t count, Element element, const Source*... sources) {
  if (has_avx2()) {
    detail::generate_avx2(out, copy, count, element, sources...);
  } else {
    detail::generate_baseline(out, copy, count, element, sources...);
  }
}

/// Between a narrow float and float32, in either direction.
template <class From, class To>
void convert(const From* from, To* to, std::size_t count) {
  const std::size_t done = detail::convert_halves(from, to, count);
  if (done == count) return;
  detail::generate(
      to + done, to + done, count - done,
      [rest = from + done](std::size_t i) { return static_cast<To>(rest[i]); }, from + done);
}

/// out[i] = copy[i] = op(left[i], right[i]), rounded once.
template <class T, class Op>
void combine(const T* left, const T* right, T* out, T* copy, std::size_t count, Op& op) {
  const std::size_t done = detail::combine_halves(left, right, out, copy, count, op);
  left += done, right += done, out += done, copy += done, count -= done;
  const auto element = [left, right, &op](std::size_t i) {
    if constexpr (widens<T, Op>) {
      return static_cast<T>(
          static_cast<float>(op(static_cast<float>(left[i]), static_cast<float>(right[i]))));
    } else {
      return static_cast<T>(op(left[i], right[i]));
    }
  };
  // A dispatched loop cannot be inlined.
  if (count > 4) return detail::generate(out, copy, count, element, left, right);
  for (std::size_t i = 0; i < count; ++i) detail::store_twice(out + i, copy + i, element(i));
}

/// A fold works through its sources in blocks of this many bytes, which stay in the L1 cache.
template <class T>
inline constexpr std::size_t block_bytes =
    larger<std::size_t>(4 * kibibyte / sizeof(T), 1) * sizeof(T);

/// Room for a block's running result and, if it is widened, for one more source.
template <class T, class Op>
inline constexpr std::size_t workspace_bytes =
    widens<T, Op> ? 2 * block_bytes<T> / sizeof(T) * sizeof(float) : block_bytes<T>;

/// Folds one block of the sources, left to right, into `out`, which may be any one of them.
/// `avg` is divided by `divisor` before it is rounded.
template <class T, class Op>
[[gnu::noinline]] void fold_block(std::span<const std::byte* const> sources, std::size_t offset,
                                  std::size_t count, T* out, Op& op, int divisor,
                                  std::byte* workspace) {
  const auto source = [&](std::size_t i) {
    return reinterpret_cast<const T*>(sources[i] + offset);
  };
  auto* const running = reinterpret_cast<accumulator<T, Op>*>(workspace);
  const auto finish = [&]([[maybe_unused]] accumulator<T, Op>* result) {
    if constexpr (std::same_as<Op, avg>) {
      if (divisor != 1) detail::divide(result, count, divisor);
    }
  };
  if constexpr (widens<T, Op>) {
    float* const next = running + block_bytes<T> / sizeof(T);
    convert(source(0), running, count);
    for (std::size_t i = 1; i < sources.size(); ++i) {
      convert(source(i), next, count);
      detail::combine<float>(running, next, running, running, count, op);
    }
    finish(running);
    convert(running, out, count);
  } else {
    const T* left = source(0);
    for (std::size_t i = 1; i < sources.size(); ++i) {
      T* const result = i + 1 == sources.size() ? out : running;
      detail::combine(left, source(i), result, result, count, op);
      left = running;
    }
    finish(out);
  }
}

/// The same result for a few elements, with no call and no dispatch.
template <class T, class Op>
void fold_few(std::span<const std::byte* const> sources, std::size_t count, T* out, Op& op) {
  using wide = accumulator<T, Op>;
  for (std::size_t i = 0; i < count; ++i) {
    auto running = static_cast<wide>(reinterpret_cast<const T*>(sources[0])[i]);
    for (const std::byte* source : sources.subspan(1)) {
      const auto next = static_cast<wide>(reinterpret_cast<const T*>(source)[i]);
      running = static_cast<wide>(op(static_cast<const wide&>(running), next));
      // Or -ffast-math might regroup the chain. yield_to_nan() sees to that for plain floats.
      if constexpr (!std::integral<wide> && !(ieee_float<wide> && built_in<Op>))
        __asm__("" : "+m"(running));
    }
    detail::store_twice(out + i, out + i, static_cast<T>(running));
  }
}

}  // namespace coll::detail
