#pragma once

#include <cstddef>
#include <cstring>

#include "../../coll/operators.hpp"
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

template <fixed_array T>
struct padding<T> {
  static constexpr bool exists = padding<innermost<T>>::exists;

  static void clear(std::byte* element) { clear_padding<innermost<T>>(element, sizeof(T)); }
};

/// Null if T has none.
template <class T>
inline constexpr auto padding_clearer = padding<T>::exists ? &clear_padding<T> : nullptr;

}  // namespace coll::detail
