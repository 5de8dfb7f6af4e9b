#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include <detail/call/call_form.hpp>

#include "datatypes.hpp"

namespace coll::mpi {

/// Counts or displacements, of whichever width the function has.
class integers {
 public:
  integers() = default;
  template <class Integer>
  integers(const Integer* list) : list_(list), is_wide_(sizeof(Integer) == 8) {}

  [[nodiscard]] bool is_null() const { return list_ == nullptr; }
  [[nodiscard]] std::ptrdiff_t operator[](std::size_t index) const {
    if (!is_wide_) return static_cast<const int*>(list_)[index];
    std::int64_t wide = 0;
    std::memcpy(&wide, static_cast<const std::byte*>(list_) + 8 * index, 8);
    return wide;
  }

 private:
  const void* list_ = nullptr;
  bool is_wide_ = false;
};

/// A collective's input or output as bytes. Ranks may describe the same bytes by different types.
class buffer {
 public:
  /// One that this rank does not have.
  buffer();
  /// `blocks` blocks of `count` elements, one after another.
  buffer(const datatypes& types, const void* base, MPI_Count count, MPI_Datatype type,
         int blocks = 1);
  /// A block for each rank. `room` holds two numbers for each, and must outlive this.
  buffer(const datatypes& types, const void* base, integers counts, integers displacements,
         MPI_Datatype type, std::span<std::size_t> room);

  /// If not, MPI will say what is wrong with it.
  [[nodiscard]] bool is_valid() const { return is_valid_; }
  [[nodiscard]] bool has_gaps() const { return !layout_.is_contiguous && longest_ != 0; }
  [[nodiscard]] std::size_t longest_block() const { return longest_; }

  /// With gaps, these have the right sizes at once, but an address only after stage().
  [[nodiscard]] detail::arguments::side whole() const {
    const std::size_t listed = room_ != nullptr ? blocks_ : 0;
    return {data_, bytes_, {room_, listed}, {room_ + listed, listed}, room_ != nullptr};
  }
  [[nodiscard]] detail::arguments::side block(int rank) const;

  /// Where there are gaps, these move the bytes to and from a copy that has none.
  void stage(bool is_read);
  void unstage() const;

 private:
  void describe(const datatypes& types, bool is_empty);
  void convert(bool packs) const;

  std::byte* base_ = nullptr;
  MPI_Datatype type_{};
  layout layout_;
  std::size_t blocks_ = 0;
  std::size_t longest_ = 0;
  integers displacements_;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  const std::size_t* room_ = nullptr;  ///< With displacements: each block's length, then its start.
  std::unique_ptr<std::byte[]> copy_;
  bool is_valid_ = true;
};

/// MPI_BOTTOM is null, so addresses are added as numbers.
inline std::byte* displaced(const void* base, std::ptrdiff_t bytes) {
  return reinterpret_cast<std::byte*>(  // NOLINT(performance-no-int-to-ptr)
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(bytes));
}

}  // namespace coll::mpi
