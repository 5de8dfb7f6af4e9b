#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cuda/atomic>

#include "../../coll/policy.hpp"
#include "../bits.hpp"
#include "../slice.hpp"
#include "../topology.hpp"

// The memory that kernels share with one another, with the proxy and with the watcher.
namespace coll::detail::device {

/// Every word that two agents share is reached through this: the other may be a host or a GPU.
template <class Word>
using shared_word = cuda::atomic_ref<Word, cuda::thread_scope_system>;

/// A thread block keeps its tables of operands in shared memory.
inline constexpr int most_ranks = 256;
inline constexpr int most_threads = 512;
/// Of every slot, and so the most that an element type may ask for.
inline constexpr std::size_t slot_alignment = 128;

/// Eight bytes of data, each half beside a flag. A half is written and read whole, so a reader that
/// sees the flag has the data, with no fence.
struct alignas(16) flagged_line {
  std::uint64_t halves[2];
};

COLL_HOST_DEVICE constexpr std::uint64_t with_flag(std::uint64_t data, std::uint32_t flag) {
  return (std::uint64_t{flag} << 32) | (data & 0xFFFFFFFFU);
}
COLL_HOST_DEVICE constexpr std::uint32_t flag_of(std::uint64_t half) {
  return static_cast<std::uint32_t>(half >> 32);
}
COLL_HOST_DEVICE constexpr std::uint64_t data_of(std::uint64_t low, std::uint64_t high) {
  return (high << 32) | (low & 0xFFFFFFFFU);
}

/// The longest message that can go as flagged lines.
inline constexpr std::size_t most_flagged_bytes = 2 * kibibyte;
inline constexpr std::size_t flagged_lines = most_flagged_bytes / 8;

/// What one block of one rank writes for the same block of another. It lies in the reader's memory,
/// so that all polling is local. Messages are numbered modulo 2^32, and a number is its own flag.
/// The slots' bulk data follows it.
struct alignas(slot_alignment) inbox {
  static constexpr std::uint32_t slots = 2;
  /// All bytes start as 0xFF, so this is every counter's first value, and the first message wraps.
  static constexpr std::uint32_t origin = 0xFFFFFFFFU;

  struct alignas(slot_alignment) slot {
    flagged_line header;  ///< The call's signature, mixed with the message's length.
    std::uint32_t bytes;  ///< For the proxy.
    alignas(slot_alignment) flagged_line lines[flagged_lines];
  };

  std::uint32_t consumed;  ///< The last of the reader's own messages that the writer has used.
  slot queue[slots];

  COLL_HOST_DEVICE slot& slot_of(std::uint32_t number) { return queue[number % slots]; }
  COLL_HOST_DEVICE std::byte* data_of(std::uint32_t number, std::size_t slot_bytes) {
    return reinterpret_cast<std::byte*>(this + 1) + number % slots * slot_bytes;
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

struct block_state {
  std::uint64_t hash;  ///< Of every call that this block took part in; block 0 is in all.
  std::uint64_t calls;
  std::uint64_t transfers;  ///< Point-to-point calls.
  bool broken;              ///< It gave up in an earlier call.
};

/// A call as a kernel is given it. The pointers are the host's, and only passed back.
struct call_record {
  static constexpr int words = 7;

  std::uint64_t kind;
  std::uint64_t count;
  std::uint64_t digest;
  std::uint64_t root;
  std::uint64_t file;
  std::uint64_t line;
  std::uint64_t timeout;  ///< A double's bits: seconds.
};

/// Pinned host memory, by which a rank's kernels and its watcher talk.
struct status_page {
  /// Written without a fence, which would cost a round trip to the host; the checksum tells the
  /// reader whether it has a whole entry.
  struct log_entry {
    static constexpr int number = 0;
    static constexpr int hash = 1;
    static constexpr int record = 2;
    static constexpr int checksum = record + call_record::words;

    std::uint64_t words[checksum + 1];
  };
  static constexpr std::uint64_t log_depth = 32;

  // A note is 0, or a peer in its low 16 bits with one of these as its flag. A fault has its call's
  // mark in the 16 between.
  static constexpr std::uint32_t waiting = 1;
  static constexpr std::uint32_t unexpected_message = 2;
  static constexpr std::uint32_t peer_gone = 3;
  static constexpr std::uint32_t bad_step = 4;  ///< With a step_fault for the peer.

  // From kernels.
  std::uint64_t stall;  ///< Repeated for as long as the wait lasts.
  std::uint64_t fault;
  log_entry log[log_depth];
  /// The latest point-to-point call. In place of a hash it has the number of collectives before it.
  log_entry transfer;
  // From the host.
  std::uint32_t stop;              ///< Every wait falls through. A kernel with a fault sets it too.
  std::uint32_t gone[most_ranks];  ///< All that this peer will ever send is in the inboxes.
};

/// The sizes that all ranks have agreed on.
struct geometry {
  int ranks;
  int blocks;
  std::size_t slot_bytes;
  /// Messages shorter than this go as flagged lines; 0 if any pair needs the proxy.
  std::size_t flagged_below;

  [[nodiscard]] COLL_HOST_DEVICE std::size_t inbox_bytes() const {
    return sizeof(inbox) + inbox::slots * slot_bytes;
  }

  /// The longest scratch region, and all of one block's.
  [[nodiscard]] COLL_HOST_DEVICE std::size_t layer_bytes() const {
    return smaller(slot_bytes, 64 * kibibyte);
  }
  [[nodiscard]] COLL_HOST_DEVICE std::size_t layers_bytes() const {
    return scratch_layers * layer_bytes();
  }
};

/// All that a kernel knows of its communicator.
struct kernel_context {
  geometry sizes;
  int rank;
  lane* lanes;          ///< By block, then by peer.
  block_state* states;  ///< By block.
  std::byte* layers;    ///< Scratch, by block.
  status_page* status;
};

/// How a call enters the blocks' running hashes.
enum class sequence : std::uint8_t {
  every_block,
  first_block,  ///< Ranks may launch different numbers of blocks for it.
  none,         ///< It is point-to-point.
};

/// What differs from call to call, apart from the operator. Block b takes every slice b modulo the
/// grid.
struct kernel_call {
  std::uint64_t hash;
  call_record record;
  sequence enters;
  call_shape shape;
  topology hosts;
  frame buffers;
  slicing cuts;
  bool folds_once;
};

}  // namespace coll::detail::device
