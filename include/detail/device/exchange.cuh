#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "../state/signature.hpp"
#include "layout.cuh"
#include "team.cuh"
#include "waits.cuh"

namespace coll::detail::device {

/// A source or a target of a transfer: a region of this rank's memory, or a message.
struct alignas(16) endpoint {
  static constexpr short local = -1;

  /// Of a region, or once the transfer has started, of a message's data or lines.
  std::byte* address;
  std::uint32_t number;  ///< Of the message.
  short peer;
  /// The message stays in its sender's window. A target's `address` then holds its location.
  bool in_window;
  bool is_input;  ///< The region is in the call's input.

  [[nodiscard]] __device__ bool is_message() const { return peer != local; }
};

/// One step of a policy or one piece of a point-to-point message, as a team carries it out.
struct transfer {
  endpoint* ends;  ///< The sources, the targets that are written, and then those that are lent.
  unsigned sources;
  unsigned written;
  unsigned count;  ///< Of all three.
  unsigned bytes;
  bool by_lines;
  std::uint64_t signature;

  [[nodiscard]] __device__ endpoint* targets() const { return ends + sources; }
  [[nodiscard]] __device__ std::uint64_t tag() const {
    return mix(signature, std::uint64_t{bytes} << 1 | std::uint64_t{by_lines});
  }
};

/// A thread block's messages to and from the same block on other ranks. It lives in shared memory.
/// Teams use it at the same time, but never for the same link. Thread i of a team looks after
/// endpoint i.
///
/// A message goes in one of three ways, and its header carries the call's signature in each:
/// - A short one goes as flagged lines, with no fence.
/// - A long one is written to a slot, and published by a barrier and one release.
/// - A long one in a window is lent: the header says where it is, and the receiver reads it there.
class exchange {
 public:
  /// By the whole block. Returns whether it may run; either way it must call close().
  __device__ bool open(const kernel_context& context, const kernel_call& made,
                       const call_record* const* messages = nullptr) {
    const auto ranks = static_cast<unsigned>(context.sizes.ranks);
    COLL_DETAIL_ROLLED
    for (unsigned peer = threadIdx.x; peer < ranks; peer += blockDim.x) {
      lanes_[peer] = context.lanes[blockIdx.x * ranks + peer];
      loans_[peer].is_open = false;
    }
    COLL_DETAIL_ROLLED
    for (unsigned at = threadIdx.x; at < made.word_count; at += blockDim.x)
      words_[at] = made.words[at];
    // The last warp has the least of that to do.
    const bool refused = threadIdx.x == blockDim.x - 1 && !enter(context, made, messages);
    return __syncthreads_or(refused) == 0;
  }

  /// By the whole block, after a barrier.
  __device__ void close(const kernel_context& context, const kernel_call& made) {
    const auto ranks = static_cast<unsigned>(context.sizes.ranks);
    COLL_DETAIL_ROLLED
    for (unsigned peer = threadIdx.x; has_run_ && peer < ranks; peer += blockDim.x) {
      context.lanes[blockIdx.x * ranks + peer] = lanes_[peer];
      if (loans_[peer].is_open) end_loans(static_cast<int>(peer));
    }
    __syncthreads();
    if (waits.has_failed()) waits.report_failure(context, made);
    if (threadIdx.x != 0) return;
    block_state& state = context.states[blockIdx.x];
    if (waits.has_failed()) state.broken = true;
    store_relaxed(state.running, 0U);
    if (!made.counts_finish) return;
    // Pairs with the wait in call_order, which this GPU carries out.
    cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device>(context.log->finished_blocks)
        .fetch_add(1, cuda::memory_order_release);
  }

  [[nodiscard]] __device__ const std::uint64_t* table() const { return table_; }

  /// Of this call and the collectives before it.
  [[nodiscard]] __device__ std::uint64_t signature() const { return signature_; }

  /// Whether start() would not wait on this link.
  [[nodiscard]] __device__ bool is_ready(int link) const {
    const lane& with = lanes_[peer_of(link)];
    if (link == link_to(peer_of(link)))
      return with.sent + 1 - load_relaxed(with.incoming->consumed) <= inbox::slots;
    return has_flag(load_line(with.incoming->slot_of(with.received + 1).header), with.received + 1);
  }

  /// Waits for the sources' messages and for room at the targets, and finds their addresses.
  __device__ void start(team crew, const transfer& work) {
    COLL_DETAIL_ROLLED
    for (unsigned i = crew.thread(); i < work.count && !waits.has_failed(); i += crew.size()) {
      if (!work.ends[i].is_message()) continue;
      if (i < work.sources) {
        take(work.ends[i], work);
      } else {
        reserve(work.ends[i], work);
      }
    }
    crew.sync();  // The acquires now cover every thread.
    if (!work.by_lines || waits.has_failed()) return;
    // Lines announce themselves, so their header can go first.
    COLL_DETAIL_ROLLED
    for (unsigned i = work.sources + crew.thread(); i < work.count; i += crew.size()) {
      const endpoint& to = work.ends[i];
      if (to.is_message())
        store_line(lanes_[to.peer].outgoing->slot_of(to.number).header, work.tag(), to.number);
    }
  }

  /// Sends what was written to the targets, and gives back the sources' slots.
  __device__ void finish(team crew, const transfer& work) {
    crew.sync();  // The releases below cover every thread's reads and writes.
    if (!work.by_lines) {
      COLL_DETAIL_ROLLED
      for (unsigned i = crew.thread(); i < work.sources; i += crew.size()) {
        if (work.ends[i].in_window) is_still_lent(work.ends[i].peer);
      }
      crew.sync();
    }
    COLL_DETAIL_ROLLED
    for (unsigned i = crew.thread(); i < work.count && !waits.has_failed(); i += crew.size()) {
      const endpoint& each = work.ends[i];
      if (!each.is_message()) continue;
      if (i < work.sources) {
        // Pairs with the acquires in reserve() and end_loans().
        store_after_loads(lanes_[each.peer].outgoing->consumed, each.number);
      } else {
        post(each, work);
      }
    }
  }

  block_waits waits;

 private:
  /// A line that is not rewritten for 2^32 messages would pass for new, so every slot has all its
  /// lines rewritten once in this many.
  static constexpr std::uint32_t sweep_interval = 1U << 16;

  struct loan {
    std::uint32_t latest;
    bool is_open;
  };

  __device__ bool enter(const kernel_context& context, const kernel_call& made,
                        const call_record* const* messages) {
    block_state& state = context.states[blockIdx.x];
    const std::uint32_t overlaps =
        shared_word<std::uint32_t>(state.running).exchange(1, cuda::memory_order_relaxed);
    sizes_ = context.sizes;
    windows_ = context.windows;
    table_ = made.uploaded != nullptr ? made.uploaded : words_;
    has_run_ = !state.broken && overlaps == 0;
    waits.begin(context, messages);
    signature_ = mix(state.hash, made.hash);
    if (state.broken) {
      waits.give_up();
      return false;
    }
    if (blockIdx.x == 0) log_call(*context.log, made, signature_);
    if (made.enters == sequence::every_block ||
        (made.enters == sequence::first_block && blockIdx.x == 0)) {
      state.hash = signature_;
    }
    if (overlaps != 0) waits.fail(status_page::overlap, 0);
    return overlaps == 0;
  }

  __device__ void take(endpoint& from, const transfer& work) {
    lane& with = lanes_[from.peer];
    const std::uint32_t number = from.number = ++with.received;
    inbox::slot& slot = with.incoming->slot_of(number);
    flagged_line header{};
    const bool arrived = waits.await(link_from(from.peer), [&] {
      header = work.by_lines ? load_line(slot.header) : acquire_line(slot.header);
      return has_flag(header, number);
    });
    if (!arrived) return;
    if (data_of(header) != work.tag())
      return waits.fail(status_page::unexpected_message, link_from(from.peer));
    if (work.by_lines) {
      from.address = reinterpret_cast<std::byte*>(with.incoming->lines_of(number, sizes_));
    } else if (slot.location == in_slot) {
      from.address = with.incoming->data_of(number, sizes_);
    } else if (is_still_lent(from.peer)) {
      borrow(from, slot.location);
    }
  }

  __device__ void borrow(endpoint& from, std::uint64_t location) {
    const auto window = static_cast<int>(location >> offset_bits);
    std::byte* const start = windows_[window * sizes_.ranks + from.peer];
    if (start == nullptr) return waits.fail(status_page::no_window, link_from(from.peer));
    from.address = start + (location & offset_mask);
    from.in_window = true;
  }

  /// A rank that has failed no longer waits for its readers, and its program may overwrite or free
  /// the window. So a reader asks before it reads, and again before it trusts what it has read.
  __device__ bool is_still_lent(int peer) {
    if (load_relaxed(lanes_[peer].incoming->lends) != 0) return true;
    waits.fail(status_page::peer_failed, link_from(peer));
    return false;
  }

  __device__ void reserve(endpoint& to, const transfer& work) {
    lane& with = lanes_[to.peer];
    const std::uint32_t number = to.number = ++with.sent;
    if (work.by_lines) {
      to.address = reinterpret_cast<std::byte*>(with.outgoing->lines_of(number, sizes_));
    } else if (!to.in_window) {
      to.address = with.outgoing->data_of(number, sizes_);
    }
    const bool has_room = waits.await(link_to(to.peer), [&] {
      return number - load_acquire(with.incoming->consumed) <= inbox::slots;
    });
    if (has_room && sizes_.all_direct && number % sweep_interval < inbox::slots)
      sweep(with.outgoing->lines_of(number, sizes_), number, work.by_lines ? work.bytes : 0);
  }

  /// Gives a fresh flag to the lines that a message leaves unused.
  __device__ void sweep(flagged_line* lines, std::uint32_t number, unsigned used) const {
    COLL_DETAIL_ROLLED
    for (std::size_t at = divide_up(used, 8); at < sizes_.line_bytes / 8; ++at)
      store_line(lines[at], 0, number);
  }

  __device__ void post(const endpoint& to, const transfer& work) {
    if (work.by_lines) return;
    inbox::slot& slot = lanes_[to.peer].outgoing->slot_of(to.number);
    slot.location = to.in_window ? reinterpret_cast<std::uint64_t>(to.address) : in_slot;
    slot.bytes = work.bytes;
    if (to.in_window) loans_[to.peer] = {to.number, true};
    release_line(slot.header, work.tag(), to.number);
  }

  /// The caller may change its buffer once the kernel has ended, so the peer must be done with it,
  /// or else be told that it is too late.
  __device__ void end_loans(int peer) {
    const lane& with = lanes_[peer];
    const auto is_returned = [&] {
      const std::uint32_t consumed = load_acquire(with.incoming->consumed);
      return static_cast<std::int32_t>(consumed - loans_[peer].latest) >= 0;
    };
    if (!waits.has_failed() && waits.await(link_to(peer), is_returned)) return;
    store_relaxed(with.outgoing->lends, 0U);
    cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_system);
  }

  std::uint64_t words_[kernel_call::inline_words];
  const std::uint64_t* table_;
  lane lanes_[most_ranks];
  loan loans_[most_ranks];
  geometry sizes_;
  std::byte* const* windows_;
  std::uint64_t signature_;
  bool has_run_;
};

}  // namespace coll::detail::device
