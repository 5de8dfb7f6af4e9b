#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>

#include "../base/simd.hpp"
#include "element_types.hpp"
#include "padding.hpp"

// The host's division for `avg`. Under -ffast-math a compiler would multiply by a reciprocal, or
// use an estimate of one, and so round differently. Hence the assembly and the volatile divisors.
namespace coll::detail {

/// Divides whole vectors, and returns how many elements that was.
template <one_of<float, double> T>
COLL_DETAIL_AVX2 std::size_t divide_vectors(T* values, std::size_t count, T by) {
  using vector [[gnu::vector_size(vector_bytes)]] = T;
  constexpr std::size_t lanes = vector_bytes / sizeof(T);
  const volatile vector divisors = vector{} + by;
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    vector next;
    std::memcpy(&next, values + i, sizeof next);
#if defined(__x86_64__)
    if constexpr (std::same_as<T, float>) {
      __asm__("vdivps {%1, %0, %0|%0, %0, %1}" : "+x"(next) : "m"(divisors));
    } else {
      __asm__("vdivpd {%1, %0, %0|%0, %0, %1}" : "+x"(next) : "m"(divisors));
    }
#else
    next /= divisors;
#endif
    std::memcpy(values + i, &next, sizeof next);
  }
  return i;
}

template <std::floating_point T>
void divide(T* values, std::size_t count, int ranks) {
  std::size_t done = 0;
  if constexpr (one_of<T, float, double>) {
    if (has_vectors()) done = divide_vectors(values, count, static_cast<T>(ranks));
  }
  const volatile auto by = static_cast<T>(ranks);
  for (; done < count; ++done) values[done] /= by;
  clear_padding<T>(reinterpret_cast<std::byte*>(values), count * sizeof(T));
}

template <complex_shaped T>
void divide(T* values, std::size_t count, int ranks) {
  using part = typename T::value_type;
  if constexpr (divides_itself<T>) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto mean = static_cast<T>(values[i] / static_cast<part>(ranks));
      std::memcpy(static_cast<void*>(values + i), std::addressof(mean), sizeof mean);
    }
  } else {
    detail::divide(reinterpret_cast<part*>(values), 2 * count, ranks);
  }
}

}  // namespace coll::detail
