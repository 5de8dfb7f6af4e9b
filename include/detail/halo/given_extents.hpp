#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "../base/text.hpp"
#include "subarrays.hpp"

namespace coll::detail {

/// An array's extents as a halo's constructor takes them: integers of any types, in braces or in a
/// `std::array`. It keeps a negative one, so that the halo can refuse it on every rank.
template <std::size_t Dimensions>
class given_extents {
 public:
  template <std::convertible_to<std::size_t>... Lengths>
    requires(sizeof...(Lengths) == Dimensions && (!std::floating_point<Lengths> && ...))
  given_extents(Lengths... lengths) {
    std::size_t dimension = 0;
    (set(dimension++, lengths), ...);
  }

  template <std::integral Length = std::size_t>
  given_extents(const std::array<Length, Dimensions>& lengths) {
    for (std::size_t d = 0; d < Dimensions; ++d) set(d, lengths[d]);
  }

  /// Completes "rank N ...", or is empty if none is negative.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] const indices<Dimensions>& values() const { return values_; }

 private:
  template <class Length>
  void set(std::size_t dimension, Length length) {
    if constexpr (std::is_signed_v<Length>) {
      if (length < 0 && fault_.empty()) {
        fault_ = concat("passed an extent of ", static_cast<std::intmax_t>(length),
                        " for dimension ", dimension, "; extents cannot be negative");
      }
    }
    values_[dimension] = static_cast<std::size_t>(length);
  }

  indices<Dimensions> values_{};
  std::string fault_;
};

}  // namespace coll::detail
