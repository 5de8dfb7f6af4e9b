#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "../../coll/annotations.hpp"
#include "../../coll/error.hpp"
#include "../base/text.hpp"
#include "arguments.hpp"
#include "call_form.hpp"
#include "pointer_forms.hpp"

// The one path from any collective's function to its executor.
namespace coll::detail {

template <class Collective, class Algo, class T, class Executor, class Op>
typename Executor::result start(const Executor& on, const arguments& given, Op& op,
                                std::source_location where) {
  if constexpr (Executor::defers) {
    return on.defer([kept = kept_arguments(given, sizeof(T)), op = std::move(op),
                     where](const auto& later) mutable {
      detail::start<Collective, Algo, T>(later, kept.view(), op, where);
    });
  } else {
    on.template run<Collective, Algo, T>(given, op, where);
  }
}

template <class Executor, class Range>
void describe_side(const Executor& on, Range& range, arguments::side& side) {
  const auto elements = on.elements(range);
  side.data = const_cast<std::byte*>(reinterpret_cast<const volatile std::byte*>(elements.data()));
  side.size = elements.size();
  if constexpr (contiguous_view<Range> && bare_span<std::remove_const_t<Range>>) {
    if (detail::has_gaps(range))
      on.refuse(errc::invalid_argument, "passed a view whose elements are not next to one another");
  }
  if constexpr (!Executor::on_device && may_refer<element_of<Range>>) {
    if (side.data != nullptr && side.size != 0 && detail::points_outside(elements[0]))
      on.refuse(errc::invalid_argument,
                "passed an object whose data() lies outside it; a view means nothing on another "
                "rank, so pass std::span(pointer, count)");
  }
}

/// The root of an in-place gather has passed the whole output as its input.
inline void pick_own_block(int rank, int ranks, std::size_t element, arguments& given) {
  if (rank != given.root || given.input.data == nullptr) return;
  given.input.size /= static_cast<std::size_t>(ranks);
  given.input.data += static_cast<std::size_t>(rank) * given.input.size * element;
}

/// The same from the user's own arguments, after every check that the compiler can make. `In` and
/// `Out` are references if the buffers are lvalues; `given` has the other arguments.
template <class Collective, class GivenT, class GivenAlgo, class In, class Out,
          bool InPlace = false, class Executor, class Op>
typename Executor::result collective_call(const Executor& on, std::remove_reference_t<In>& in,
                                          std::remove_reference_t<Out>& out, Op& op,
                                          arguments given, std::source_location where) {
  using T = element_of<In>;
  using result = typename Executor::result;
  using asked = typename pick_algorithm<GivenAlgo, typename Executor::algorithm>::type;
  using algo = safe_algorithm<Collective, asked, T, Op>;
  constexpr call_rules rules = Collective::rules;
  constexpr bool may_be_unused = rules.output == held::at_root && !InPlace;
  using policy = typename Collective::template policy<algo>;
  if constexpr (!check_arguments<Executor, In, Out, GivenT, policy, Op, may_be_unused,
                                 rules.is_scan()>()) {
    return result();
  } else {
    detail::describe_side(on, in, given.input);
    detail::describe_side(on, out, given.output);
    if constexpr (InPlace && rules.input == held::own_part) {
      pick_own_block(on.rank(), on.size(), sizeof(T), given);
    }
    return detail::start<Collective, algo, T>(on, given, op, where);
  }
}

/// The same for a collective that only moves data.
template <class Collective, class GivenT, class GivenAlgo, class In, class Out,
          bool InPlace = false, class Executor>
typename Executor::result moving_call(const Executor& on, std::remove_reference_t<In>& in,
                                      std::remove_reference_t<Out>& out, const arguments& given,
                                      std::source_location where) {
  no_operator none;
  return detail::collective_call<Collective, GivenT, GivenAlgo, In, Out, InPlace>(on, in, out, none,
                                                                                  given, where);
}

/// For the forms that reduce one value and return the result.
template <class Collective, class GivenT, class GivenAlgo, class Executor, class Value, class Op>
std::remove_cv_t<Value> value_call(const Executor& on, const Value& value, Op& op,
                                   const arguments& given, std::source_location where) {
  std::remove_cv_t<Value> result = value;
  if constexpr (check_returns<Executor>()) {
    std::span one(std::addressof(result), 1);
    detail::collective_call<Collective, GivenT, GivenAlgo, decltype(one), decltype(one)>(
        on, one, one, op, given, where);
  }
  return result;
}

/// A vector of zeros. `T` may have no default constructor.
template <class T>
std::vector<T> blank_vector(std::size_t count) {
  struct blank {
    unsigned char bytes[sizeof(T)];
  };
  return std::vector<T>(count, detail::bit_cast<T>(blank{}));
}

/// For the forms that return a vector of `count` elements.
template <class Collective, class GivenT, class GivenAlgo, class Executor, class In>
std::vector<element_of<In>> vector_call(const Executor& on, In&& in, std::size_t count,
                                        const arguments& given, std::source_location where) {
  using T = element_of<In>;
  if constexpr (!check_returns<Executor>() || !check_element<GivenT, T>()) {
    return {};
  } else {
    using item = std::conditional_t<std::same_as<T, bool>, unsigned char, T>;
    std::vector<item> items;
    try {
      items = detail::blank_vector<item>(count);
    } catch (const std::exception&) {
      on.refuse(errc::resource, concat("has no memory for a result of ", count, " elements"));
    }
    std::span out(reinterpret_cast<T*>(items.data()), count);
    detail::moving_call<Collective, GivenT, GivenAlgo, In&, decltype(out)>(on, in, out, given,
                                                                           where);
    if constexpr (std::same_as<T, bool>) {
      return {items.begin(), items.end()};
    } else {
      return items;
    }
  }
}

/// For the calls that take a buffer or one object: the buffer, or a span of the object.
template <class Executor, class Data, bool Writes>
decltype(auto) as_range(std::remove_reference_t<Data>& data) {
  if constexpr (buffer<Data>) {
    return (data);
  } else {
    static_assert(!Executor::on_device,
                  "coll: a buffer on the device must be a span or a thrust::device_vector");
    if constexpr (!std::is_lvalue_reference_v<Data> && !std::is_pointer_v<Data>) {
      static_assert(!Writes, "coll: the output is a temporary, so the result would be lost");
      if constexpr (!Writes) static_cast<void>(check_lasting<Executor, Data>());
    }
    return std::span(std::addressof(data), 1);
  }
}

/// What as_range() gave, and whether that is a temporary.
template <class Data, class Range>
using range_for = std::conditional_t<buffer<Data>, Data, Range>;

}  // namespace coll::detail
