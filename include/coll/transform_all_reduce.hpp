#pragma once

/// @file
/// Reduces an array that is spread over the ranks to one value, such as a norm or a dot product.

#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>

#include "../detail/call/transform_source.hpp"
#include "all_reduce.hpp"

namespace coll {
namespace detail {

struct transform_all_reduce_call : all_reduce_call {
  static constexpr call_rules rules = all_reduce_call::rules.named("transform_all_reduce");
};

template <class Algo, class Executor, class Source, class T, class Op>
typename Executor::result start_transform(const Executor& on, Source& source,
                                          std::size_t second_count, const T& init, Op& op,
                                          std::span<T> out, std::source_location where) {
  if constexpr (Executor::defers) {
    return on.defer([=, source = std::move(source), op = std::move(op)](const auto& later) mutable {
      detail::start_transform<Algo>(later, source, second_count, init, op, out, where);
    });
  } else {
    const auto check = [&] {
      if (out.size() != 1)
        on.refuse(errc::invalid_argument,
                  concat("passed an output of ", out.size(), " elements, and not 1"));
      if (source.count != second_count) {
        on.refuse(errc::invalid_argument,
                  concat("passed inputs of ", source.count, " and ", second_count,
                         " elements; they must be the same size"));
      }
      if (source.count != 0 && (source.first == nullptr || source.second == nullptr))
        on.refuse(errc::invalid_argument, "passed a null buffer that is not empty");
    };
    on.template run_transform<transform_all_reduce_call, Algo>(source, init, op, out.data(), check,
                                                               where);
  }
}

/// `second` is `first` for the forms that have one input.
template <class GivenT, class GivenAlgo, bool Binary, class Executor, class First, class Second,
          class T, class Op, class Transform>
typename Executor::result transform_call(const Executor& on, First& first, Second& second,
                                         const T& init, Op& op, Transform& transform,
                                         std::span<T> out, std::source_location where) {
  using asked = typename pick_algorithm<GivenAlgo, typename Executor::algorithm>::type;
  using algo = safe_algorithm<all_reduce_call, asked, T, Op>;
  using result = typename Executor::result;
  static_assert(!std::same_as<unwrapped<Op>, avg>,
                "coll: transform_all_reduce cannot take avg; sum, and divide by the count");
  static_assert(
      !marks<Op>::elementwise,
      "coll: transform_all_reduce cannot take elementwise; pass an operator on whole arrays");
  if constexpr (marks<Op>::elementwise || !check_reachable<Executor, First, Second>() ||
                !check_types<GivenT, T, all_reduce_policy<algo>, Op>()) {
    return result();
  } else {
    const auto left = on.elements(first);
    const auto right = on.elements(second);
    using other = std::conditional_t<Binary, element_of<Second>, void>;
    transform_source<element_of<First>, other, Transform> source{left.data(), right.data(),
                                                                 left.size(), std::move(transform)};
    return detail::start_transform<algo>(on, source, right.size(), init, op, out, where);
  }
}

template <class GivenT, class GivenAlgo, bool Binary, class Executor, class First, class Second,
          class T, class Op, class Transform>
T transform_to_value(const Executor& on, First& first, Second& second, const T& init, Op& op,
                     Transform& transform, std::source_location where) {
  T result = init;
  if constexpr (check_returns<Executor>()) {
    transform_call<GivenT, GivenAlgo, Binary>(on, first, second, init, op, transform,
                                              std::span(std::addressof(result), 1), where);
  }
  return result;
}

template <class T, class Out, class Executor>
std::span<T> single_output(const Executor& on, std::remove_reference_t<Out>& out) {
  static_assert(std::same_as<element_of<Out>, T>,
                "coll: the output's element type must be the type of `init`");
  static_assert(outlives_call<Out>, "coll: the output is a temporary, so the result would be lost");
  return on.elements(out);
}

}  // namespace detail

/// Transforms every element on every rank, reduces them all to one value, and returns it on every
/// rank.
///
/// The result is `op` over `init`, then `transform` of each of rank 0's elements, then of rank 1's,
/// and so on. It does the work of `std::transform_reduce` followed by `MPI_Allreduce`. Elements are
/// grouped pairwise, so a floating-point sum need not have the bits of a serial loop.
///
/// @code{.cpp}
/// const double squares =
///     coll::transform_all_reduce(comm, x, 0.0, coll::sum{}, [](double v) { return v * v; });
/// @endcode
///
/// @tparam T         The result's type, which is that of `init`. Deduced if omitted.
/// @tparam Op        The operator's type. Deduced from `op` if omitted.
/// @tparam Algo      The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                   `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on         `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///                   blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///                   error.
/// @param in         This rank's share of the array. The shares may differ in length, or be empty.
/// @param init       Sets the result's type, which must be the same on every rank. Only rank 0's
///                   value is used, once, as the leftmost operand.
/// @param op         An associative operator, the same on every rank. `coll::avg` is a compile
///                   error.
/// @param transform  Called as `transform(element)`, or else as `transform(element, index)`, with
///                   the index in this rank's share.
/// @param where      The caller's file and line, for error messages. Leave it out.
/// @return The result, with the same bits on every rank.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, class Value, class Transform>
  requires detail::single_value<Value>
[[nodiscard]] Value transform_all_reduce(
    On&& on, In&& in, const Value& init, Op op, Transform transform,
    std::source_location where = std::source_location::current()) {
  return detail::transform_to_value<T, Algo, false>(detail::access::executor(on), in, in, init, op,
                                                    transform, where);
}

/// Transforms pairs of elements from two arrays, reduces them over all ranks to one value, and
/// returns it on every rank.
///
/// The result is `op` over `init`, then `transform(first[i], second[i])` for each `i` on rank 0,
/// then on rank 1, and so on.
///
/// @code{.cpp}
/// const double dot =
///     coll::transform_all_reduce(comm, x, y, 0.0, coll::sum{}, std::multiplies<>{});
/// @endcode
///
/// @tparam T         The result's type, which is that of `init`. Deduced if omitted.
/// @tparam Op        The operator's type. Deduced from `op` if omitted.
/// @tparam Algo      The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                   `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on         `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///                   blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///                   error.
/// @param first      This rank's share of one array. The ranks' shares may differ in length, or be
///                   empty.
/// @param second     This rank's share of the other array, as long as `first`.
/// @param init       Sets the result's type, which must be the same on every rank. Only rank 0's
///                   value is used, once, as the leftmost operand.
/// @param op         An associative operator, the same on every rank. `coll::avg` is a compile
///                   error.
/// @param transform  Called as `transform(first[i], second[i])`.
/// @param where      The caller's file and line, for error messages. Leave it out.
/// @return The result, with the same bits on every rank.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer First, detail::buffer Second, class Value,
          class Transform>
  requires(!detail::buffer<Transform>)
[[nodiscard]] Value transform_all_reduce(
    On&& on, First&& first, Second&& second, const Value& init, Op op, Transform transform,
    std::source_location where = std::source_location::current()) {
  return detail::transform_to_value<T, Algo, true>(detail::access::executor(on), first, second,
                                                   init, op, transform, where);
}

/// Transforms every element on every rank, reduces them all to one value, and writes it to `out` on
/// every rank.
///
/// The result is `op` over `init`, then `transform` of each of rank 0's elements, then of rank 1's,
/// and so on. Unlike the form that returns it, this one also runs in the background and on a GPU.
/// On a GPU, `op` and `transform` must be structs whose call is marked `COLL_HOST_DEVICE`, and the
/// result may have at most 480 bytes.
///
/// @tparam T         The result's type, which is that of `init`. Deduced if omitted.
/// @tparam Op        The operator's type. Deduced from `op` if omitted.
/// @tparam Algo      The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                   `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on         Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                   optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param in         This rank's share of the array. The shares may differ in length, or be empty.
/// @param init       Sets the result's type, which must be the same on every rank. Only rank 0's
///                   value is used, once, as the leftmost operand.
/// @param op         An associative operator, the same on every rank. `coll::avg` is a compile
///                   error.
/// @param transform  Called as `transform(element)`, or else as `transform(element, index)`, with
///                   the index in this rank's share.
/// @param out        A buffer of one element, of the type of `init`.
/// @param where      The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, class Value, class Transform,
          detail::buffer Out>
  requires detail::single_value<Value>
detail::result_on<On> transform_all_reduce(
    On&& on, In&& in, const Value& init, Op op, Transform transform, Out&& out,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  static_cast<void>(detail::check_lasting<decltype(executor), In>());
  return detail::transform_call<T, Algo, false>(executor, in, in, init, op, transform,
                                                detail::single_output<Value, Out>(executor, out),
                                                where);
}

/// Transforms pairs of elements from two arrays, reduces them over all ranks to one value, and
/// writes it to `out` on every rank.
///
/// The result is `op` over `init`, then `transform(first[i], second[i])` for each `i` on rank 0,
/// then on rank 1, and so on. Unlike the form that returns it, this one also runs in the background
/// and on a GPU. On a GPU, `op` and `transform` must be structs whose call is marked
/// `COLL_HOST_DEVICE`, and the result may have at most 480 bytes.
///
/// @tparam T         The result's type, which is that of `init`. Deduced if omitted.
/// @tparam Op        The operator's type. Deduced from `op` if omitted.
/// @tparam Algo      The algorithm, the same on every rank: `automatic` (the default), `direct`,
///                   `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on         Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each
///                   optionally with `.within(deadline)` and `.with(algorithm)`.
/// @param first      This rank's share of one array. The ranks' shares may differ in length, or be
///                   empty.
/// @param second     This rank's share of the other array, as long as `first`.
/// @param init       Sets the result's type, which must be the same on every rank. Only rank 0's
///                   value is used, once, as the leftmost operand.
/// @param op         An associative operator, the same on every rank. `coll::avg` is a compile
///                   error.
/// @param transform  Called as `transform(first[i], second[i])`.
/// @param out        A buffer of one element, of the type of `init`.
/// @param where      The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer First, detail::buffer Second, class Value,
          class Transform, detail::buffer Out>
detail::result_on<On> transform_all_reduce(
    On&& on, First&& first, Second&& second, const Value& init, Op op, Transform transform,
    Out&& out, std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  static_cast<void>(detail::check_lasting<decltype(executor), First, Second>());
  return detail::transform_call<T, Algo, true>(executor, first, second, init, op, transform,
                                               detail::single_output<Value, Out>(executor, out),
                                               where);
}

}  // namespace coll
