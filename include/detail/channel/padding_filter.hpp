#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "../base/aligned_buffer.hpp"
#include "../state/signature.hpp"

namespace coll::detail {

/// Keeps the padding of the types that coll knows, which the caller cannot set, off the network.
class padding_filter {
 public:
  /// `elements` are whole. The result lasts until the next call.
  std::span<const std::byte> apply(const call_kind& kind, std::span<const std::byte> elements) {
    if (kind.clear_padding == nullptr || elements.empty()) return elements;
    copy_.grow(elements.size());
    std::memcpy(copy_.data(), elements.data(), elements.size());
    kind.clear_padding(copy_.data(), elements.size());
    return {copy_.data(), elements.size()};
  }

 private:
  aligned_buffer copy_;
};

}  // namespace coll::detail
