#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "../../coll/halo_faces.hpp"
#include "../base/bits.hpp"
#include "../base/text.hpp"

// Index arithmetic on the rectangular parts of a row-major array.
namespace coll::detail {

template <std::size_t Dimensions>
using indices = std::array<std::size_t, Dimensions>;

/// The number of elements, or SIZE_MAX if there are at least that many.
template <std::size_t Dimensions>
std::size_t volume(const indices<Dimensions>& extents) {
  std::size_t product = 1;
  for (const std::size_t each : extents)
    product = each != 0 && product > SIZE_MAX / each ? SIZE_MAX : product * each;
  return product;
}

template <std::size_t Dimensions>
bool lies_within(const subarray<Dimensions>& part, const indices<Dimensions>& extents) {
  for (std::size_t d = 0; d < Dimensions; ++d) {
    if (part.first[d] > extents[d] || part.extents[d] > extents[d] - part.first[d]) return false;
  }
  return true;
}

/// Of two parts that lie within one array.
template <std::size_t Dimensions>
bool intersect(const subarray<Dimensions>& a, const subarray<Dimensions>& b) {
  for (std::size_t d = 0; d < Dimensions; ++d) {
    const std::size_t end = smaller(a.first[d] + a.extents[d], b.first[d] + b.extents[d]);
    if (larger(a.first[d], b.first[d]) >= end) return false;
  }
  return true;
}

/// For example "{4, 4, 1}".
template <class Number, std::size_t Dimensions>
std::string in_braces(const std::array<Number, Dimensions>& numbers) {
  std::string text;
  for (const Number each : numbers) text += concat(text.empty() ? "{" : ", ", each);
  return text + "}";
}

/// Calls `visit(index, length)` for each row of a part that is not empty, in order. A row is a run
/// along the last dimension, and `index` is that of its first element in the whole array.
template <std::size_t Dimension = 0, std::size_t Dimensions, class Visit>
void for_each_row(const subarray<Dimensions>& part, const indices<Dimensions>& extents,
                  const Visit& visit, std::size_t outer = 0) {
  const std::size_t first = outer * extents[Dimension] + part.first[Dimension];
  if constexpr (Dimension + 1 == Dimensions) {
    visit(first, part.extents[Dimension]);
  } else {
    for (std::size_t i = 0; i < part.extents[Dimension]; ++i)
      detail::for_each_row<Dimension + 1>(part, extents, visit, first + i);
  }
}

}  // namespace coll::detail
