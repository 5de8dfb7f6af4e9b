#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <tuple>
#include <type_traits>

#include "../../coll/operators.hpp"
#include "eigen_types.hpp"
#include "element_types.hpp"

// Zeroes the bytes of an element that hold no value, so that results agree to the last byte and no
// uninitialized memory is sent. Only the layouts of the types that coll knows can be seen.
namespace coll::detail {

template <class T>
struct padding {
  static constexpr bool exists = x87_float<T>;

  static void clear([[maybe_unused]] std::byte* element) {
    if constexpr (exists) std::memset(element + 10, 0, sizeof(T) - 10);
  }
};

/// Of the whole elements in `bytes`.
template <class T>
void clear_padding(std::byte* elements, std::size_t bytes) {
  if constexpr (padding<T>::exists) {
    for (std::size_t at = 0; at + sizeof(T) <= bytes; at += sizeof(T))
      padding<T>::clear(elements + at);
  }
}

/// Of a struct that has just these two members.
template <class Whole, class First, class Second>
struct pair_padding {
  static constexpr bool exists = sizeof(Whole) != sizeof(First) + sizeof(Second) ||
                                 padding<First>::exists || padding<Second>::exists;

  static void clear(std::byte* element) {
    constexpr std::size_t second = round_up(sizeof(First), alignof(Second));
    padding<First>::clear(element);
    std::memset(element + sizeof(First), 0, second - sizeof(First));
    padding<Second>::clear(element + second);
    std::memset(element + second + sizeof(Second), 0, sizeof(Whole) - second - sizeof(Second));
  }
};

template <class T, class Index>
struct padding<indexed<T, Index>> : pair_padding<indexed<T, Index>, T, Index> {};

template <complex_number T>
struct padding<T> : pair_padding<T, typename T::value_type, typename T::value_type> {};

/// Of a type that is nothing but values of the type `Each`.
template <class Whole, class Each>
struct array_padding {
  static constexpr bool exists = padding<Each>::exists;

  static void clear(std::byte* element) { clear_padding<Each>(element, sizeof(Whole)); }
};

template <fixed_array T>
struct padding<T> : array_padding<T, innermost<T>> {};

template <eigen_value T>
struct padding<T> : array_padding<T, typename T::Scalar> {};

template <class T>
inline constexpr std::size_t value_bytes = std::is_empty_v<T> ? 0 : sizeof(T);

template <class Whole, class Members>
struct tuple_padding;

/// The standard library decides the order of the members, so they are found by their addresses.
template <class Whole, class... Members>
struct tuple_padding<Whole, type_list<Members...>> {
  static constexpr bool exists = sizeof(Whole) != (value_bytes<Members> + ... + 0) ||
                                 (padding<std::remove_cv_t<Members>>::exists || ...);

  static void clear([[maybe_unused]] std::byte* element) {
    if constexpr (exists) {
      alignas(Whole) std::byte copy[sizeof(Whole)];
      std::memcpy(copy, element, sizeof(Whole));
      std::memset(element, 0, sizeof(Whole));
      std::apply([&](const auto&... members) { (restore(members, copy, element), ...); },
                 *reinterpret_cast<const Whole*>(copy));
    }
  }

  /// Puts a member of `copy` back in its place in `element`.
  template <class Member>
  static void restore(const Member& member, const std::byte* copy, std::byte* element) {
    const auto* const from = reinterpret_cast<const std::byte*>(std::addressof(member));
    std::memcpy(element + (from - copy), from, value_bytes<Member>);
    if constexpr (!std::is_empty_v<Member>) padding<Member>::clear(element + (from - copy));
  }
};

template <pair_or_tuple T>
struct padding<T> : tuple_padding<T, members_of<T>> {};

/// Null if T has none.
template <class T>
inline constexpr auto padding_clearer = padding<T>::exists ? &clear_padding<T> : nullptr;

}  // namespace coll::detail
