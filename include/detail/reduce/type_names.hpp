#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>

#include "../../coll/operators.hpp"
#include "../base/hash.hpp"
#include "eigen_types.hpp"
#include "element_types.hpp"

// A type's name is its identity across ranks, and what error messages show. Built-in types are
// named by kind and width, so `long` matches `long long`; the standard's, Eigen's and coll's
// templates by what they hold; and users' types by size. No name depends on the compiler or on
// -std.
namespace coll::detail {

class spelling {
 public:
  template <class... Pieces>
  constexpr explicit spelling(const Pieces&... pieces) {
    (append(pieces), ...);
    if (size_ == sizeof letters_) abbreviate();
  }

  [[nodiscard]] constexpr std::string_view view() const { return {letters_, size_}; }

 private:
  constexpr void append(std::string_view text) {
    for (const char letter : text) {
      if (size_ < sizeof letters_) letters_[size_++] = letter;
      hash_ = mix(hash_, static_cast<unsigned char>(letter));
    }
  }
  constexpr void append(const spelling& other) { append(other.view()); }
  constexpr void append(std::size_t number) {
    if (number >= 10) append(number / 10);
    append(std::string_view("0123456789").substr(number % 10, 1));
  }

  /// A name that is too long ends in a hash of all of it, so that it still differs from others.
  constexpr void abbreviate() {
    const std::size_t whole = hash_;
    size_ -= 25;
    append("...#");
    append(whole);
  }

  char letters_[120]{};
  std::size_t size_ = 0;
  std::uint64_t hash_ = 0;
};

template <class T>
constexpr spelling spell() {
  constexpr std::size_t width = x87_float<T> ? 80 : 8 * sizeof(T);
  if constexpr (narrow_float<T>) {
    return spelling(narrow_float_name<T>);
  } else if constexpr (std::same_as<T, bool>) {
    return spelling("bool");
  } else if constexpr (real_number<T> && sizeof(T) == 2) {
    // Unlike coll's 16-bit floats, these are not added in float32.
    return spelling(detail::bit_cast<std::uint16_t>(T{1}) == 0x3C00 ? "_Float16" : "__bf16");
  } else if constexpr (real_number<T>) {
    return spelling("float", width);
  } else if constexpr (built_in_number<T>) {
    return spelling(static_cast<T>(-1) < T{1} ? "int" : "uint", width);
  } else if constexpr (complex_number<T>) {
    return spelling("complex", x87_float<typename T::value_type> ? 160 : width);
  } else {
    return spelling(sizeof(T), "-byte struct");
  }
}

template <class T>
inline constexpr spelling spelling_of = spell<T>();

template <class T, class Index>
inline constexpr spelling spelling_of<indexed<T, Index>>{
    "indexed<", spelling_of<std::remove_cv_t<T>>, ", ", spelling_of<std::remove_cv_t<Index>>, ">"};

template <class Count, class Period>
inline constexpr spelling spelling_of<std::chrono::duration<Count, Period>>{
    "duration<", spelling_of<Count>,       ", ", std::size_t{Period::num},
    "/",         std::size_t{Period::den}, ">"};

template <class First, class Second>
inline constexpr spelling spelling_of<std::pair<First, Second>>{
    "pair<", spelling_of<std::remove_cv_t<First>>, ", ", spelling_of<std::remove_cv_t<Second>>,
    ">"};

/// libstdc++ stores a tuple's members last to first, and libc++ first to last. Ranks that were
/// built with one and with the other must not take each other's bytes.
#ifdef _LIBCPP_VERSION
inline constexpr std::string_view tuple_name = "libc++ tuple<";
#else
inline constexpr std::string_view tuple_name = "tuple<";
#endif

template <class First, class... Rest>
inline constexpr spelling spelling_of<std::tuple<First, Rest...>>{
    tuple_name, spelling_of<std::remove_cv_t<First>>,
    spelling(", ", spelling_of<std::remove_cv_t<Rest>>)..., ">"};

template <fixed_eigen T>
inline constexpr spelling spelling_of<T>{
    fixed_eigen_matrix<T> ? "Matrix<" : "Array<",
    spelling_of<typename T::Scalar>,
    ", ",
    static_cast<std::size_t>(T::RowsAtCompileTime),
    ", ",
    static_cast<std::size_t>(T::ColsAtCompileTime),
    static_cast<bool>(T::IsRowMajor) && !T::IsVectorAtCompileTime ? ", RowMajor>" : ">"};

template <eigen_quaternion T>
inline constexpr spelling spelling_of<T>{"Quaternion<", spelling_of<typename T::Scalar>, ">"};

template <eigen_transform T>
inline constexpr spelling spelling_of<T>{"Transform<", spelling_of<typename T::MatrixType>,
                                         ", mode ", static_cast<std::size_t>(T::Mode), ">"};

/// Nested arrays count as one, and an array of users' types as a user's type.
template <fixed_array T>
inline constexpr spelling spelling_of<T> =
    spelling_of<innermost<T>>.view().ends_with("struct")
        ? spell<T>()
        : spelling(spelling_of<innermost<T>>, "[", innermost_count<T>, "]");

template <class T>
inline constexpr std::string_view type_name = spelling_of<T>.view();

}  // namespace coll::detail
