#pragma once

/// @file
/// Which types a buffer may hold, and how to add one of your own.

#include <concepts>
#include <type_traits>

#include "../detail/call/views.hpp"
#include "../detail/reduce/eigen_types.hpp"
#include "../detail/reduce/element_types.hpp"
#include "operators.hpp"

namespace coll {
namespace detail {

template <class T>
consteval bool is_element_by_default();

}  // namespace detail

/// Whether `T` can be the element type of a call: whether a copy of its bytes is a copy of its
/// value, in another process too.
///
/// It is true of:
///
/// - trivially copyable types, other than pointers and views
/// - Eigen's `Matrix` and `Array` of a fixed size, `Quaternion` and `Transform`
/// - a `std::pair`, `std::tuple`, `std::array` or `coll::indexed` of elements
///
/// Specialize it as true for a type that holds all of its data, but is not trivially copyable
/// because it or a member has a copy constructor or an assignment of its own. coll then copies it
/// as bytes, and may not run those or its destructor. The claim is not checked. Specialize it as
/// false to keep a struct that holds a pointer out of all calls.
///
/// @code{.cpp}
/// struct particle {
///   Eigen::Vector3d position, velocity;
/// };
/// template <>
/// inline constexpr bool coll::is_element<particle> = true;
/// @endcode
///
/// @tparam T  The type. Specialize it without `const`, before the first call that uses it.
template <class T>
inline constexpr bool is_element = detail::is_element_by_default<T>();

namespace detail {

template <class... Members>
consteval bool are_elements(type_list<Members...> /*members*/) {
  return (is_element<Members> && ...);
}

template <class T>
inline constexpr bool is_indexed_element = false;
template <class T, class Index>
inline constexpr bool is_indexed_element<indexed<T, Index>> = is_element<T> && is_element<Index>;

template <class T>
consteval bool is_element_by_default() {
  if constexpr (!std::is_object_v<T>) {
    return false;
  } else if constexpr (!std::same_as<T, std::remove_cv_t<T>>) {
    return is_element<std::remove_cv_t<T>>;
  } else if constexpr (fixed_array<T>) {
    return is_element<innermost<T>>;
  } else if constexpr (pair_or_tuple<T>) {
    return detail::are_elements(members_of<T>{});
  } else if constexpr (eigen_value<T>) {
    return is_element<typename T::Scalar>;
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    return !refers<T> && !eigen_expression<T>;
  } else {
    return is_indexed_element<T>;
  }
}

}  // namespace detail
}  // namespace coll
