#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

#include "../reduce/eigen_types.hpp"
#include "../reduce/element_types.hpp"

// Tells an object that holds its data from one that only points to it. Both may be trivially
// copyable, but the bytes of the second mean nothing on another rank. Types are known by their
// shape, so that other libraries' views count too.
namespace coll::detail {

template <class Reference>
concept writable_lvalue =
    std::is_lvalue_reference_v<Reference> && !std::is_const_v<std::remove_reference_t<Reference>>;

template <class T>
constexpr bool make_from_bytes() {
  struct {
    unsigned char all[sizeof(T)];
  } const zeros{};
  [[maybe_unused]] const T made = __builtin_bit_cast(T, zeros);
  return true;
}

/// A constant expression can make an object from bytes only if the object holds no pointer.
template <class T>
concept holds_no_pointer = std::is_trivially_copyable_v<T> &&
                           requires { typename std::bool_constant<detail::make_from_bytes<T>()>; };

template <class T>
concept fits_pointer = std::is_class_v<T> && sizeof(T) >= sizeof(void*);

template <class T>
concept mdspan_shaped = requires(const T& view) { view.data_handle(); };

/// Through a const object, only a view gives elements that may be written.
template <class T>
concept span_shaped = fits_pointer<T> && requires(const T& view) {
  requires std::is_pointer_v<decltype(view.data())>;
  requires writable_lvalue<decltype(*view.data())> || std::is_const_v<typename T::element_type>;
} && !holds_no_pointer<std::remove_cv_t<T>>;

template <class T>
concept iterator_shaped = requires(T& at) {
  requires std::is_lvalue_reference_v<decltype(*at)>;
  requires std::input_or_output_iterator<T>;
};

template <class T>
concept pointer_shaped =
    fits_pointer<T> && (iterator_shaped<T> ||
                        requires(const T& view) { requires writable_lvalue<decltype(*view)>; } ||
                        requires(const T& view) { requires writable_lvalue<decltype(view[0])>; }) && !holds_no_pointer<T>;

template <class T>
concept refers = std::is_pointer_v<T> || std::is_member_pointer_v<T> || std::is_null_pointer_v<T> ||
                 !std::same_as<std::unwrap_reference_t<T>, T> || std::ranges::view<T> ||
                 mdspan_shaped<T> || span_shaped<T> || pointer_shaped<T>;

/// Whether T is a pointer or a view, or an array, pair or tuple that holds one.
template <class T>
inline constexpr bool holds_view = std::is_reference_v<T> || refers<T>;
template <fixed_array T>
inline constexpr bool holds_view<T> = holds_view<innermost<T>>;
template <pair_or_tuple T>
inline constexpr bool holds_view<T> = holds_view<members_of<T>>;
template <class... Members>
inline constexpr bool holds_view<type_list<Members...>> =
    (holds_view<std::remove_cv_t<Members>> || ...);

/// An mdspan whose type says that it has each element of a stretch of memory once.
template <class T>
concept contiguous_mdspan = requires(const T& view) {
  requires std::is_pointer_v<decltype(view.data_handle())>;
  requires std::same_as<typename T::reference, decltype(*view.data_handle())>;
  requires T::is_always_exhaustive() && T::is_always_unique();
  view.size();
};

/// A pointer and a size, and no room for more.
template <class T>
concept bare_span = span_shaped<T> && sizeof(T) <= 2 * sizeof(void*) && requires(const T& view) {
  requires sizeof(view.size()) == sizeof(std::size_t);
} && !requires(const T& view) { view.stride(); };

/// It is no range, but a call can take its elements as one.
template <class T>
concept contiguous_view =
    !std::ranges::range<T&> && (contiguous_mdspan<std::remove_cv_t<T>> || bare_span<T>);

/// The iterators of Eigen 3.4.0 do not say that a vector is contiguous.
template <class R>
concept contiguous =
    (std::ranges::contiguous_range<R&> && std::ranges::sized_range<R&>) || contiguous_view<R> ||
    (std::ranges::range<R&> && fixed_eigen<std::remove_cv_t<R>>);

/// The elements of a contiguous range or view, in the order of their addresses.
template <class R>
auto span_of(R& data) {
  if constexpr (!contiguous_view<R>) {
    return std::span(std::ranges::data(data), static_cast<std::size_t>(std::ranges::size(data)));
  } else if constexpr (mdspan_shaped<R>) {
    return std::span(data.data_handle(), static_cast<std::size_t>(data.size()));
  } else {
    return std::span(data.data(), static_cast<std::size_t>(data.size()));
  }
}

/// Whether a view that looks contiguous turns out to have a stride.
template <bare_span View>
bool has_gaps(const View& view) {
  if constexpr (requires { &view[1] == view.data(); }) {
    return view.size() > 1 && &view[1] != view.data() + 1;
  } else if constexpr (requires { &view(1) == view.data(); }) {
    return view.size() > 1 && &view(1) != view.data() + 1;
  } else {
    return false;
  }
}

/// Its type does not say whether it holds its data.
template <class T>
concept may_refer = fits_pointer<T> && !fixed_array<T> && requires(const T& fixed) {
  requires std::is_pointer_v<decltype(fixed.data())>;
  { fixed.data() } -> std::convertible_to<const void*>;
};

/// Whether data() is an address that the object stores, and not one within it.
template <may_refer T>
bool points_outside(const T& object) {
  const auto* const bytes = reinterpret_cast<const std::byte*>(std::addressof(object));
  const auto data = reinterpret_cast<std::uintptr_t>(object.data());
  if (data == 0 || data - reinterpret_cast<std::uintptr_t>(bytes) < sizeof(T)) return false;
  for (std::size_t at = 0; at + sizeof data <= sizeof(T); at += sizeof data) {
    if (std::memcmp(bytes + at, &data, sizeof data) == 0) return true;
  }
  return false;
}

}  // namespace coll::detail
