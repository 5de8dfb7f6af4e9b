#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "../../coll/operators.hpp"
#include "eigen_types.hpp"
#include "element_types.hpp"

namespace coll::detail {

/// What `coll::commutative` and `coll::elementwise` have said of an operator, in any order.
template <class Op>
struct marks {
  static constexpr bool commutative = false;
  static constexpr bool elementwise = false;
};
template <class F>
struct marks<commutative_operator<F>> : marks<F> {
  static constexpr bool commutative = true;
};
template <class F>
struct marks<elementwise_operator<F>> : marks<F> {
  static constexpr bool elementwise = true;
};

/// The callable itself, without any marks around it.
template <class Op>
constexpr auto& unwrap(Op& op) {
  if constexpr (marks<Op>::commutative || marks<Op>::elementwise) {
    return detail::unwrap(op.function);
  } else {
    return op;
  }
}

template <class Op>
using unwrapped = std::remove_reference_t<decltype(detail::unwrap(std::declval<Op&>()))>;

/// Exactly these types: a user's struct derived from one is the user's.
template <class Op>
concept built_in =
    one_of<Op, sum, prod, min, max, avg, bit_and, bit_or, bit_xor, logical_and, logical_or>;

/// Whether the callable is applied to each coefficient of one of Eigen's types. The built-in ones
/// then keep their promises for numbers, and commute. Only a matrix product takes whole values.
template <class T, class Op>
concept by_coefficient =
    fixed_eigen<T> &&
    (marks<Op>::elementwise ||
     (built_in<unwrapped<Op>> && !(fixed_eigen_matrix<T> && std::same_as<unwrapped<Op>, prod>)));

template <class T, class Op>
struct operand_type : std::type_identity<T> {};
template <class T, class Op>
  requires(marks<Op>::elementwise && fixed_array<T>)
struct operand_type<T, Op> : operand_type<innermost<T>, unwrapped<Op>> {};
template <class T, class Op>
  requires by_coefficient<T, Op>
struct operand_type<T, Op> : operand_type<typename T::Scalar, unwrapped<Op>> {};

/// What the callable is applied to, in a buffer of T.
template <class T, class Op>
using operand_of = typename operand_type<T, Op>::type;

/// The types whose arithmetic is known. Another's `*` may be that of matrices, and its `<` may
/// leave ties between values that differ.
template <class T>
inline constexpr bool is_plain =
    built_in_number<T> || narrow_float<T> || complex_number<T> || std::same_as<T, std::byte>;
template <class T, class Index>
// NOLINTNEXTLINE(misc-redundant-expression): the two types may be one.
inline constexpr bool is_plain<indexed<T, Index>> = is_plain<T> && is_plain<Index>;

/// A built-in operator, or a struct derived from one that does not say whether it commutes.
template <class Op>
concept presumed_commutative =
    requires { requires& unwrapped<Op>::commutative == &built_in_operator::commutative; };

/// Whether the ranks' elements of type T may be combined in any order.
template <class Op, class T>
concept commutes =
    marks<Op>::commutative ||
    (!presumed_commutative<Op> && requires { requires unwrapped<Op>::commutative; }) ||
    ((built_in<unwrapped<Op>> || one_of<unwrapped<Op>, argmin, argmax>) &&
     is_plain<operand_of<T, Op>>);

template <class Op>
constexpr std::string_view operator_name() {
  if constexpr (requires { typename std::bool_constant<std::string_view(Op::name).empty()>; }) {
    return Op::name;
  } else {
    static_assert(
        !requires { requires std::convertible_to<decltype(*&Op::name), std::string_view>; },
        "coll: an operator's `name` must be `static constexpr`");
    return "user operator";
  }
}

/// Whether a fold of T under Op is carried out in float32.
template <class T, class Op>
concept widens = narrow_float<T> && built_in<Op>;

/// The type that Op is applied to.
template <class T, class Op>
using accumulator = std::conditional_t<widens<T, Op>, float, T>;

template <class Op, class T>
concept reduces =
    requires(Op& op, const accumulator<T, Op>& x) { static_cast<accumulator<T, Op>>(op(x, x)); };

}  // namespace coll::detail
