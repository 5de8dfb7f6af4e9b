#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "../parcel.hpp"
#include "context.cuh"
#include "parcels.cuh"
#include "primitives.cuh"

namespace coll::detail::device {

/// The half of enqueueing a call that needs no types: checking its pointers and sizing its kernel.
class launcher {
 public:
  /// `transfer` is the call, if it is point-to-point.
  launcher(context& gpu, cudaStream_t on, seconds timeout, const call* transfer = nullptr)
      : gpu_(&gpu), stream_(on), timeout_(timeout), transfer_(transfer) {}

  template <class Work>
  void enqueue(const Work& work) const {
    const device_scope scope(gpu_->links.device());
    if (gpu_->links.shares_streams() && is_legacy_stream()) {
      refuse(errc::invalid_argument,
             "used the default stream, where it would queue behind a rank that waits for "
             "it; threads that share a GPU each need a non-blocking stream of their own");
    }
    try {
      work();
    } catch (const runtime_failure& failure) {
      refuse(errc::cuda, concat("got an error from CUDA: ", failure.what()));
    }
  }

  void require_reachable(const void* data, std::size_t bytes, std::string_view role) const {
    if (bytes == 0) return;
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, data), "cudaPointerGetAttributes");
    if (found.type == cudaMemoryTypeDevice && found.device != gpu_->links.device()) {
      refuse(errc::invalid_argument, concat("passed an ", role, " on device ", found.device,
                                            " to a communicator on device ", gpu_->links.device()));
    }
    if (found.type == cudaMemoryTypeUnregistered || found.devicePointer != data) {
      refuse(errc::invalid_argument,
             concat("passed an ", role,
                    " in host memory to a device call; it must come from a CUDA allocator"));
    }
  }

  void require_reachable(const frame& buffers) const {
    const auto ranks = static_cast<std::size_t>(state().facts().size);
    const auto bytes = [&](const frame::side& side, const frame::side& other) {
      std::size_t total = 0;
      if (side.table != nullptr) {
        for (const extent& block : std::span(side.table, ranks)) total += block.bytes;
      } else if (side.holds != holding::none) {
        total = other.table != nullptr ? other.table[state().facts().rank].bytes : buffers.bytes;
      }
      return total;
    };
    const std::size_t input_bytes = bytes(buffers.input, buffers.output);
    require_reachable(buffers.input.data, input_bytes, "input");
    if (buffers.output.data == buffers.input.data && input_bytes != 0) return;
    require_reachable(buffers.output.data, bytes(buffers.output, buffers.input), "output");
  }

  [[nodiscard]] int blocks_for(std::size_t slices) const {
    const auto most = static_cast<std::size_t>(gpu_->links.sizes().blocks);
    return static_cast<int>(std::clamp(slices, std::size_t{1}, most));
  }

  [[nodiscard]] kernel_call prepare(const call& made, const call_shape& shape, const frame& buffers,
                                    plan promised, std::size_t element) const {
    const geometry& sizes = gpu_->links.sizes();
    const auto ranks = static_cast<std::size_t>(shape.ranks);
    const bool pairs = buffers.cut == cutting::pairs;
    const bool single = promised.sends_single_parts && buffers.init == nullptr;
    std::size_t sent = buffers.bytes;
    if (single && buffers.cut == cutting::divided) sent = divide_up(sent, ranks);
    if (!single && buffers.cut == cutting::blocks) sent *= ranks;
    const std::size_t grain = slot_alignment % element == 0 ? slot_alignment : element;
    const std::size_t limit = single ? sizes.slot_bytes : sizes.layer_bytes();
    // Where ranks know different lengths, those must not decide how they slice.
    const std::size_t chunk = pairs ? sizes.layer_bytes() : message_bytes(sent, limit, grain);
    const slicing cuts = slicing::of(buffers, shape.ranks, single, chunk, element, slot_alignment);
    if (cuts.longest_message > limit) {
      refuse(errc::invalid_argument,
             concat("passed elements of ", element, " bytes; this algorithm would send ",
                    cuts.longest_message, " at once, and this device communicator takes at most ",
                    limit));
    }
    topology hosts = state().hosts(shape.ordered).view();
    hosts.table = gpu_->links.hosts_table(shape.ordered);
    return {made.hash(),
            record_of(made, timeout_),
            pairs ? sequence::first_block : sequence::every_block,
            shape,
            hosts,
            buffers,
            cuts,
            promised.folds_once};
  }

  /// Copies what a frame has in host memory to the device, and points the frame there.
  void upload_notes(frame& buffers, std::size_t element) const {
    std::byte* next = gpu_->links.scratch();
    const auto upload = [&]<class Item>(const Item*& data, std::size_t bytes) {
      if (data == nullptr) return;
      for (std::size_t done = 0; done < bytes; done += note::capacity) {
        const std::size_t length = std::min(bytes - done, std::size_t{note::capacity});
        note piece{};
        std::memcpy(piece.bytes, reinterpret_cast<const std::byte*>(data) + done, length);
        device::launch<note_kernel>(1, 128, stream_, piece, next + done,
                                    static_cast<unsigned>(length));
      }
      data = reinterpret_cast<const Item*>(std::exchange(next, next + bytes));
    };
    const std::size_t table_bytes = sizeof(extent) * static_cast<std::size_t>(state().facts().size);
    upload(buffers.input.table, table_bytes);
    upload(buffers.output.table, table_bytes);
    upload(buffers.init, element);
  }

  /// A send, a receive or both. Either may be absent.
  void exchange(const parcel& outgoing, const parcel& incoming) const {
    const call& shown = *transfer_;
    state().claim(shown);
    const std::unique_ptr<call_state, void (*)(call_state*)> claimed(
        &state(), [](call_state* held) { held->end(); });
    const int rank = state().facts().rank;
    if ((outgoing.peer() == rank) != (incoming.peer() == rank)) {
      refuse(errc::invalid_argument,
             "named itself as a peer; device calls run one at a time, so only a send_recv both to "
             "and from itself can finish");
    }
    if (incoming.peer() == rank &&
        (outgoing.bytes() != incoming.bytes() || outgoing.type() != incoming.type())) {
      refuse(errc::mismatch, "sent itself a message of another length or type than it expected");
    }
    enqueue([&] {
      const kernel_parcel sent = for_kernel(outgoing, "input");
      const kernel_parcel received = for_kernel(incoming, "output");
      kernel_call made{};
      made.record = record_of(shown, timeout_);
      made.enters = sequence::none;
      const std::size_t pieces =
          std::max(divide_up(sent.bytes, sent.stride), divide_up(received.bytes, received.stride));
      gpu_->order.enqueue(stream_, [&] {
        device::launch<parcel_kernel>(blocks_for(pieces), gpu_->links.threads(), stream_,
                                      gpu_->links.for_kernels(), made, sent, received);
      });
    });
  }

 private:
  [[nodiscard]] call_state& state() const { return gpu_->state; }

  [[nodiscard]] bool is_legacy_stream() const {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream_ == cudaStreamLegacy;
#else
    return stream_ == cudaStreamLegacy || stream_ == nullptr;
#endif
  }

  /// A length of message for `bytes` in all: as few as fit `limit`, a multiple of the blocks, and
  /// none so short that its block would idle.
  [[nodiscard]] std::size_t message_bytes(std::size_t bytes, std::size_t limit,
                                          std::size_t grain) const {
    const auto blocks = static_cast<std::size_t>(gpu_->links.sizes().blocks);
    const std::size_t longest = std::max(limit / grain, std::size_t{1});
    const std::size_t shortest = std::min(divide_up(16 * most_threads, grain), longest);
    const std::size_t total = std::max(divide_up(bytes, grain), std::size_t{1});
    const std::size_t rounds = divide_up(total, blocks * longest);
    return std::max(divide_up(total, blocks * rounds), shortest) * grain;
  }

  [[nodiscard]] kernel_parcel for_kernel(const parcel& given, std::string_view role) const {
    if (!given) return {nullptr, 0, 1, 0, no_rank};
    const std::size_t bytes = given.bytes();
    require_reachable(given.data, bytes, role);
    return {given.data, bytes, message_bytes(bytes, gpu_->links.sizes().slot_bytes, slot_alignment),
            mix(mix(given.made.kind->hash, given.made.digest), bytes), given.peer()};
  }

  [[noreturn]] void refuse(errc code, std::string_view what) const {
    if (transfer_ != nullptr) state().refuse(code, what, *transfer_);
    state().refuse(code, what);
  }

  context* gpu_;
  cudaStream_t stream_;
  seconds timeout_;
  const call* transfer_;
};

}  // namespace coll::detail::device
