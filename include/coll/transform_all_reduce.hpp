#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>

#include "../detail/transform_source.hpp"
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
  using algo = typename pick_algorithm<GivenAlgo, typename Executor::algorithm>::type;
  using result = typename Executor::result;
  static_assert(!std::same_as<unwrapped<Op>, avg>,
                "coll: transform_all_reduce cannot take avg; sum, and divide by the count");
  if constexpr (!check_reachable<Executor, First, Second>() ||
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

/// Gives every rank one value from an array that is spread over all of them:
/// `op(init, transform(x0), transform(x1), ...)`, over rank 0's elements, then rank 1's, and so on.
/// The ranks' shares may differ in size, or be empty. Rank 0's `init` is applied once, on the left.
/// `transform` takes an element, or an element and its index in this rank's share.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, class Value, class Transform>
  requires(!detail::buffer<Value>)
[[nodiscard]] Value transform_all_reduce(
    On&& on, In&& in, const Value& init, Op op, Transform transform,
    std::source_location where = std::source_location::current()) {
  return detail::transform_to_value<T, Algo, false>(detail::access::executor(on), in, in, init, op,
                                                    transform, where);
}

/// The same over `transform(first[i], second[i])`.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer First, detail::buffer Second, class Value,
          class Transform>
[[nodiscard]] Value transform_all_reduce(
    On&& on, First&& first, Second&& second, const Value& init, Op op, Transform transform,
    std::source_location where = std::source_location::current()) {
  return detail::transform_to_value<T, Algo, true>(detail::access::executor(on), first, second,
                                                   init, op, transform, where);
}

/// Writes the value to `out`, a buffer of one element. This form runs asynchronously and on the
/// device too.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, class Value, class Transform,
          detail::buffer Out>
  requires(!detail::buffer<Value>)
detail::result_on<On> transform_all_reduce(
    On&& on, In&& in, const Value& init, Op op, Transform transform, Out&& out,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  static_cast<void>(detail::check_lasting<decltype(executor), In>());
  return detail::transform_call<T, Algo, false>(executor, in, in, init, op, transform,
                                                detail::single_output<Value, Out>(executor, out),
                                                where);
}

/// The same over `transform(first[i], second[i])`.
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
