#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "../base/bits.hpp"
#include "../reduce/padding.hpp"

// What the host's and the device's transform_all_reduce have in common.
namespace coll::detail {

/// A rank's share of a reduction, which is absent if it has no elements: operators have no
/// identity. It is held as bytes, so that T needs no default constructor.
template <class T>
struct maybe {
  struct alignas(T) storage {
    unsigned char bytes[sizeof(T)];
  };

  storage held;
  bool present;

  COLL_HOST_DEVICE static maybe of(const T& value) {
    return {detail::bit_cast<storage>(value), true};
  }
  [[nodiscard]] COLL_HOST_DEVICE T value() const { return detail::bit_cast<T>(held); }
};

template <class T>
struct padding<maybe<T>> : pair_padding<maybe<T>, T, bool> {};

/// One or two arrays, and the function that makes a value of each position. `Second` may be void.
template <class First, class Second, class Transform>
struct transform_source {
  static constexpr bool is_binary = !std::is_void_v<Second>;
  static constexpr bool takes_index = !requires(Transform& f, const First& x) { f(x); };

  const First* first;
  const Second* second;
  std::size_t count;
  Transform transform;

  template <class Visit>
  void each_input(const Visit& visit) const {
    visit(first);
    if constexpr (is_binary) visit(second);
  }

  /// On the host.
  decltype(auto) operator()(std::size_t i) {
    if constexpr (is_binary) {
      return transform(first[i], second[i]);
    } else if constexpr (takes_index) {
      return transform(first[i], i);
    } else {
      return transform(first[i]);
    }
  }
};

}  // namespace coll::detail
