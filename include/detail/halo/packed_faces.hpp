#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

#include "../../coll/halo_faces.hpp"
#include "../base/aligned_buffer.hpp"
#include "subarrays.hpp"

namespace coll::detail {

/// The faces that a rank sends, or those that it receives, end to end in one buffer. All those for
/// one neighbour lie together, and are one message.
template <std::size_t ElementBytes, std::size_t Dimensions>
class packed_faces {
 public:
  struct face {
    int distance;  ///< The receiver's rank less the sender's, modulo the number of ranks.
    subarray<Dimensions> part;
  };

  struct message {
    int distance;
    std::size_t first;  ///< In elements, as is the count.
    std::size_t count;
  };

  packed_faces() = default;

  /// The faces must lie within an array of these extents. Throws if there is no memory for them.
  packed_faces(const std::vector<face>& faces, const indices<Dimensions>& extents)
      : extents_(extents) {
    std::vector<int> distances;
    distances.reserve(faces.size());
    for (const face& each : faces) distances.push_back(each.distance);
    std::sort(distances.begin(), distances.end());
    distances.erase(std::unique(distances.begin(), distances.end()), distances.end());
    std::size_t total = 0;
    for (const int distance : distances) {
      const std::size_t first = total;
      for (const face& each : faces) {
        const std::size_t count = detail::volume(each.part.extents);
        if (each.distance != distance || count == 0) continue;
        if (count > PTRDIFF_MAX / ElementBytes - total)
          throw std::length_error("too many elements");
        parts_.push_back(each.part);
        total += count;
      }
      if (total != first) messages_.push_back({distance, first, total - first});
    }
    buffer_.grow(total * ElementBytes);
    // A receive looks at the first element of its buffer, to refuse a view.
    if (total != 0) std::memset(buffer_.data(), 0, total * ElementBytes);
  }

  /// By increasing distance. None is empty.
  [[nodiscard]] std::span<const message> messages() const { return messages_; }
  [[nodiscard]] std::byte* data_of(const message& each) const {
    return buffer_.data() + each.first * ElementBytes;
  }

  void pack(const std::byte* array) {
    for_each_packed_row([array](std::size_t at, std::byte* packed, std::size_t length) {
      copy_row(packed, array + at, length);
    });
  }

  void unpack(std::byte* array) const {
    for_each_packed_row([array](std::size_t at, const std::byte* packed, std::size_t length) {
      copy_row(array + at, packed, length);
    });
  }

 private:
  /// Calls `visit` with a row's offset in the array, its place in the buffer, and its length.
  template <class Visit>
  void for_each_packed_row(const Visit& visit) const {
    std::byte* packed = buffer_.data();
    for (const subarray<Dimensions>& part : parts_) {
      detail::for_each_row(part, extents_, [&](std::size_t index, std::size_t length) {
        visit(index * ElementBytes, packed, length);
        packed += length * ElementBytes;
      });
    }
  }

  /// The faces at the ends of the last dimension have rows of one element, which need no call.
  static void copy_row(std::byte* to, const std::byte* from, std::size_t length) {
    if (length == 1) {
      std::memcpy(to, from, ElementBytes);
    } else {
      std::memcpy(to, from, length * ElementBytes);
    }
  }

  indices<Dimensions> extents_{};
  std::vector<subarray<Dimensions>> parts_;
  std::vector<message> messages_;
  aligned_buffer buffer_;
};

}  // namespace coll::detail
