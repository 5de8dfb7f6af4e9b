#pragma once

/// @file
/// The built-in reduction operators, and how to write your own.
///
/// Pass an operator as a value, as in `coll::all_reduce(comm, data, coll::max{})`. The built-in
/// ones commute on numbers. They also take structs that have the matching C++ operator, and are
/// then applied in rank order unless they are wrapped in `coll::commutative`.
///
/// Any associative callable `T(T, T)` is an operator, with no `MPI_Op_create`. It is applied in
/// rank order, unless it has `static constexpr bool commutative = true` or is wrapped in
/// `coll::commutative`. With a `static constexpr std::string_view name` it matches only operators
/// of that name on other ranks; without one, any other unnamed operator. For a GPU it must be a
/// struct whose call is marked `COLL_HOST_DEVICE`.

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../detail/reduce/arithmetic.hpp"
#include "annotations.hpp"

namespace coll {
namespace detail {

/// Its claim holds only for some types; see `commutes`.
struct built_in_operator {
  static constexpr bool commutative = true;
};

}  // namespace detail

/// Adds, as `MPI_SUM` does. It is the default operator. Integers wrap, and on `bool` it is "or".
struct sum : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "sum";

  /// Returns `a + b`.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x + x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::add(a, b);
  }
};

/// Multiplies, as `MPI_PROD` does. Integers wrap, and on `bool` it is "and".
struct prod : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "prod";

  /// Returns `a * b`.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x* x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::multiply(a, b);
  }
};

/// Takes the least value, as `MPI_MIN` does. It propagates NaN, and puts -0 below +0.
///
/// It compares a struct or a `std::array` as a whole, with `<`. For the least of each element of
/// an array, use `coll::elementwise(coll::min{})`.
struct min : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "min";

  /// Returns the lesser of `a` and `b`, or NaN if either is.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x < x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::extreme<false>(a, b);
  }
};

/// Takes the greatest value, as `MPI_MAX` does. It propagates NaN, and puts +0 above -0.
///
/// It compares a struct or a `std::array` as a whole, with `<`. For the greatest of each element of
/// an array, use `coll::elementwise(coll::max{})`.
struct max : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "max";

  /// Returns the greater of `a` and `b`, or NaN if either is.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x < x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return detail::extreme<true>(a, b);
  }
};

/// Takes the mean, as `ncclAvg` does: the sum, divided once by the number of ranks.
///
/// The collective divides; called directly, this operator only adds. It needs a floating-point or
/// complex type, and is a compile error in scans and in `coll::transform_all_reduce`.
struct avg : sum {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "avg";
};

/// Bitwise "and" of integers or `std::byte`, as `MPI_BAND`.
struct bit_and : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "bit_and";

  /// Returns `a & b`.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x & x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a & b);
  }
};

/// Bitwise "or" of integers or `std::byte`, as `MPI_BOR`.
struct bit_or : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "bit_or";

  /// Returns `a | b`.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x | x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a | b);
  }
};

/// Bitwise "exclusive or" of integers or `std::byte`, as `MPI_BXOR`.
struct bit_xor : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "bit_xor";

  /// Returns `a ^ b`.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x ^ x; }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>(a ^ b);
  }
};

/// Logical "and", as `MPI_LAND`. It gives 0 or 1, except that a single rank keeps its own value.
struct logical_and : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "logical_and";

  /// Returns 1 if neither operand is zero, and otherwise 0.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { static_cast<T>(static_cast<bool>(x)); }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    const bool left = detail::is_true(a);
    const bool right = detail::is_true(b);
    return static_cast<T>(static_cast<bool>(left & right));
  }
};

/// Logical "or", as `MPI_LOR`. It gives 0 or 1, except that a single rank keeps its own value.
struct logical_or : detail::built_in_operator {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "logical_or";

  /// Returns 0 if both operands are zero, and otherwise 1.
  COLL_DETAIL_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { static_cast<T>(static_cast<bool>(x)); }
  COLL_HOST_DEVICE constexpr T operator()(const T& a, const T& b) const {
    const bool left = detail::is_true(a);
    const bool right = detail::is_true(b);
    return static_cast<T>(static_cast<bool>(left | right));
  }
};

/// A value and where it came from: the element type for `coll::argmin` and `coll::argmax`, like
/// `MPI_DOUBLE_INT`.
///
/// @code{.cpp}
/// const auto best = coll::all_reduce(comm, coll::indexed{value, comm.rank()}, coll::argmin{});
/// std::printf("rank %d has %g\n", best.index, best.value);
/// @endcode
///
/// @tparam T      The type that is compared.
/// @tparam Index  The type of the index.
template <class T, class Index = std::int64_t>
struct indexed {
  /// What is compared.
  T value;
  /// Where it came from, such as a rank or a position in an array. The lower wins a tie.
  Index index;

  /// Returns whether both the values and the indices are equal.
  friend constexpr bool operator==(const indexed&, const indexed&) = default;
};

/// Deduces the types in `coll::indexed{value, index}`.
template <class T, class Index>
indexed(T, Index) -> indexed<T, Index>;

namespace detail {

/// A NaN beats any number, as in `min` and `max`.
template <bool Greatest>
struct arg_extreme : built_in_operator {
  template <class T, class Index>
  COLL_HOST_DEVICE constexpr indexed<T, Index> operator()(const indexed<T, Index>& a,
                                                          const indexed<T, Index>& b) const {
    const int lead = detail::lead_of<Greatest>(a.value, b.value);
    if (lead != 0) return lead > 0 ? a : b;
    return b.index < a.index ? b : a;
  }
};

}  // namespace detail

/// Takes the `coll::indexed` element with the least value, as `MPI_MINLOC` does. Of equal values
/// the lower index wins, and a NaN wins over any number.
struct argmin : detail::arg_extreme<false> {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "argmin";
};

/// Takes the `coll::indexed` element with the greatest value, as `MPI_MAXLOC` does. Of equal values
/// the lower index wins, and a NaN wins over any number.
struct argmax : detail::arg_extreme<true> {
  /// Identifies the operator to other ranks, and in error messages.
  static constexpr std::string_view name = "argmax";
};

namespace detail {

/// Only a mark: calls unwrap it, so that nothing stands between a kernel and the user's function.
template <class F>
struct commutative_operator {
  F function;
};

/// The same. A call reduces the arrays' elements as one long buffer of them.
template <class F>
struct elementwise_operator {
  F function;
};

}  // namespace detail

/// Declares that an operator is commutative, as the `commute` argument of `MPI_Op_create` does.
///
/// Algorithms that do not keep the rank order, such as `coll::ring` in an all-reduce, accept only
/// commutative operators. It also serves for a built-in operator on a struct whose own `+` or `*`
/// commutes. The claim is not checked.
///
/// @code{.cpp}
/// const auto norm = coll::commutative([](float a, float b) { return std::hypot(a, b); });
/// coll::all_reduce(comm.with(coll::ring{}), data, norm);
/// @endcode
///
/// @param function  An associative operator for which `function(a, b) == function(b, a)`.
/// @return An operator to pass to a collective. It cannot be called directly.
template <class F>
constexpr detail::commutative_operator<F> commutative(F function) {
  return {std::move(function)};
}

/// Applies an operator to each element of an array, where the buffer's elements are arrays.
///
/// The arrays are `std::array` or C arrays. If they are nested, `function` gets the innermost
/// elements. The result is that of `function` on one long buffer of those, so `coll::avg` divides,
/// and narrow floats are added in `float`. It commutes if `function` does.
///
/// @code{.cpp}
/// std::vector<std::array<double, 3>> corners(100);
/// coll::all_reduce(comm, corners, coll::elementwise(coll::max{}));  // x, y and z, each by itself
/// @endcode
///
/// @param function  An associative operator on the arrays' elements.
/// @return An operator to pass to a collective other than `coll::transform_all_reduce`. It cannot
///     be called directly.
template <class F>
constexpr detail::elementwise_operator<F> elementwise(F function) {
  return {std::move(function)};
}

}  // namespace coll
