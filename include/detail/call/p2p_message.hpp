#pragma once

#include <cstddef>
#include <cstdint>

#include "../state/signature.hpp"

namespace coll {

/// A peer that is not there: sending to it and receiving from it do nothing.
inline constexpr int no_rank = -1;

namespace detail {

/// One direction of a point-to-point call.
struct p2p_message {
  call made{.root = no_rank};
  std::byte* data = nullptr;

  explicit operator bool() const { return peer() != no_rank; }

  [[nodiscard]] int peer() const { return made.root; }
  [[nodiscard]] int tag() const { return static_cast<int>(made.digest); }
  [[nodiscard]] std::size_t bytes() const { return made.count * made.kind->element_size; }
  /// The same for a send and the receive that may match it.
  [[nodiscard]] std::uint32_t type() const { return static_cast<std::uint32_t>(made.kind->hash); }
};

}  // namespace detail
}  // namespace coll
