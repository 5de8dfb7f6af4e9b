#pragma once

#include <cstddef>
#include <type_traits>

#include "../../coll/annotations.hpp"

// The few standard helpers that kernels need too, where <bit> and <algorithm> are host-only.
namespace coll::detail {

/// Unlike std::bit_cast, it also takes the elements that are not trivially copyable.
COLL_DETAIL_EITHER_SIDE
template <class To, class From>
COLL_HOST_DEVICE constexpr To bit_cast(const From& from) noexcept {
  if constexpr (std::is_trivially_copyable_v<To> && std::is_trivially_copyable_v<From>) {
    return __builtin_bit_cast(To, from);
  } else {
    static_assert(sizeof(To) == sizeof(From));
    alignas(To) unsigned char bytes[sizeof(To)];
    return *static_cast<To*>(
        __builtin_memcpy(bytes, &reinterpret_cast<const unsigned char&>(from), sizeof(To)));
  }
}

template <class T>
COLL_HOST_DEVICE constexpr T smaller(T a, T b) noexcept {
  return b < a ? b : a;
}

template <class T>
COLL_HOST_DEVICE constexpr T larger(T a, T b) noexcept {
  return a < b ? b : a;
}

COLL_HOST_DEVICE constexpr std::size_t divide_up(std::size_t value, std::size_t by) noexcept {
  return (value + by - 1) / by;
}

COLL_HOST_DEVICE constexpr std::size_t round_up(std::size_t value, std::size_t to) noexcept {
  return divide_up(value, to) * to;
}

/// `value` modulo `size`, never negative. Policies stay within a lap or two, so this beats `%`.
COLL_HOST_DEVICE constexpr int wrap(int value, int size) noexcept {
  if (value >= 0 && value < size) return value;
  if (value < 0 && value >= -size) return value + size;
  if (value >= size && value - size < size) return value - size;
  return (value % size + size) % size;
}

/// The largest that is no more than `value`, which is positive.
COLL_HOST_DEVICE constexpr int floor_power_of_two(int value) noexcept {
  int power = 1;
  while (power <= value / 2) power *= 2;
  return power;
}

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;

}  // namespace coll::detail
