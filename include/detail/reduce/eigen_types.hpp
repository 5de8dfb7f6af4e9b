#pragma once

#include <concepts>
#include <cstddef>

// Recognises Eigen's types by their members and their class names, so that coll needs no header of
// Eigen's. A class that a user derives from one of them is the user's own type.
namespace coll::detail {

/// Any dense matrix or array, view of one, or expression.
template <class T>
concept eigen_dense = requires {
  typename T::PlainObject;
  T::SizeAtCompileTime;
};

/// It does not hold its coefficients, as a Map, a Block and a sum do not.
template <class T>
concept eigen_expression = eigen_dense<T> && !std::derived_from<T, typename T::PlainObject>;

template <class T>
concept holds_only_coefficients = eigen_dense<T> && T::SizeAtCompileTime > 0 &&
                                  sizeof(T) == static_cast<std::size_t>(T::SizeAtCompileTime) *
                                                   sizeof(typename T::Scalar);

/// Its `*` is the matrix product.
template <class T>
concept fixed_eigen_matrix = holds_only_coefficients<T> && std::same_as<int T::Matrix::*, int T::*>;

/// An Eigen::Matrix or an Eigen::Array of a fixed size.
template <class T>
concept fixed_eigen = fixed_eigen_matrix<T> ||
                      (holds_only_coefficients<T> && std::same_as<int T::Array::*, int T::*>);

template <class T>
concept eigen_quaternion =
    fixed_eigen<typename T::Coefficients> && sizeof(T) == sizeof(typename T::Coefficients) &&
    std::same_as<int T::Quaternion::*, int T::*>;

template <class T>
concept eigen_transform =
    fixed_eigen<typename T::MatrixType> && sizeof(T) == sizeof(typename T::MatrixType) &&
    std::same_as<int T::Transform::*, int T::*>;

/// It is an array of `T::Scalar`, and nothing else.
template <class T>
concept eigen_value = fixed_eigen<T> || eigen_quaternion<T> || eigen_transform<T>;

}  // namespace coll::detail
