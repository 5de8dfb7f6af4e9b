#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

#include "../coll/policy.hpp"
#include "call_state.hpp"
#include "operator_traits.hpp"
#include "text.hpp"

// The checks that calls share. Each compile-time check returns whether it held, so that the call
// can stop there and the user sees one sentence.
namespace coll::detail {

/// The default of a template argument that the call works out.
struct deduced;

/// A range is always a buffer, never a value or an operator.
template <class R>
concept buffer = std::ranges::range<std::remove_reference_t<R>&>;

/// A C array in an operator's place has decayed to a pointer, and is the output.
template <class Op>
concept may_be_operator =
    !buffer<Op> && (!std::is_pointer_v<Op> || std::is_function_v<std::remove_pointer_t<Op>>);

template <class R>
using element_of = std::ranges::range_value_t<std::remove_reference_t<R>&>;

template <class Given, class T>
consteval bool check_element() {
  constexpr bool as_given = std::same_as<Given, deduced> || std::same_as<Given, T>;
  constexpr bool refers = std::is_pointer_v<T> || std::is_member_pointer_v<T> ||
                          std::is_null_pointer_v<T> || std::ranges::view<T>;
  constexpr bool copyable = std::is_trivially_copyable_v<T>;
  static_assert(as_given, "coll: the type given as T must be the element type of the arguments");
  static_assert(!refers,
                "coll: a pointer or a view means nothing on another rank; pass the data itself, "
                "for example as std::span(pointer, count)");
  static_assert(refers || copyable, "coll: the element type must be trivially copyable");
  return as_given && !refers && copyable;
}

/// An lvalue, or a view such as std::span or cuda::std::span.
template <class R>
concept outlives_call = std::ranges::borrowed_range<R> || requires {
  typename R::element_type;
  R::extent;
};

template <class Executor, class... Buffers>
consteval bool check_reachable() {
  constexpr bool reachable = (Executor::template reaches<Buffers> && ...);
  static_assert(reachable || Executor::on_device,
                "coll: a buffer must be a contiguous range in host memory, such as a vector (not "
                "of bool), an array or a span");
  static_assert(reachable || !Executor::on_device,
                "coll: a buffer on the device must be a span or a thrust::device_vector");
  return reachable;
}

template <class In, class Out>
consteval bool check_buffers() {
  constexpr bool same = std::same_as<element_of<In>, element_of<Out>>;
  constexpr bool kept = outlives_call<Out>;
  static_assert(same, "coll: the input and the output must have the same element type");
  static_assert(kept, "coll: the output is a temporary, so the result would be lost");
  return same && kept;
}

template <class T, class Op>
consteval bool check_operator() {
  constexpr bool callable = reduces<unwrapped<Op>, T>;
  constexpr bool divisible = !std::same_as<unwrapped<Op>, avg> || std::floating_point<T> ||
                             narrow_float<T> || complex_number<T>;
  static_assert(callable, "coll: the operator cannot be called as T(T, T) for this element type");
  static_assert(divisible,
                "coll: avg needs a floating-point or complex type; for integers, sum and divide");
  return callable && divisible;
}

template <class Policy, class Op>
consteval bool check_policy() {
  constexpr bool defined = requires {
    { Policy::name } -> std::convertible_to<std::string_view>;
    { Policy::keeps_rank_order } -> std::convertible_to<bool>;
  };
  constexpr bool in_order = commutes<Op> || requires { requires Policy::keeps_rank_order; };
  static_assert(defined,
                "coll: this algorithm has no policy for this collective; specialize it with "
                "`name`, `keeps_rank_order` and `run`");
  static_assert(!defined || in_order,
                "coll: this algorithm cannot keep the rank order that the operator needs; use "
                "tree, direct or automatic, or wrap the operator in coll::commutative");
  return defined && in_order;
}

/// Of the algorithm given as a template argument and the one given to `with`, whichever there is.
template <class Given, class Attached>
struct pick_algorithm {
  static_assert(std::same_as<Given, deduced> || std::same_as<Attached, deduced> ||
                    std::same_as<Given, Attached>,
                "coll: the call names one algorithm and with() another");
  using named = std::conditional_t<std::same_as<Given, deduced>, Attached, Given>;
  using type = std::conditional_t<std::same_as<named, deduced>, automatic, named>;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_buffers(const call_state& state,
                                                                  std::size_t in, std::size_t out,
                                                                  bool null) {
  if (in != out) {
    state.refuse(errc::invalid_argument,
                 concat("passed an input of ", in, " elements and an output of ", out,
                        "; they must be the same size"));
  }
  if (null) state.refuse(errc::invalid_argument, "passed a null buffer that is not empty");
  state.refuse(errc::invalid_argument,
               "passed an input and an output that partly overlap; they must be the same buffer, "
               "or apart");
}

/// Refuses buffers that are not of one size, and either the same or apart.
template <class T>
void check_matching(const call_state& state, std::span<const T> in, std::span<T> out) {
  const auto from = reinterpret_cast<std::uintptr_t>(in.data());
  const auto to = reinterpret_cast<std::uintptr_t>(out.data());
  const bool null = !in.empty() && (from == 0 || to == 0);
  const bool overlap = from != to && (from < to ? to - from : from - to) < in.size_bytes();
  if (in.size() != out.size() || null || overlap) [[unlikely]] {
    refuse_buffers(state, in.size(), out.size(), null);
  }
}

}  // namespace coll::detail
