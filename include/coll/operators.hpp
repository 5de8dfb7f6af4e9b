#pragma once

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
