#include "buffer.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <mutex>

#include "errors.hpp"
#include "layer.hpp"

namespace coll::mpi {
namespace {

struct typed_array {
  void* data;
  MPI_Count count;
  MPI_Datatype type;
};

/// Any number of bytes as one element.
struct packed_type : detail::immovable {
  explicit packed_type(std::size_t bytes) {
    constexpr int piece = 1 << 20;
    std::array<MPI_Datatype, 2> types{MPI_BYTE, MPI_BYTE};
    PMPI_Type_contiguous(piece, MPI_BYTE, types.data());
    const std::array lengths{static_cast<int>(bytes / piece), static_cast<int>(bytes % piece)};
    const std::array<MPI_Aint, 2> starts{0, static_cast<MPI_Aint>(bytes / piece * piece)};
    PMPI_Type_create_struct(2, lengths.data(), starts.data(), types.data(), &handle);
    PMPI_Type_commit(&handle);
    PMPI_Type_free(types.data());
  }
  ~packed_type() { PMPI_Type_free(&handle); }

  MPI_Datatype handle{};
};

void send_to_self(const typed_array& from, const typed_array& to) {
#if MPI_VERSION >= 4
  constexpr auto exchange = &PMPI_Sendrecv_c;
  using count = MPI_Count;
#else
  constexpr auto exchange = &PMPI_Sendrecv;
  using count = int;
#endif
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  int self = 0;
  PMPI_Comm_rank(layer::running->host, &self);
  check(exchange(from.data, static_cast<count>(from.count), from.type, self, 0, to.data,
                 static_cast<count>(to.count), to.type, self, 0, layer::running->host,
                 MPI_STATUS_IGNORE));
}

}  // namespace

// Out of line, since otherwise `buffer()` is first zeroed, by an instruction that is slow to start.
buffer::buffer() = default;

buffer::buffer(const datatypes& types, const void* base, MPI_Count count, MPI_Datatype type,
               int blocks)
    : base_(displaced(base, 0)),
      type_(type),
      blocks_(static_cast<std::size_t>(blocks)),
      is_valid_(count >= 0) {
  describe(types, count == 0);
  longest_ = static_cast<std::size_t>(count) * layout_.size;
  data_ = displaced(base, layout_.offset);
  bytes_ = longest_ * blocks_;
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
  room_ = room.data();
  for (std::size_t rank = 0; rank < blocks_; ++rank) {
    lengths[rank] = static_cast<std::size_t>(counts[rank]) * layout_.size;
    starts[rank] = lengths[rank] == 0 || !layout_.is_contiguous
                       ? bytes_
                       : static_cast<std::size_t>(displacements[rank] - first) * layout_.size;
    bytes_ = std::max(bytes_, starts[rank] + lengths[rank]);
    longest_ = std::max(longest_, lengths[rank]);
  }
  if (longest_ != 0) data_ = displaced(base, layout_.offset + first * layout_.extent);
}

/// Nothing is asked of an empty buffer: were this rank alone to refuse it, the others would wait.
void buffer::describe(const datatypes& types, bool is_empty) {
  if (is_empty) return;
  const bool found = types.find_layout(type_, layout_);
  const bool is_null =
      base_ == nullptr && layout_.offset == 0 && layout_.size != 0 && displacements_.is_null();
  is_valid_ &= found && base_ != MPI_IN_PLACE && !is_null;
}

detail::arguments::side buffer::block(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  const std::size_t start = room_ != nullptr ? room_[blocks_ + index] : index * longest_;
  return {displaced(data_, static_cast<std::ptrdiff_t>(start)),
          room_ != nullptr ? room_[index] : longest_};
}

void buffer::stage(bool is_read) {
  if (!has_gaps()) return;
  copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes_);
  data_ = copy_.get();
  if (is_read) convert(true);
}

void buffer::unstage() const {
  if (copy_) convert(false);
}

void buffer::convert(bool packs) const {
  for (std::size_t rank = 0; rank < blocks_; ++rank) {
    const detail::arguments::side packed = block(static_cast<int>(rank));
    if (packed.size == 0) continue;
    const auto count = static_cast<std::ptrdiff_t>(packed.size / layout_.size);
    const std::ptrdiff_t start =
        room_ != nullptr ? displacements_[rank] : static_cast<std::ptrdiff_t>(rank) * count;
    const typed_array elements{displaced(base_, start * layout_.extent), count, type_};
    // MPICH 4.0 will not pack from MPI_BOTTOM.
    if (packed.size > INT_MAX || elements.data == MPI_BOTTOM) {
      const packed_type bytes(packed.size);
      const typed_array copy{packed.data, 1, bytes.handle};
      send_to_self(packs ? elements : copy, packs ? copy : elements);
      continue;
    }
    MPI_Comm comm = layer::running->host;
    const auto bytes = static_cast<int>(packed.size), number = static_cast<int>(count);
    int position = 0;
    check(packs ? PMPI_Pack(elements.data, number, type_, packed.data, bytes, &position, comm)
                : PMPI_Unpack(packed.data, bytes, &position, elements.data, number, type_, comm));
  }
}

}  // namespace coll::mpi
