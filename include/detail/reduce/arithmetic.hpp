#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "../base/bits.hpp"
#include "element_types.hpp"

// The built-in operators' arithmetic. For float and double it is free of branches, so that loops
// over it vectorise.
//
// It is compiled with the user's flags and runs in the user's floating-point mode, so it compares
// floats by their bits. Under -ffast-math a compiler drops `x != x` and the sign of a zero, and a
// processor takes subnormals for zero; and `<` raises FE_INVALID on any NaN.
namespace coll::detail {

template <class T>
concept ieee_float = real_number<T> && (sizeof(T) == 4 || sizeof(T) == 8);

/// Each of these converts to `float` exactly.
template <class T>
concept short_float = narrow_float<T> || (real_number<T> && sizeof(T) == 2);

template <class T>
concept wrapping_integer = std::integral<T> && !std::same_as<T, bool>;

/// An unsigned type that is not promoted to `int`, whose overflow would be undefined.
template <wrapping_integer T>
using modular = std::common_type_t<unsigned, std::make_unsigned_t<T>>;

template <ieee_float T>
using bits_of = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <ieee_float T>
inline constexpr auto magnitude_bits =
    static_cast<bits_of<T>>(sizeof(T) == 4 ? 0x7FFFFFFF : 0x7FFFFFFFFFFFFFFF);

template <ieee_float T>
inline constexpr auto infinity_bits =
    static_cast<bits_of<T>>(sizeof(T) == 4 ? 0x7F800000 : 0x7FF0000000000000);

template <ieee_float T>
COLL_HOST_DEVICE constexpr bits_of<T> magnitude(const T& value) {
  return detail::bit_cast<bits_of<T>>(value) & magnitude_bits<T>;
}

/// The sign and the 15-bit exponent of a 16-byte float, followed by a fraction that is zero only
/// if the float's own is.
template <class T>
COLL_HOST_DEVICE std::uint64_t leading_bits(const T& value) {
  std::uint64_t words[2];
  __builtin_memcpy(words, &value, sizeof words);
  if constexpr (x87_float<T>) {
    return words[1] << 48 | (words[0] << 1 != 0 ? 1U : 0U);
  } else {
    return words[1] | (words[0] != 0 ? 1U : 0U);
  }
}

/// Of a 16-byte float; true of -0.
template <class T>
COLL_HOST_DEVICE constexpr bool is_negative(const T& value) {
  if (__builtin_is_constant_evaluated()) return __builtin_signbit(value) != 0;
  return detail::leading_bits(value) >> 63 != 0;
}

template <real_number T>
COLL_HOST_DEVICE constexpr bool is_nan(const T& value) {
  // NOLINTBEGIN(misc-redundant-expression)
  if (__builtin_is_constant_evaluated()) return value != value;
  if constexpr (ieee_float<T>) {
#if defined(__CUDA_ARCH__)
    return value != value;
#else
    // The comparison saves an instruction. Some flags and pragmas drop it without the macro.
    if (!__FINITE_MATH_ONLY__ && !__builtin_constant_p(value != value)) return value != value;
    // NOLINTEND(misc-redundant-expression)
    return detail::magnitude(value) > infinity_bits<T>;
#endif
  } else {
    return detail::leading_bits(value) << 1 > std::uint64_t{0x7FFF} << 49;
  }
}

template <ieee_float T>
COLL_HOST_DEVICE constexpr bits_of<T> mask_if(bool condition) {
  return -static_cast<bits_of<T>>(condition);
}

/// `right`, or zero if `left` is a NaN. Of two NaNs a processor keeps the first, but a compiler
/// may swap the operands of + and *, and ranks would then hold different payloads. It also keeps
/// -ffast-math from regrouping a chain of them.
template <ieee_float T>
COLL_HOST_DEVICE constexpr T yield_to_nan(const T& left, const T& right) {
  return detail::bit_cast<T>(detail::bit_cast<bits_of<T>>(right) &
                             ~mask_if<T>(detail::is_nan(left)));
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

/// A NaN is true.
COLL_DETAIL_EITHER_SIDE
template <class T>
COLL_HOST_DEVICE constexpr bool is_true(const T& value) {
  if constexpr (ieee_float<T>) {
    return detail::magnitude(value) != 0;
  } else if constexpr (short_float<T>) {
    return detail::is_true(static_cast<float>(value));
  } else if constexpr (real_number<T>) {
    return detail::is_nan(value) || static_cast<bool>(value);
  } else {
    return static_cast<bool>(value);
  }
}

/// The lesser operand, or with `Greater` the greater. A NaN wins, the left one first; -0 < +0.
COLL_DETAIL_EITHER_SIDE
template <bool Greater, class T>
COLL_HOST_DEVICE constexpr T extreme(const T& a, const T& b) {
  if constexpr (short_float<T>) {
    return T(detail::extreme<Greater>(static_cast<float>(a), static_cast<float>(b)));
  } else if constexpr (ieee_float<T>) {
    const auto left = detail::bit_cast<bits_of<T>>(a);
    const auto right = detail::bit_cast<bits_of<T>>(b);
    // Only the signs of these matter. Floats are ordered as their bits are, unless both are
    // negative.
    const auto is_ahead = mask_if<T>(Greater ? right < left : left < right) ^ (left & right);
    const auto wins = mask_if<T>(detail::is_nan(a)) | (~mask_if<T>(detail::is_nan(b)) & is_ahead);
    return detail::bit_cast<T>(wins < 0 ? left : right);
  } else if constexpr (real_number<T>) {
    if (detail::is_nan(a) || detail::is_nan(b)) return detail::is_nan(a) ? a : b;
    if (detail::is_negative(a) != detail::is_negative(b))
      return detail::is_negative(a) == Greater ? b : a;
    return (a < b) == Greater ? b : a;
  } else {
    return (Greater ? a < b : b < a) ? b : a;
  }
}

/// Positive if `a` is the lesser, or with `Greater` the greater; negative if `b` is; and zero for a
/// tie. A NaN beats any number, and -0 equals +0.
COLL_DETAIL_EITHER_SIDE
template <bool Greater, class T>
COLL_HOST_DEVICE constexpr int lead_of(const T& a, const T& b) {
  if constexpr (short_float<T>) {
    return detail::lead_of<Greater>(static_cast<float>(a), static_cast<float>(b));
  } else {
    if constexpr (real_number<T>) {
      if (detail::is_nan(a) || detail::is_nan(b)) [[unlikely]] {
        return (detail::is_nan(a) ? 1 : 0) - (detail::is_nan(b) ? 1 : 0);
      }
    }
    if (a < b) return Greater ? -1 : 1;
    if (b < a) return Greater ? 1 : -1;
    if constexpr (ieee_float<T>) {  // They may yet be subnormals that the processor takes for zero.
      const auto left = detail::bit_cast<bits_of<T>>(a);
      const auto right = detail::bit_cast<bits_of<T>>(b);
      if (left != right && ((left | right) & magnitude_bits<T>) != 0)
        return ((right < left) == Greater) != ((left & right) < 0) ? 1 : -1;
    }
    return 0;
  }
}

}  // namespace coll::detail
