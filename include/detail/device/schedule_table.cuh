#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "../../coll/region.hpp"
#include "layout.cuh"

// A collective's checked steps, in the form that the host writes and a kernel reads.
//
// A table is an array of 64-bit words. A slice's steps are two words each, in order. They form
// rounds: the steps of a round share no link and no memory that one of them writes, so each can go
// to a team of its own. A step points to its pieces, each of which is a length in bytes and then a
// word for each operand.
namespace coll::detail::device {

/// Endpoints that the steps of one round may have together.
inline constexpr unsigned round_capacity = 2 * most_ranks + 32;

struct table_step {
  static constexpr unsigned words = 2;

  /// What is done to the sources.
  enum class action : std::uint8_t { copy, fold, fold_and_divide };

  std::uint16_t pieces_at;  ///< In the table.
  std::uint16_t pieces;
  std::uint16_t sources;
  std::uint16_t written;     ///< Targets, apart from the messages that are lent.
  std::uint16_t operands;    ///< The sources, those targets, and the rest.
  std::uint16_t ends_at;     ///< Among its round's endpoints.
  std::uint16_t round_size;  ///< In steps.
  action does;
  bool by_lines;

  COLL_HOST_DEVICE static table_step at(const std::uint64_t* first) {
    struct both {
      std::uint64_t low, high;
    };
    return bit_cast<table_step>(both{first[0], first[1]});
  }
};

/// The longest table, which is as far as `pieces_at` reaches.
inline constexpr std::size_t most_table_words = 65'536;

/// A region, a message, or a message that lends a region.
struct table_operand {
  /// `where` is `peers` unless there is a region, and `peer` is -1 unless there is a message.
  static constexpr table_operand of(space where, std::size_t offset, int peer) {
    return {offset | static_cast<std::uint64_t>(where) << offset_bits |
            static_cast<std::uint64_t>(peer + 1) << (offset_bits + 4)};
  }

  /// From the start of the slice in its space.
  [[nodiscard]] COLL_HOST_DEVICE std::size_t offset() const { return word & offset_mask; }
  [[nodiscard]] COLL_HOST_DEVICE space where() const {
    return static_cast<space>(word >> offset_bits & 0xFU);
  }
  [[nodiscard]] COLL_HOST_DEVICE int peer() const {
    return static_cast<int>(word >> (offset_bits + 4)) - 1;
  }

  std::uint64_t word;
};

/// Where a slice's steps are in the table.
struct step_range {
  std::uint16_t first;
  std::uint16_t end;
};

/// What a collective's kernel is told apart from its table. Block b takes every slice b modulo the
/// grid.
struct kernel_schedule {
  std::byte* input;
  std::byte* output;
  std::uint64_t input_location;  ///< If the schedule lends from that buffer.
  std::uint64_t output_location;
  std::size_t stride;
  unsigned slices;
  step_range lead;  ///< For every slice but the last.
  step_range last;
  /// Blocks differ in length. A piece's length is then that of its whole block, and the kernel
  /// works out how much of that is in the slice.
  bool is_uneven;
  /// Only a block's sender and receiver know its length, so their messages are signed with it. Once
  /// the slices have passed its end, both leave the step out.
  bool is_pairwise;
  std::uint16_t init_at;  ///< In the table: one element, to repeat over the first scratch region.
  unsigned init_element;
  unsigned init_bytes;
};

}  // namespace coll::detail::device
