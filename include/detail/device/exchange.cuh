#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "../signature.hpp"
#include "call_log.cuh"
#include "layout.cuh"
#include "loops.cuh"

namespace coll::detail::device {

/// The half of a device verb that needs no element type: a thread block's messages to and from the
/// same block on other ranks. It lives in shared memory. All threads call each member together,
/// and thread i looks after source i and target i.
///
/// A long message is written to a slot, and then published by a barrier and one release. A short
/// one goes as flagged lines, by way of `staging_`, and needs no fence.
class exchange {
 public:
  static constexpr int local = -1;
  static constexpr std::size_t staging_bytes = 16 * kibibyte;

  /// Returns whether the block may run.
  __device__ bool open(const kernel_context& context, const kernel_call& made) {
    const lane* const stored =
        context.lanes + blockIdx.x * static_cast<std::size_t>(context.sizes.ranks);
    for (int peer = first(); peer < context.sizes.ranks; peer += step())
      lanes_[peer] = stored[peer];
    bool broken = false;
    if (threadIdx.x == 0) {
      sizes_ = context.sizes;
      status_ = context.status;
      block_state& state = context.states[blockIdx.x];
      broken = state.broken;
      block_bytes_ = 0;
      mark_ = mark_of(made.record);
      signature_ = mix(state.hash, made.hash);
      if (blockIdx.x == 0 && !broken) log(state, made);
      if (made.enters == sequence::every_block ||
          (made.enters == sequence::first_block && blockIdx.x == 0)) {
        state.hash = signature_;
      }
    }
    return __syncthreads_or(broken) == 0;
  }

  __device__ void close(const kernel_context& context, bool sound) {
    lane* const stored = context.lanes + blockIdx.x * static_cast<std::size_t>(sizes_.ranks);
    for (int peer = first(); peer < sizes_.ranks; peer += step()) stored[peer] = lanes_[peer];
    if (threadIdx.x == 0 && !sound) context.states[blockIdx.x].broken = true;
  }

  /// Thread 0 sets what the next messages carry: their call's signature, and the length of a block
  /// that only their two ends know.
  __device__ void sign(std::uint64_t signature) { signature_ = signature; }
  __device__ void vouch_for(std::size_t block_bytes) { block_bytes_ = block_bytes; }

  /// Each thread names its own operands, a peer or else an address, before start().
  __device__ void set_source(int index, int peer, const std::byte* address) {
    senders_[index] = static_cast<short>(peer);
    sources_[index] = address;
  }
  __device__ void set_target(int index, int peer, std::byte* address) {
    receivers_[index] = static_cast<short>(peer);
    targets_[index] = address;
  }

  /// After start(): a region goes on at `address`, and a message `passed` bytes further.
  __device__ void move_source(int index, const std::byte* address, std::size_t passed) {
    sources_[index] = senders_[index] == local ? address : sources_[index] + passed;
  }
  __device__ void move_target(int index, std::byte* address, std::size_t passed) {
    targets_[index] = receivers_[index] == local ? address : targets_[index] + passed;
  }

  /// Waits until there is a message from one peer or room at the other, and says which. If the call
  /// fails meanwhile, so will the step that follows.
  __device__ bool has_message_first(int sender, int receiver) {
    bool has_room = false;
    if (threadIdx.x == 0) {
      const lane& from = lanes_[sender];
      const lane& to = lanes_[receiver];
      static_cast<void>(await(sender, [&] {
        has_room = to.sent + 1 - observe(to.incoming->consumed, true) <= inbox::slots;
        flagged_line& header = from.incoming->slot_of(from.received + 1).header;
        return has_room || flag_of(observe(header.halves[1], true)) == from.received + 1;
      }));
    }
    return __syncthreads_or(has_room) == 0;
  }

  [[nodiscard]] __device__ operands addresses(int sources, int targets, unsigned bytes) const {
    return {sources_, targets_, sources, targets, bytes};
  }

  /// Waits for the sources' messages and for room at the targets. False if the call has failed.
  __device__ bool start(const operands& at) {
    const bool flagged = at.bytes < sizes_.flagged_below;
    bool sound = true;
    for (int i = first(); i < at.source_count && sound; i += step()) {
      if (senders_[i] != local) sound = take(i, at.bytes, flagged);
    }
    for (int i = first(); i < at.target_count && sound; i += step()) {
      if (receivers_[i] != local) sound = reserve(i, at.bytes, flagged);
    }
    const bool all_sound = __syncthreads_or(!sound) == 0;  // The acquires now cover every thread.
    return all_sound && (!flagged || __syncthreads_or(!unpack(at)) == 0);
  }

  /// Sends what was written to the targets, and gives back the sources' slots.
  __device__ void finish(const operands& at) {
    const bool flagged = at.bytes < sizes_.flagged_below;
    __syncthreads();  // The releases below cover every thread's reads and writes.
    if (sizes_.flagged_below != 0) pack_lines(at, flagged);
    for (int i = first(); i < at.target_count; i += step()) {
      if (receivers_[i] != local) post(lanes_[receivers_[i]], at.bytes, flagged);
    }
    for (int i = first(); i < at.source_count; i += step()) {
      if (senders_[i] == local) continue;
      // Pairs with the acquire in reserve().
      const lane& from = lanes_[senders_[i]];
      publish(from.outgoing->consumed, from.received, flagged);
    }
    __syncthreads();  // The next verb rewrites the tables.
  }

  __device__ void report(std::uint32_t what, int peer) const {
    shared_word<std::uint64_t>(status_->fault)
        .store(note(what, peer) | mark_ << 16, cuda::memory_order_relaxed);
    // Pairs with the acquire in the watcher, which then finds the fault.
    shared_word<std::uint32_t>(status_->stop).store(1, cuda::memory_order_release);
  }

 private:
  static constexpr int most_operands = most_ranks + 8;
  /// Polls between two looks at the status page, which is across the bus.
  static constexpr unsigned polls_per_look = 256;
  /// A line that is not rewritten for 2^32 messages would pass for new, so every slot has all its
  /// lines rewritten once in this many.
  static constexpr std::uint32_t sweep_interval = 1U << 16;

  __device__ static int first() { return static_cast<int>(threadIdx.x); }
  __device__ static int step() { return static_cast<int>(blockDim.x); }

  __device__ static std::uint64_t note(std::uint32_t what, int peer) {
    return with_flag(static_cast<std::uint32_t>(peer), what);
  }

  template <class Word>
  __device__ static void publish(Word& word, Word value, bool flagged) {
    if (flagged) {
      shared_word<Word>(word).store(value, cuda::memory_order_relaxed);
    } else {
      shared_word<Word>(word).store(value, cuda::memory_order_release);
    }
  }

  template <class Word>
  __device__ static Word observe(Word& word, bool flagged) {
    if (flagged) return shared_word<Word>(word).load(cuda::memory_order_relaxed);
    return shared_word<Word>(word).load(cuda::memory_order_acquire);
  }

  template <class Ready>
  [[nodiscard]] __device__ bool await(int peer, Ready ready) const {
    for (unsigned polls = 1; !ready(); ++polls) {
      __nanosleep(20);
      if (polls % polls_per_look != 0) continue;
      if (observe(status_->stop, true) != 0) return false;
      // Pairs with the watcher's release, which comes after the peer's last message.
      if (shared_word<std::uint32_t>(status_->gone[peer]).load(cuda::memory_order_acquire) != 0) {
        if (ready()) return true;
        report(status_page::peer_gone, peer);
        return false;
      }
      publish(status_->stall, note(status_page::waiting, peer), true);
    }
    return true;
  }

  /// Waits for a line with the flag of the peer's current message.
  [[nodiscard]] __device__ bool read_line(int peer, flagged_line& line, bool flagged,
                                          std::uint64_t& data) const {
    const std::uint32_t number = lanes_[peer].received;
    return await(peer, [&] {
      const std::uint64_t low = observe(line.halves[0], true);
      const std::uint64_t high = observe(line.halves[1], flagged);
      data = data_of(low, high);
      return flag_of(low) == number && flag_of(high) == number;
    });
  }

  __device__ static void write_line(flagged_line& line, std::uint64_t data, std::uint32_t number,
                                    bool flagged) {
    publish(line.halves[0], with_flag(data, number), true);
    publish(line.halves[1], with_flag(data >> 32, number), flagged);
  }

  /// Each peer has a stretch of the staging area; the one after the last is for the result.
  [[nodiscard]] __device__ std::byte* staged(int peer, unsigned bytes) {
    return reinterpret_cast<std::byte*>(staging_) +
           static_cast<unsigned>(peer) * round_up(bytes, slot_alignment);
  }

  __device__ bool take(int index, unsigned bytes, bool flagged) {
    const int peer = senders_[index];
    lane& from = lanes_[peer];
    ++from.received;
    // The acquire in this pairs with the release in post().
    std::uint64_t tag = 0;
    if (!read_line(peer, from.incoming->slot_of(from.received).header, flagged, tag)) return false;
    if (tag != mix(mix(signature_, block_bytes_), bytes)) {
      report(status_page::unexpected_message, peer);
      return false;
    }
    sources_[index] =
        flagged ? staged(peer, bytes) : from.incoming->data_of(from.received, sizes_.slot_bytes);
    return true;
  }

  __device__ bool reserve(int index, unsigned bytes, bool flagged) {
    const int peer = receivers_[index];
    lane& to = lanes_[peer];
    const std::uint32_t number = ++to.sent;
    targets_[index] =
        flagged ? staged(sizes_.ranks, bytes) : to.outgoing->data_of(number, sizes_.slot_bytes);
    return await(peer,
                 [&] { return number - observe(to.incoming->consumed, flagged) <= inbox::slots; });
  }

  __device__ void post(const lane& to, unsigned bytes, bool flagged) const {
    inbox::slot& slot = to.outgoing->slot_of(to.sent);
    if (sizes_.flagged_below == 0) slot.bytes = bytes;
    write_line(slot.header, mix(mix(signature_, block_bytes_), bytes), to.sent, flagged);
  }

  __device__ bool unpack(const operands& at) {
    const auto lines = static_cast<int>(divide_up(at.bytes, 8));
    for (int job = first(); job < at.source_count * lines; job += step()) {
      const int peer = senders_[job / lines];
      if (peer == local) continue;
      inbox::slot& slot = lanes_[peer].incoming->slot_of(lanes_[peer].received);
      std::uint64_t data = 0;
      if (!read_line(peer, slot.lines[job % lines], true, data)) return false;
      reinterpret_cast<aliasing<std::uint64_t>*>(staged(peer, at.bytes))[job % lines].word = data;
    }
    return true;
  }

  __device__ void pack_lines(const operands& at, bool flagged) {
    const int used = flagged ? static_cast<int>(divide_up(at.bytes, 8)) : 0;
    const auto* const result = reinterpret_cast<const aliasing<std::uint64_t>*>(
        staged(sizes_.ranks, flagged ? at.bytes : 0));
    for (int i = 0; i < at.target_count; ++i) {
      if (receivers_[i] == local) continue;
      const lane& to = lanes_[receivers_[i]];
      const bool sweeps = to.sent % sweep_interval < inbox::slots;
      flagged_line* const lines = to.outgoing->slot_of(to.sent).lines;
      for (int line = first(); line < (sweeps ? int{flagged_lines} : used); line += step()) {
        write_line(lines[line], line < used ? result[line].word : 0, to.sent, true);
      }
    }
  }

  __device__ void log(block_state& state, const kernel_call& made) const {
    if (made.enters == sequence::none) {
      write_log(status_->transfer, ++state.transfers, state.calls, made.record);
    } else {
      ++state.calls;
      write_log(status_->log[state.calls % status_page::log_depth], state.calls, signature_,
                made.record);
    }
  }

  alignas(slot_alignment) aliasing<std::uint64_t> staging_[staging_bytes / 8];
  lane lanes_[most_ranks];
  const std::byte* sources_[most_operands];
  std::byte* targets_[most_operands];
  short senders_[most_operands];
  short receivers_[most_operands];
  geometry sizes_;
  status_page* status_;
  std::uint64_t signature_;
  std::size_t block_bytes_;
  std::uint32_t mark_;
};

}  // namespace coll::detail::device
