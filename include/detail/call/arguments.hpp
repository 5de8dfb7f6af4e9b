#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "../../coll/is_element.hpp"
#include "../../coll/policy.hpp"
#include "../base/immovable.hpp"
#include "../reduce/operator_traits.hpp"
#include "../schedule/collective_rules.hpp"
#include "call_form.hpp"
#include "views.hpp"

// The checks of a call's arguments that the compiler can make. Each returns whether it held, so
// that the call can stop there and the user sees one sentence.
namespace coll::detail {

/// The default of a template argument that the call works out.
struct deduced;

/// A range or a contiguous view is a buffer. It is never an operator, and only Eigen's are values.
template <class R>
concept buffer =
    std::ranges::range<std::remove_reference_t<R>&> || contiguous_view<std::remove_reference_t<R>>;

/// A C array in an operator's place has decayed to a pointer, and is the output.
template <class Op>
concept may_be_operator =
    !buffer<Op> && (!std::is_pointer_v<Op> || std::is_function_v<std::remove_pointer_t<Op>>);

template <class R>
struct range_of : std::type_identity<R&> {};
template <contiguous_view R>
struct range_of<R> : std::type_identity<decltype(detail::span_of(std::declval<R&>()))> {};

template <class R>
using element_of = std::ranges::range_value_t<typename range_of<std::remove_reference_t<R>>::type>;

/// Anything else is one object. One of Eigen's vectors is both: it is a buffer wherever the call
/// can take it as one, and otherwise a value.
template <class V>
concept single_value = (!buffer<V> && !buffer<const std::remove_reference_t<V>>) ||
                       eigen_dense<std::remove_cvref_t<V>>;

/// A call cannot work in place on a vector of Eigen's that is const or a temporary.
template <class R>
concept in_place_buffer = buffer<R> && (!eigen_dense<std::remove_cvref_t<R>> || writable_lvalue<R>);

/// Such a vector is the input, and no value, if an output or its `init` is in the operator's place.
template <class Op, class Value>
concept follows_value = !buffer<Value> || (may_be_operator<Op> && !built_in_number<Op>);

/// Counts or displacements: any range of std::size_t, or a braced list. It lasts only as long as
/// the call expression.
class sizes : immovable {
 public:
  sizes() = default;
  sizes(std::initializer_list<std::size_t> listed) : view_(listed.begin(), listed.size()) {}

  template <buffer R>
  sizes(R&& range) {  // NOLINT(bugprone-forwarding-reference-overload): `sizes` is not a range.
    constexpr bool fits = std::same_as<element_of<R>, std::size_t>;
    static_assert(fits, "coll: counts and displacements must be ranges of std::size_t");
    if constexpr (fits && contiguous<std::remove_reference_t<R>>) {
      view_ = detail::span_of(range);
    } else if constexpr (fits) {
      for (const std::size_t each : range) copied_.push_back(each);
      view_ = copied_;
    }
  }

  [[nodiscard]] std::span<const std::size_t> view() const { return view_; }

  /// A buffer whose blocks are of these lengths, end to end or at these displacements.
  [[nodiscard]] arguments::side blocks() const { return {.counts = view_}; }
  [[nodiscard]] arguments::side blocks_at(const sizes& displacements) const {
    return {.counts = view_, .displacements = displacements.view_, .displaced = true};
  }

 private:
  std::vector<std::size_t> copied_;
  std::span<const std::size_t> view_;
};

template <class Given, class T>
consteval bool check_element() {
  constexpr bool as_given = std::same_as<Given, deduced> || std::same_as<Given, T>;
  constexpr bool copyable = is_element<T> && !std::is_polymorphic_v<T>;
  constexpr bool unsized = !copyable && eigen_dense<T> && !eigen_value<T>;
  constexpr bool points = !copyable && !unsized && holds_view<T>;
  static_assert(as_given, "coll: the type given as T must be the element type of the arguments");
  static_assert(!points,
                "coll: a pointer or a view means nothing on another rank; pass the data itself, "
                "for example as std::span(pointer, count), or as an mdspan with no strides");
  static_assert(!unsized,
                "coll: only Eigen's types of a fixed size are elements; call eval() on an "
                "expression, and pass a dynamic size as std::span(x.data(), x.size())");
  static_assert(copyable || points || unsized,
                "coll: the element type must be trivially copyable, or a pair or tuple of such "
                "types; if its bytes are all of its value, specialize coll::is_element");
  return as_given && copyable;
}

/// An lvalue, or a view such as std::span or cuda::std::span.
template <class R>
concept outlives_call = std::is_lvalue_reference_v<R> || std::ranges::borrowed_range<R> ||
                        contiguous_view<R> || requires {
                          typename R::element_type;
                          R::extent;
                        };

template <class Executor, class... Buffers>
consteval bool check_reachable() {
  constexpr bool reachable = (Executor::template reaches<std::remove_reference_t<Buffers>> && ...);
  static_assert(reachable || Executor::on_device,
                "coll: a buffer must be a contiguous range in host memory, such as a vector (not "
                "of bool), an array or a span");
  static_assert(reachable || !Executor::on_device,
                "coll: a buffer on the device must be a span or a thrust::device_vector");
  return reachable;
}

template <class Executor, class R>
concept writable = !std::is_const_v<typename decltype(Executor::elements(
    std::declval<std::remove_reference_t<R>&>()))::element_type>;

template <class Executor, class... Inputs>
consteval bool check_lasting() {
  constexpr bool lasts = !Executor::defers || (outlives_call<Inputs> && ...);
  static_assert(lasts,
                "coll: an asynchronous call cannot take a temporary, which would be gone before "
                "the call has finished");
  return lasts;
}

template <class Executor, class Out, bool MayBeUnused = false>
consteval bool check_output() {
  constexpr bool kept = outlives_call<Out> || (MayBeUnused && !Executor::defers);
  static_assert(writable<Executor, Out>, "coll: the output must not be const");
  static_assert(kept || !writable<Executor, Out>,
                "coll: the output is a temporary, so the result would be lost");
  return writable<Executor, Out> && kept;
}

template <class Executor, class In, class Out, bool MayBeUnused = false>
consteval bool check_buffers() {
  constexpr bool same = std::same_as<element_of<In>, element_of<Out>>;
  static_assert(same, "coll: the input and the output must have the same element type");
  if constexpr (!same || !check_output<Executor, Out, MayBeUnused>()) {
    return false;
  } else {
    return check_lasting<Executor, In>();
  }
}

template <class Executor>
consteval bool check_returns() {
  constexpr bool blocks = !Executor::on_device && !Executor::defers;
  static_assert(blocks,
                "coll: a form that returns its result runs only as a blocking call on the host; "
                "pass an output buffer instead");
  return blocks;
}

/// Eigen declares the product of any two matrices, and refuses a bad one only within its own code.
template <class T, class Op>
concept multiplies_unsquare = std::same_as<unwrapped<Op>, prod> && fixed_eigen_matrix<T> &&
                              int{T::RowsAtCompileTime} != int{T::ColsAtCompileTime};

template <class Element, class Op, bool Scan = false>
consteval bool check_operator() {
  using T = operand_of<Element, Op>;
  constexpr bool has_elements =
      !marks<Op>::elementwise || fixed_array<Element> || fixed_eigen<Element> || is_plain<T>;
  static_assert(
      has_elements,
      "coll: elementwise needs elements that are std::array, C arrays or Eigen's matrices");
  static_assert(!multiplies_unsquare<T, Op>,
                "coll: prod is the matrix product, which needs square matrices; to multiply each "
                "coefficient, wrap it in coll::elementwise");
  static_assert(!built_in_number<Op>,
                "coll: a call takes no pointer and count; pass each buffer as one argument, for "
                "example as std::span(pointer, count)");
  if constexpr (std::same_as<Op, no_operator> || !is_element<T>) {
    return true;
  } else if constexpr (!has_elements || built_in_number<Op> || multiplies_unsquare<T, Op>) {
    return false;
  } else {
    constexpr bool averages = std::same_as<unwrapped<Op>, avg>;
    constexpr bool callable = reduces<unwrapped<Op>, T>;
    constexpr bool divisible = std::floating_point<T> || narrow_float<T> || complex_shaped<T>;
    static_assert(callable || fixed_array<T>,
                  "coll: the operator cannot be called as T(T, T) for this element type");
    static_assert(callable || !fixed_array<T>,
                  "coll: the operator cannot be called as T(T, T) for these arrays; to apply it to "
                  "each of their elements, wrap it in coll::elementwise");
    static_assert(!averages || divisible || Scan || !callable,
                  "coll: avg needs a floating-point or complex type; for integers, sum and divide");
    static_assert(!averages || !Scan, "coll: a scan cannot take avg; sum, and divide by the count");
    return callable && (!averages || (divisible && !Scan));
  }
}

template <class Policy>
inline constexpr bool has_two_levels = false;
template <template <class> class Policy, class Local, class Across>
inline constexpr bool has_two_levels<Policy<hierarchical<Local, Across>>> = true;

template <class Policy>
inline constexpr bool has_lanes = false;
template <template <class> class Policy, class Local, class Across>
inline constexpr bool has_lanes<Policy<multilane<Local, Across>>> = true;

template <class Policy, class Op, class T>
consteval bool check_policy() {
  constexpr bool in_order = commutes<Op, T> || keeps_order<Policy>;
  static_assert(defined<Policy> || has_two_levels<Policy> || has_lanes<Policy>,
                "coll: this algorithm has no policy for this collective; use automatic or direct, "
                "or specialize the collective's policy with `name` and `run`");
  static_assert(defined<Policy> || !has_two_levels<Policy>,
                "coll: this hierarchical<Local, Across> has no policy for this collective; it "
                "serves all_reduce, reduce, reduce_scatter, broadcast, all_gather and barrier, and "
                "needs Across's policy for that call, and Local's reduce_policy, broadcast_policy "
                "or all_gather_policy; specialize those, or use tree");
  static_assert(defined<Policy> || !has_lanes<Policy>,
                "coll: this multilane<Local, Across> has no policy for this collective; it serves "
                "all_reduce, reduce, reduce_scatter, broadcast and all_gather, and needs Across's "
                "policy for that call, and Local's reduce_scatter_policy, all_gather_policy or "
                "broadcast_policy; specialize those, or use direct");
  static_assert(!defined<Policy> || in_order,
                "coll: this algorithm cannot keep the rank order that the operator needs; use "
                "direct or automatic, or wrap the operator in coll::commutative");
  return defined<Policy> && in_order;
}

template <class Given, class T, class Policy, class Op, bool Scan = false>
consteval bool check_types() {
  if constexpr (check_element<Given, T>()) {
    return check_operator<T, Op, Scan>() && check_policy<Policy, Op, T>();
  }
  return false;
}

template <class Executor, class In, class Out, class Given, class Policy, class Op,
          bool MayBeUnused, bool Scan>
consteval bool check_arguments() {
  if constexpr (check_reachable<Executor, In, Out>()) {
    if constexpr (check_buffers<Executor, In, Out, MayBeUnused>()) {
      return check_types<Given, element_of<In>, Policy, Op, Scan>();
    }
  }
  return false;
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

/// A built-in operator may be given to any algorithm, but on a user's type it need not commute. An
/// algorithm that would lose the rank order then gives way to `automatic`.
template <class Collective, class Algo, class T, class Op,
          class Policy = typename Collective::template policy<Algo>>
using safe_algorithm = std::conditional_t<presumed_commutative<Op> && !commutes<Op, T> &&
                                              defined<Policy> && !keeps_order<Policy>,
                                          automatic, Algo>;

}  // namespace coll::detail
