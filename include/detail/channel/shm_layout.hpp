#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "../schedule/thresholds.hpp"

namespace coll::detail {

/// The memory that the two ends of a `shm_queue` share: a side for each, an overflow area for each,
/// and a pool of buffers.
class shm_layout {
 public:
  /// How many messages may be on their way, if the last has at most `overflow_bytes`. With few, a
  /// sender that runs ahead spends most of its time waiting for credit.
  static constexpr std::uint32_t cells = 32;
  /// The same for any other. A sender is sure of room for this many, and with more on their way the
  /// receiver could come to hold every buffer.
  static constexpr std::uint32_t window = 4;
  /// A message's cell has two lines. Data goes in the first if it fits, or else all in the second.
  static constexpr std::size_t first_line_bytes = 32;
  static constexpr std::size_t inline_bytes = cache_line;
  static constexpr std::size_t overflow_bytes = 256;
  /// What a message whose data is elsewhere may carry in its first line.
  static constexpr std::size_t head_bytes = first_line_bytes - sizeof(std::uint64_t);

  /// What each end shows the other for `shm_loans`.
  struct loan_flags {
    alignas(2 * cache_line) std::atomic<std::uint32_t> mapped;  ///< A bit for each segment.
    std::atomic<bool> is_revoked;
    alignas(2 * cache_line) std::atomic<bool> is_reading;
  };

 protected:
  /// Each end has enough buffers to fill its window, whatever the other holds. The rest are slack,
  /// so that two-way traffic hands none back.
  static constexpr std::uint32_t buffers = 3 * window;
  static constexpr std::uint32_t no_buffer = buffers;
  // In a cell's `buffer`, above the buffer's own number.
  static constexpr std::uint32_t with_offer = 0x100;
  static constexpr std::uint32_t on_loan = 0x200;
  static constexpr int segment_shift = 16;
  /// Processors prefetch lines in pairs, so lines with different writers stay two apart.
  static constexpr std::size_t apart = 2 * cache_line;
  static constexpr std::size_t control_bytes = 32 * kibibyte;

  /// What a receiver tells its sender. It is one word, since a load that spans two recent stores
  /// stalls until they have reached the cache.
  struct credit {
    std::uint64_t word;

    [[nodiscard]] std::uint32_t consumed() const { return static_cast<std::uint32_t>(word >> 32); }
    /// Bit i flips each time buffer i is handed back.
    [[nodiscard]] std::uint32_t returned() const { return static_cast<std::uint32_t>(word); }

    void consume() { word += std::uint64_t{1} << 32; }
    void hand_back(std::uint64_t buffer) { word ^= std::uint64_t{1} << buffer; }
  };

  struct alignas(apart) cell {
    /// For data of at most `inline_bytes`.
    std::byte* place_of(std::size_t length) {
      return length <= first_line_bytes ? data.data() : second_line.data();
    }

    /// Of the lines that data of that length needs.
    void prefetch_to_write(std::size_t length) const {
      detail::prefetch_to_write(this);
      if (length > first_line_bytes && length <= inline_bytes)
        detail::prefetch_to_write(second_line.data());
    }

    std::atomic<std::uint32_t> sequence;
    std::uint32_t buffer;
    std::uint64_t signature;
    std::uint32_t bytes;
    /// How many of those the sender has still to copy. It is 0 again before the cell is reused.
    std::atomic<std::uint32_t> unwritten;
    credit reverse;  ///< Spares a two-way exchange the cache miss of reading `side::granted`.
    std::array<std::byte, first_line_bytes> data;
    std::array<std::byte, inline_bytes> second_line;
  };

  struct side {
    /// Between far cores of Zen 3, an all-reduce of 128 bytes is 10 to 25% slower with the cells in
    /// order.
    cell& cell_for(std::uint32_t message) { return outgoing[message * 13 % cells]; }

    std::array<cell, cells> outgoing;
    alignas(apart) std::atomic<std::uint64_t> granted;
    alignas(apart) std::atomic<std::uint32_t> asleep;
    loan_flags flags;
  };
  static constexpr std::size_t overflow_area = cells * overflow_bytes;
  static_assert(2 * (sizeof(side) + overflow_area) <= control_bytes);
  static_assert(offsetof(cell, second_line) == cache_line && sizeof(cell) == apart);

 public:
  static constexpr std::size_t shared_bytes = control_bytes + buffers * message_capacity;
  static constexpr std::uint32_t outbox_slots = 2 * window;
  static constexpr std::size_t outbox_bytes = outbox_slots * message_capacity;
};

}  // namespace coll::detail
