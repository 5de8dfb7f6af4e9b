#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "../base/bits.hpp"
#include "../schedule/slice.hpp"
#include "memory_order.cuh"

// The memory that kernels share with one another, with the proxy and with the watcher.
namespace coll::detail::device {

/// A thread block keeps its links and its operands in shared memory.
inline constexpr int most_ranks = 256;
inline constexpr int most_threads = 512;
/// Every kernel that waits for peers is compiled so that a multiprocessor holds this many blocks.
inline constexpr int blocks_per_processor = 2;
/// Of every slot, and so the most that an element type may ask for.
inline constexpr std::size_t slot_alignment = 128;

/// A window is a buffer that the peers can read in place. A location is a window's number and an
/// offset in it, or else `in_slot`.
inline constexpr int most_windows = 256;
inline constexpr int offset_bits = 48;
inline constexpr std::uint64_t offset_mask = (std::uint64_t{1} << offset_bits) - 1;
inline constexpr std::uint64_t in_slot = ~std::uint64_t{0};

/// The sizes that all ranks have agreed on.
struct geometry {
  int ranks;
  int blocks;
  std::size_t slot_bytes;
  std::size_t line_bytes;  ///< The longest message that goes as flagged lines.
  bool all_direct;         ///< No pair needs the proxy, which can pass neither lines nor locations.

  /// The longest scratch region.
  [[nodiscard]] COLL_HOST_DEVICE std::size_t layer_bytes() const {
    return smaller(slot_bytes, 64 * kibibyte);
  }
  /// After those, a step that goes by lines may have a place for each of its 8 sources.
  [[nodiscard]] COLL_HOST_DEVICE std::size_t packing_offset(std::size_t source) const {
    return scratch_layers * layer_bytes() + source * line_bytes;
  }
  /// All of one block's.
  [[nodiscard]] COLL_HOST_DEVICE std::size_t layers_bytes() const { return packing_offset(8); }
};

/// What one block of one rank writes for the same block of another. It lies in the reader's memory,
/// so that all polling is local. Messages are numbered modulo 2^32, and a number is its own flag.
/// The slots' lines follow it, and then their bulk data.
struct alignas(slot_alignment) inbox {
  static constexpr std::uint32_t slots = 2;
  /// All bytes start as 0xFF, so this is every counter's first value, and the first message wraps.
  static constexpr std::uint32_t origin = 0xFFFFFFFFU;

  struct alignas(slot_alignment) slot {
    flagged_line header;     ///< The call's signature, mixed with the message's length.
    std::uint64_t location;  ///< Of the bulk data.
    std::uint32_t bytes;     ///< For the proxy.
  };

  std::uint32_t consumed;  ///< The last of the reader's own messages that the writer has used.
  std::uint32_t lends;  ///< 0 once the writer has failed, and its windows may change at any time.
  slot queue[slots];

  /// The part that must start as 0xFF, and the whole.
  COLL_HOST_DEVICE static std::size_t head_bytes(const geometry& sizes) {
    return sizeof(inbox) + slots * (2 * sizes.line_bytes);
  }
  COLL_HOST_DEVICE static std::size_t total_bytes(const geometry& sizes) {
    return head_bytes(sizes) + slots * sizes.slot_bytes;
  }

  COLL_HOST_DEVICE slot& slot_of(std::uint32_t number) { return queue[number % slots]; }
  COLL_HOST_DEVICE flagged_line* lines_of(std::uint32_t number, const geometry& sizes) {
    return reinterpret_cast<flagged_line*>(this + 1) + number % slots * (sizes.line_bytes / 8);
  }
  COLL_HOST_DEVICE std::byte* data_of(std::uint32_t number, const geometry& sizes) {
    return reinterpret_cast<std::byte*>(this) + head_bytes(sizes) +
           number % slots * sizes.slot_bytes;
  }
};

/// One block's two-way link with one peer. The counters are in device memory, and not kernel
/// arguments, so that a graph can be replayed.
struct lane {
  inbox* incoming;
  inbox* outgoing;
  std::uint32_t sent;
  std::uint32_t received;
};

/// Numbers each direction of each lane.
COLL_HOST_DEVICE constexpr int link_to(int peer) { return 2 * peer; }
COLL_HOST_DEVICE constexpr int link_from(int peer) { return 2 * peer + 1; }
COLL_HOST_DEVICE constexpr int peer_of(int link) { return link / 2; }

struct block_state {
  std::uint64_t hash;  ///< Of every call that this block took part in; block 0 is in all.
  std::uint32_t running;
  bool broken;  ///< It gave up in an earlier call.
};

// These two are written and copied without a fence. Their checksums tell a reader whether it has a
// whole one.

/// A call as the host describes it. Kernels only pass it back.
struct call_record {
  static constexpr int checksum = 6;
  static constexpr int size = checksum + 1;

  std::uint64_t words[size];
};

struct log_entry {
  call_record record;
  std::uint64_t number;
  std::uint64_t hash;
  std::uint64_t checksum;
};

/// The calls that a rank's kernels have begun.
struct call_log {
  static constexpr std::uint64_t depth = 32;

  log_entry collectives[depth];
  /// The latest point-to-point call. In place of a hash it has the number of collectives before it.
  log_entry transfer;
};

/// The log in device memory, which is the one that every call writes.
struct device_log {
  call_log entries;
  std::uint64_t collectives;
  std::uint64_t transfers;
  std::uint32_t finished_blocks;  ///< For a stream to wait on.
};

/// Pinned host memory, by which a rank's kernels and its watcher talk. A kernel touches it only
/// once it has stalled or failed.
struct status_page {
  // A note is 0, or a link in its low 16 bits with one of these as its flag. A fault has its call's
  // mark in the 16 between.
  static constexpr std::uint32_t waiting = 1;
  static constexpr std::uint32_t unexpected_message = 2;
  static constexpr std::uint32_t peer_gone = 3;
  static constexpr std::uint32_t peer_failed = 4;
  static constexpr std::uint32_t no_window = 5;
  static constexpr std::uint32_t overlap = 6;
  static constexpr std::uint32_t stopped = 7;  ///< Never sent: the host knows already.

  // The values of `diagnosed`, once the communicator has its error.
  static constexpr std::uint32_t may_trap = 1;
  static constexpr std::uint32_t spared = 2;

  // From kernels.
  std::uint64_t stall;  ///< Repeated for as long as the wait lasts.
  std::uint64_t fault;
  call_log log;
  /// For each link of a point-to-point call, the message that has stalled or failed on it.
  call_record messages[2 * most_ranks];
  // From the host.
  std::uint32_t stop;              ///< Every wait falls through. A kernel with a fault sets it too.
  std::uint32_t diagnosed;         ///< A kernel that is to trap waits until this is not 0.
  std::uint32_t gone[most_ranks];  ///< All that this peer will ever send is in the inboxes.
  /// Where the inspector copies the device's log to.
  call_log snapshot;
};

/// All that a kernel knows of its communicator.
struct kernel_context {
  geometry sizes;
  int rank;
  bool traps;
  lane* lanes;          ///< By block, then by peer.
  block_state* states;  ///< By block.
  std::byte* layers;    ///< Scratch, by block.
  std::byte** windows;  ///< By number, then by owner: where this rank has them mapped, or null.
  device_log* log;
  status_page* status;

  [[nodiscard]] __device__ std::byte* own_layers() const {
    return layers + blockIdx.x * sizes.layers_bytes();
  }
};

/// How a call enters the blocks' running hashes.
enum class sequence : std::uint8_t {
  every_block,
  first_block,  ///< Ranks may launch different numbers of blocks for it.
  none,         ///< It is point-to-point.
};

/// What every kernel that talks to peers is told of its call.
struct kernel_call {
  /// Enough for two-shot or a ring on 8 ranks, or for a send and a receive with each of 7 peers.
  static constexpr unsigned inline_words = 200;

  std::uint64_t hash;
  call_record record;
  bool counts_finish;  ///< No event follows it, so each block adds to `finished_blocks`.
  sequence enters;
  /// The call's table: here if it fits, so that a graph holds a copy, and else in device memory.
  const std::uint64_t* uploaded;
  unsigned word_count;
  std::uint64_t words[inline_words];
};

}  // namespace coll::detail::device
