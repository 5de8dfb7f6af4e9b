#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "../../coll/float16.hpp"

// CUDA's narrow floats are named here so that files with and without CUDA agree on what they are.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// What the library knows about element types.
namespace coll::detail {

template <class T, class... Candidates>
concept one_of = (std::same_as<T, Candidates> || ...);

/// The name of a float narrower than 32 bits; empty for every other type.
template <class T>
inline constexpr std::string_view narrow_float_name =
    one_of<T, float16, __half>           ? "float16"
    : one_of<T, bfloat16, __nv_bfloat16> ? "bfloat16"
    : one_of<T, __nv_fp8_e4m3>           ? "float8_e4m3"
    : one_of<T, __nv_fp8_e5m2>           ? "float8_e5m2"
                                         : "";

template <class T>
concept narrow_float = !narrow_float_name<T>.empty();

/// A built-in number. It includes __int128, __float128 and _Float16, which the standard's traits
/// include or not according to -std.
template <class T>
concept built_in_number =
    std::is_arithmetic_v<T> || (!std::is_class_v<T> && !std::is_union_v<T> &&
                                std::is_convertible_v<double, T> && requires(T x) {
                                  { x < T{} } -> std::same_as<bool>;
                                });

template <class T>
concept real_number = built_in_number<T> && !std::same_as<T, bool> && static_cast<T>(0.5) != T{};

/// x86's `long double`, which fills 10 of its 16 bytes.
template <class T>
concept x87_float = std::same_as<T, long double> && __LDBL_MANT_DIG__ == 64;

template <class T>
concept complex_shaped = std::floating_point<typename T::value_type> &&
                         sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& z) {
                           { z.real() } -> std::same_as<typename T::value_type>;
                           { z.imag() } -> std::same_as<typename T::value_type>;
                         };

/// std::complex and its namesakes in Thrust and libcu++, known by shape and by the class's own
/// name: <complex> would bring the iostreams into every user's file.
template <class T>
concept complex_number = complex_shaped<T> && std::same_as<int T::complex::*, int T::*>;

/// A type that only looks like std::complex may store something else, such as an angle, so `avg`
/// prefers its own division to dividing each half of it.
template <class T>
concept divides_itself = !complex_number<T> && requires(const T& z, typename T::value_type by) {
  static_cast<T>(z / by);
};

/// std::array and its namesakes, known in the same way.
template <class T>
concept array_class = std::same_as<int T::array::*, int T::*> &&
                      sizeof(T) == std::tuple_size<T>::value * sizeof(typename T::value_type);

template <class T>
concept fixed_array = std::is_bounded_array_v<T> || array_class<T>;

template <class T>
struct innermost_of : std::remove_cv<T> {};
template <class T, std::size_t Size>
struct innermost_of<T[Size]> : innermost_of<std::remove_cv_t<T>> {};
template <array_class T>
struct innermost_of<T> : innermost_of<std::remove_cv_t<typename T::value_type>> {};

/// What an array of any depth holds; T itself if it is no array.
template <class T>
using innermost = typename innermost_of<T>::type;

template <class T>
inline constexpr std::size_t innermost_count = sizeof(T) / sizeof(innermost<T>);

template <class... Types>
struct type_list {};

template <class First, class Second>
type_list<First, Second> list_members(std::type_identity<std::pair<First, Second>>);
template <class... Members>
type_list<Members...> list_members(std::type_identity<std::tuple<Members...>>);

template <class T>
using members_of = decltype(detail::list_members(std::type_identity<T>{}));

template <class T>
concept pair_or_tuple = requires { typename members_of<T>; };

}  // namespace coll::detail
