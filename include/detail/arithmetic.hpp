#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "bits.hpp"
#include "types.hpp"

// The built-in operators' arithmetic. For float and double it is free of branches, so that loops
// over it vectorise.
namespace coll::detail {

template <class T>
concept ieee_float = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept wrapping_integer = std::integral<T> && !std::same_as<T, bool>;

template <ieee_float T>
using bits_of = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// An unsigned type that is not promoted to `int`, whose overflow would be undefined.
template <wrapping_integer T>
using modular = std::common_type_t<unsigned, std::make_unsigned_t<T>>;

template <class T>
COLL_HOST_DEVICE constexpr bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <ieee_float T>
COLL_HOST_DEVICE constexpr bits_of<T> mask_if(bool condition) {
  return bits_of<T>{0} - static_cast<bits_of<T>>(condition);
}

/// `right`, or zero if `left` is a NaN. Of two NaNs a processor keeps the first, but a compiler
/// may swap the operands of + and *, and ranks would then hold different payloads.
template <ieee_float T>
COLL_HOST_DEVICE constexpr T yield_to_nan(T left, T right) {
  return bit_cast<T>(bit_cast<bits_of<T>>(right) & ~mask_if<T>(is_nan(left)));
}

COLL_DETAIL_EITHER_SIDE
template <class T>
COLL_HOST_DEVICE constexpr T add(const T& a, const T& b) {
  if constexpr (ieee_float<T>) {
    return a + yield_to_nan(a, b);
  } else if constexpr (wrapping_integer<T>) {
    return static_cast<T>(static_cast<modular<T>>(a) + static_cast<modular<T>>(b));
  } else if constexpr (std::same_as<T, bool>) {
    return static_cast<bool>(a | b);
  } else {
    return static_cast<T>(a + b);
  }
}

COLL_DETAIL_EITHER_SIDE
template <class T>
COLL_HOST_DEVICE constexpr T multiply(const T& a, const T& b) {
  if constexpr (ieee_float<T>) {
    return a * yield_to_nan(a, b);
  } else if constexpr (wrapping_integer<T>) {
    return static_cast<T>(static_cast<modular<T>>(a) * static_cast<modular<T>>(b));
  } else if constexpr (std::same_as<T, bool>) {
    return static_cast<bool>(a & b);
  } else {
    return static_cast<T>(a * b);
  }
}

/// The lesser operand, or with `Greater` the greater. A NaN wins, the left one first; -0 < +0.
COLL_DETAIL_EITHER_SIDE
template <bool Greater, class T>
COLL_HOST_DEVICE constexpr T extreme(const T& a, const T& b) {
  if constexpr (ieee_float<T>) {
    const auto left = bit_cast<bits_of<T>>(a);
    const auto right = bit_cast<bits_of<T>>(b);
    const auto keep_left = mask_if<T>(Greater ? b < a : a < b) | mask_if<T>(is_nan(a));
    const auto chosen = (left & keep_left) | (right & ~keep_left);
    const auto equal = mask_if<T>(a == b);  // Equal values differ at most in the sign of a zero.
    return bit_cast<T>(Greater ? chosen & (left | ~equal) : chosen | (left & equal));
  } else if constexpr (std::floating_point<T>) {
    if (is_nan(a) || is_nan(b)) return is_nan(a) ? a : b;
    if (a == b) return (__builtin_signbit(a) != 0) == Greater ? b : a;
    return (a < b) == Greater ? b : a;
  } else {
    return (Greater ? a < b : b < a) ? b : a;
  }
}

}  // namespace coll::detail
