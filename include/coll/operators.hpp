#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../detail/arithmetic.hpp"
#include "annotations.hpp"

namespace coll {
namespace detail {

/// Built-in operators commute, and may be applied to narrow floats in float32.
struct built_in_operator {
  static constexpr bool commutative = true;
};

}  // namespace detail

/// Integers wrap; on `bool` it is "or".
struct sum : detail::built_in_operator {
  static constexpr std::string_view name = "sum";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x + x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::add(a, b);
  }
};

/// Integers wrap; on `bool` it is "and".
struct prod : detail::built_in_operator {
  static constexpr std::string_view name = "prod";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x* x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::multiply(a, b);
  }
};

/// Propagates NaN, and puts -0 below +0.
struct min : detail::built_in_operator {
  static constexpr std::string_view name = "min";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x < x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::narrow_float<T>) {
      return T(detail::extreme<false>(static_cast<float>(a), static_cast<float>(b)));
    } else {
      return detail::extreme<false>(a, b);
    }
  }
};

/// Propagates NaN, and puts +0 above -0.
struct max : detail::built_in_operator {
  static constexpr std::string_view name = "max";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x < x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    if constexpr (detail::narrow_float<T>) {
      return T(detail::extreme<true>(static_cast<float>(a), static_cast<float>(b)));
    } else {
      return detail::extreme<true>(a, b);
    }
  }
};

/// The sum, divided once by the number of ranks. For floating-point and complex types.
struct avg : sum {
  static constexpr std::string_view name = "avg";
};

struct bit_and : detail::built_in_operator {
  static constexpr std::string_view name = "bit_and";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x & x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a & b);
  }
};

struct bit_or : detail::built_in_operator {
  static constexpr std::string_view name = "bit_or";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x | x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a | b);
  }
};

struct bit_xor : detail::built_in_operator {
  static constexpr std::string_view name = "bit_xor";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x ^ x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a ^ b);
  }
};

/// 1 if neither operand is zero, otherwise 0.
struct logical_and : detail::built_in_operator {
  static constexpr std::string_view name = "logical_and";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { static_cast<T>(static_cast<bool>(x)); }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    const bool left = static_cast<bool>(a);
    const bool right = static_cast<bool>(b);
    return static_cast<T>(static_cast<bool>(left & right));
  }
};

/// 0 if both operands are zero, otherwise 1.
struct logical_or : detail::built_in_operator {
  static constexpr std::string_view name = "logical_or";
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { static_cast<T>(static_cast<bool>(x)); }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    const bool left = static_cast<bool>(a);
    const bool right = static_cast<bool>(b);
    return static_cast<T>(static_cast<bool>(left | right));
  }
};

/// A value and where it came from, for `argmin` and `argmax`.
template <class T, class Index = std::int64_t>
struct indexed {
  T value;
  Index index;

  friend constexpr bool operator==(const indexed&, const indexed&) = default;
};

template <class T, class Index>
indexed(T, Index) -> indexed<T, Index>;

namespace detail {

/// A NaN beats any number, as in `min` and `max`.
template <bool Greatest>
struct arg_extreme {
  static constexpr bool commutative = true;

  template <class T, class Index>
  COLL_HOST_DEVICE constexpr indexed<T, Index> operator()(const indexed<T, Index>& a,
                                                          const indexed<T, Index>& b) const {
    using compared = std::conditional_t<narrow_float<T>, float, T>;
    const auto left = static_cast<compared>(a.value);
    const auto right = static_cast<compared>(b.value);
    if constexpr (std::is_floating_point_v<compared>) {
      // NOLINTNEXTLINE(misc-redundant-expression): std::isnan is neither constexpr nor for devices.
      if ((left != left) != (right != right)) return left != left ? a : b;
    }
    if (left < right) return Greatest ? b : a;
    if (right < left) return Greatest ? a : b;
    return b.index < a.index ? b : a;
  }
};

template <class T, class Index>
inline constexpr std::string_view built_in_family<indexed<T, Index>> =
    std::is_integral_v<T>         ? (std::is_signed_v<T> ? "indexed int" : "indexed uint")
    : std::is_floating_point_v<T> ? "indexed float"
                                  : "indexed struct";

}  // namespace detail

/// Of two `indexed` values, the lesser; of equal ones, that with the lower index.
struct argmin : detail::arg_extreme<false> {
  static constexpr std::string_view name = "argmin";
};

/// Of two `indexed` values, the greater; of equal ones, that with the lower index.
struct argmax : detail::arg_extreme<true> {
  static constexpr std::string_view name = "argmax";
};

namespace detail {

/// Only a mark: calls unwrap it, so that nothing stands between a kernel and the user's function.
template <class F>
struct commutative_operator {
  F function;
};

}  // namespace detail

/// Declares that `function(a, b) == function(b, a)`, which lets every algorithm take it.
template <class F>
constexpr detail::commutative_operator<F> commutative(F function) {
  return {std::move(function)};
}

}  // namespace coll
