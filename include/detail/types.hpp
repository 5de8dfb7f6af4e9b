#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "../coll/float16.hpp"

// CUDA's narrow floats are named here so that files with and without CUDA agree on what they are.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// What the library knows about element types.
namespace coll::detail {

/// The name of a float narrower than 32 bits; empty for every other type.
template <class T>
inline constexpr std::string_view narrow_float_name{};
template <>
inline constexpr std::string_view narrow_float_name<float16> = "float16";
template <>
inline constexpr std::string_view narrow_float_name<bfloat16> = "bfloat16";
template <>
inline constexpr std::string_view narrow_float_name<__half> = "float16";
template <>
inline constexpr std::string_view narrow_float_name<__nv_bfloat16> = "bfloat16";
template <>
inline constexpr std::string_view narrow_float_name<__nv_fp8_e4m3> = "float8_e4m3";
template <>
inline constexpr std::string_view narrow_float_name<__nv_fp8_e5m2> = "float8_e5m2";

template <class T>
concept narrow_float = !narrow_float_name<T>.empty();

/// std::complex, known by its shape: <complex> would bring the iostreams into every user's file.
template <class T>
concept complex_number = std::floating_point<typename T::value_type> &&
                         sizeof(T) == 2 * sizeof(typename T::value_type) && requires(const T& z) {
                           { z.real() } -> std::same_as<typename T::value_type>;
                           { z.imag() } -> std::same_as<typename T::value_type>;
                         };

template <class T>
inline constexpr std::string_view built_in_family = "struct";

/// With its size, a type's identity across ranks: `long` matches `long long`, and one user's
/// struct matches another of the same size.
template <class T>
constexpr std::string_view type_family() {
  if constexpr (narrow_float<T>) {
    return narrow_float_name<T>;
  } else if constexpr (std::same_as<T, bool>) {
    return "bool";
  } else if constexpr (std::integral<T>) {
    return std::is_signed_v<T> ? "int" : "uint";
  } else if constexpr (std::floating_point<T>) {
    return "float";
  } else if constexpr (complex_number<T>) {
    return "complex";
  } else {
    return built_in_family<T>;
  }
}

}  // namespace coll::detail
