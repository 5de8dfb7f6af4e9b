#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "../coll/operators.hpp"
#include "types.hpp"

namespace coll::detail {

template <class Op>
inline constexpr bool is_marked_commutative = false;
template <class F>
inline constexpr bool is_marked_commutative<commutative_operator<F>> = true;

template <class Op>
concept commutes = is_marked_commutative<Op> || requires { requires Op::commutative; };

/// The callable itself, without any `coll::commutative` around it.
template <class Op>
constexpr auto& unwrap(Op& op) {
  if constexpr (is_marked_commutative<Op>) {
    return detail::unwrap(op.function);
  } else {
    return op;
  }
}

template <class Op>
using unwrapped = std::remove_reference_t<decltype(detail::unwrap(std::declval<Op&>()))>;

template <class Op, class... Candidates>
concept one_of = (std::same_as<Op, Candidates> || ...);

/// Exactly these types: a user's struct derived from one is the user's.
template <class Op>
concept built_in =
    one_of<Op, sum, prod, min, max, avg, bit_and, bit_or, bit_xor, logical_and, logical_or>;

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
