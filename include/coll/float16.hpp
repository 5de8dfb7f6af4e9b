#pragma once

/// @file
/// 16-bit floating-point element types that need no CUDA header.

#include <cstdint>

#include "../detail/base/bits.hpp"
#include "annotations.hpp"

namespace coll {

/// An IEEE 754 half-precision number, with the bits of CUDA's `__half`.
///
/// It only stores a value: arithmetic goes through `float`. With the built-in operators, `direct`,
/// and `automatic` within a host, reduce it in `float` and round once. The other algorithms round
/// at each step.
class float16 {
 public:
  /// Leaves the value uninitialized, as for a `float`. `float16{}` is zero.
  float16() = default;

  /// Converts from `float`, with the bits that x86's F16C instructions give.
  ///
  /// @param value  Rounded to nearest, ties to even. One that is too large becomes infinity.
  COLL_HOST_DEVICE constexpr float16(float value) noexcept : bits_(encode(value)) {}

  /// Converts to `float`, exactly.
  COLL_HOST_DEVICE constexpr operator float() const noexcept {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16;
    const std::uint32_t magnitude = bits_ & 0x7FFFU;
    std::uint32_t wide = 0;
    if (magnitude > 0x7C00U) {
      wide = 0x7FC00000U | (magnitude << 13);
    } else if (magnitude == 0x7C00U) {
      wide = 0x7F800000U;
    } else if (magnitude >= 0x0400U) {
      wide = (magnitude << 13) + exponent_gap;
    } else {
      wide = detail::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return detail::bit_cast<float>(sign | wide);
  }

 private:
  static constexpr std::uint32_t exponent_gap = (127U - 15U) << 23;

  COLL_HOST_DEVICE static constexpr std::uint32_t shift_to_even(std::uint32_t value,
                                                                std::uint32_t places) noexcept {
    return (value + (1U << (places - 1)) - 1 + ((value >> places) & 1U)) >> places;
  }

  COLL_HOST_DEVICE static constexpr std::uint16_t encode(float value) noexcept {
    const auto wide = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7FFFFFFFU;
    const std::uint32_t exponent = magnitude >> 23;
    std::uint32_t narrow = 0;
    if (magnitude > 0x7F800000U) {
      narrow = 0x7E00U | ((magnitude >> 13) & 0x03FFU);
    } else if (exponent >= 127 + 16) {
      narrow = 0x7C00U;
    } else if (exponent >= 127 - 14) {
      narrow = shift_to_even(magnitude - exponent_gap, 13);  // A carry may reach infinity.
    } else if (exponent >= 127 - 25) {
      narrow = shift_to_even((magnitude & 0x007FFFFFU) | 0x00800000U, 126 - exponent);
    }
    return static_cast<std::uint16_t>(((wide >> 16) & 0x8000U) | narrow);
  }

  std::uint16_t bits_;
};

/// A brain floating-point number: the upper 16 bits of a `float`, as in CUDA's `__nv_bfloat16`.
///
/// It only stores a value: arithmetic goes through `float`. It is reduced as `coll::float16` is.
class bfloat16 {
 public:
  /// Leaves the value uninitialized, as for a `float`. `bfloat16{}` is zero.
  bfloat16() = default;

  /// Converts from `float`.
  ///
  /// @param value  Rounded to nearest, ties to even. A NaN stays a NaN.
  COLL_HOST_DEVICE constexpr bfloat16(float value) noexcept : bits_(encode(value)) {}

  /// Converts to `float`, exactly.
  COLL_HOST_DEVICE constexpr operator float() const noexcept {
    return detail::bit_cast<float>(static_cast<std::uint32_t>(bits_) << 16);
  }

 private:
  COLL_HOST_DEVICE static constexpr std::uint16_t encode(float value) noexcept {
    const auto wide = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = wide + 0x7FFFU + ((wide >> 16) & 1U);
    const bool is_nan = static_cast<std::int32_t>(wide & 0x7FFFFFFFU) > 0x7F800000;
    return static_cast<std::uint16_t>((is_nan ? wide | 0x00400000U : rounded) >> 16);
  }

  std::uint16_t bits_;
};

}  // namespace coll
