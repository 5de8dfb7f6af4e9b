#include "buffer.hpp"

#include <algorithm>
#include <cstdint>

#include "errors.hpp"
#include "layer.hpp"

namespace coll::mpi {

buffer::buffer(const datatypes& types, const void* base, MPI_Count count, MPI_Datatype type,
               int blocks)
    : base_(displaced(base, 0)),
      type_(type),
      blocks_(static_cast<std::size_t>(blocks)),
      is_valid_(count >= 0) {
  describe(types, count == 0);
  longest_ = static_cast<std::size_t>(count) * layout_.size;
  side_ = {displaced(base, layout_.offset), longest_ * blocks_};
}

buffer::buffer(const datatypes& types, const void* base, integers counts, integers displacements,
               MPI_Datatype type, std::span<std::size_t> room)
    : base_(displaced(base, 0)),
      type_(type),
      blocks_(room.size() / 2),
      displacements_(displacements),
      is_valid_(!counts.is_null() && !displacements.is_null()) {
  if (!is_valid_) return;
  std::ptrdiff_t first = PTRDIFF_MAX;  // Displacements may be negative.
  for (std::size_t rank = 0; rank < blocks_; ++rank) {
    is_valid_ &= counts[rank] >= 0;
    if (counts[rank] > 0) first = std::min(first, displacements[rank]);
  }
  describe(types, first == PTRDIFF_MAX);
  const std::span lengths = room.first(blocks_), starts = room.last(blocks_);
  side_ = {.counts = lengths, .displacements = starts, .displaced = true};
  for (std::size_t rank = 0; rank < blocks_; ++rank) {
    lengths[rank] = static_cast<std::size_t>(counts[rank]) * layout_.size;
    starts[rank] = lengths[rank] == 0 || !layout_.is_contiguous
                       ? side_.size
                       : static_cast<std::size_t>(displacements[rank] - first) * layout_.size;
    side_.size = std::max(side_.size, starts[rank] + lengths[rank]);
    longest_ = std::max(longest_, lengths[rank]);
  }
  if (longest_ != 0) side_.data = displaced(base, layout_.offset + first * layout_.extent);
}

/// Nothing is asked of an empty buffer: were this rank alone to refuse it, the others would wait.
void buffer::describe(const datatypes& types, bool is_empty) {
  if (is_empty) return;
  const std::optional<layout> found = types.layout_of(type_);
  if (found) layout_ = *found;
  const bool is_null =
      base_ == nullptr && layout_.offset == 0 && layout_.size != 0 && displacements_.is_null();
  is_valid_ &= found && base_ != MPI_IN_PLACE && !is_null;
}

detail::arguments::side buffer::block(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  const std::size_t start = side_.displaced ? side_.displacements[index] : index * longest_;
  return {displaced(side_.data, static_cast<std::ptrdiff_t>(start)),
          side_.displaced ? side_.counts[index] : longest_};
}

template <class Convert>
void buffer::each_block(const Convert& convert) const {
  for (std::size_t rank = 0; rank < blocks_; ++rank) {
    const detail::arguments::side packed = block(static_cast<int>(rank));
    if (packed.size == 0) continue;
    const std::size_t count = packed.size / layout_.size;
    const std::ptrdiff_t start =
        side_.displaced ? displacements_[rank] : static_cast<std::ptrdiff_t>(rank * count);
    std::byte* const elements = displaced(base_, start * layout_.extent);
    int position = 0;
    const auto bytes = static_cast<int>(packed.size);
    if (elements != MPI_BOTTOM) {
      check(convert(elements, static_cast<int>(count), type_, packed.data, bytes, &position));
      continue;
    }
    // MPICH 4.0 will not pack from MPI_BOTTOM, so the addresses are counted from another place.
    const MPI_Aint back = -reinterpret_cast<MPI_Aint>(packed.data);
    MPI_Datatype moved{};
    check(PMPI_Type_create_hindexed_block(1, static_cast<int>(count), &back, type_, &moved));
    PMPI_Type_commit(&moved);
    const int status = convert(packed.data, 1, moved, packed.data, bytes, &position);
    PMPI_Type_free(&moved);
    check(status);
  }
}

void buffer::stage(bool is_read) {
  if (!has_gaps()) return;
  copy_ = std::make_unique_for_overwrite<std::byte[]>(side_.size);
  side_.data = copy_.get();
  if (!is_read) return;
  each_block(
      [](void* elements, int count, MPI_Datatype type, void* packed, int bytes, int* position) {
        return PMPI_Pack(elements, count, type, packed, bytes, position, layer::running->host);
      });
}

void buffer::unstage() const {
  if (!copy_) return;
  each_block(
      [](void* elements, int count, MPI_Datatype type, void* packed, int bytes, int* position) {
        return PMPI_Unpack(packed, bytes, position, elements, count, type, layer::running->host);
      });
}

}  // namespace coll::mpi
