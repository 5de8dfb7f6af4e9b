#pragma once

/// @file
/// An allocator for buffers that the other ranks of a host read directly.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "../detail/base/memory_source.hpp"
#include "communicator.hpp"

namespace coll {

/// Allocates buffers that the other ranks of this host can read directly, so that a long message
/// that is sent from one is copied once and not twice.
///
/// It speeds up sends, and the collectives that move data without reducing it. Only the sender's
/// buffer matters, and ranks need not agree on using it. Allocating is not collective, and any
/// thread may do it. A block of under 32 KiB is ordinary memory, and so is any block for which the
/// system has no shared memory to give.
///
/// A forked child does not get a copy of a shared block: it sees the parent's own.
///
/// @code{.cpp}
/// std::vector<float, coll::shared_allocator<float>> weights(count, comm);
/// coll::broadcast(comm, weights, 0);
/// @endcode
///
/// @tparam T  The type of the elements.
template <class T>
class shared_allocator {
 public:
  /// The type of the elements.
  using value_type = T;
  /// A container that is moved takes its memory along.
  using propagate_on_container_move_assignment = std::true_type;
  /// So does one that is swapped.
  using propagate_on_container_swap = std::true_type;

  /// Makes an allocator for the job that a communicator belongs to.
  ///
  /// @param comm  The memory serves this communicator, and every other that comes from the same
  ///              `connect`. It and the allocator may outlive them all.
  shared_allocator(const communicator& comm) : source_(detail::access::context(comm).heap()) {}

  /// Makes an allocator for the same job as another.
  ///
  /// @param other  It stays usable, even if it is moved from.
  shared_allocator(const shared_allocator& other) noexcept = default;

  /// Makes an allocator for the same job as one of another type.
  ///
  /// @param other  Each can free what the other has allocated.
  template <class U>
  shared_allocator(const shared_allocator<U>& other) noexcept : source_(other.source_) {}

  /// Makes this an allocator for the same job as another.
  ///
  /// @param other  It stays usable, even if it is moved from.
  /// @return This allocator.
  shared_allocator& operator=(const shared_allocator& other) noexcept = default;

  /// Allocates room for elements, and constructs none.
  ///
  /// @param count  How many.
  /// @return The first one's address.
  /// @throws std::bad_alloc  If there is no memory.
  [[nodiscard]] T* allocate(std::size_t count) {
    if (alignof(T) <= detail::memory_source::alignment && count <= SIZE_MAX / sizeof(T)) {
      if (void* const block = source_->try_allocate(count * sizeof(T)))
        return static_cast<T*>(block);
    }
    return std::allocator<T>().allocate(count);
  }

  /// Frees a block. No call may still be using it.
  ///
  /// @param block  What `allocate` returned.
  /// @param count  What it was given.
  void deallocate(T* block, std::size_t count) noexcept {
    if (!source_->try_deallocate(block, count * sizeof(T)))
      std::allocator<T>().deallocate(block, count);
  }

  /// Compares two allocators.
  ///
  /// @param other  Of any type of element.
  /// @return Whether they are for the same job, so that each can free the other's blocks.
  template <class U>
  bool operator==(const shared_allocator<U>& other) const noexcept {
    return source_ == other.source_;
  }

 private:
  template <class U>
  friend class shared_allocator;

  std::shared_ptr<detail::memory_source> source_;
};

}  // namespace coll
