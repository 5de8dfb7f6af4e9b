#pragma once

#include <cstddef>

#include "immovable.hpp"

namespace coll::detail {

/// Special memory, for an allocator that uses the ordinary heap when this declines.
class memory_source : immovable {
 public:
  /// Every block is aligned to this.
  static constexpr std::size_t alignment = 4096;

  virtual ~memory_source() = default;

  /// Null if it declines. Throws std::bad_alloc if the ordinary heap has no such block either.
  virtual void* try_allocate(std::size_t bytes) = 0;
  /// Returns whether the block was one of its own.
  virtual bool try_deallocate(void* block, std::size_t bytes) noexcept = 0;
};

}  // namespace coll::detail
