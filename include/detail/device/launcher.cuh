#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "../call/frame_builder.hpp"
#include "../call/signing.hpp"
#include "../os/address_space.hpp"
#include "context.cuh"
#include "device_form.cuh"
#include "sizing.cuh"
#include "table_builder.cuh"

namespace coll::detail::device {

/// The half of enqueueing a collective that needs no types: checking its pointers, finding its
/// table and sizing its kernel.
class launcher {
 public:
  /// `transfer` is the call, if it is point-to-point.
  launcher(context& gpu, cudaStream_t on, seconds timeout, const call* transfer = nullptr)
      : gpu_(&gpu), stream_(on), timeout_(timeout), transfer_(transfer) {}

  /// Records a call's signature, checks its arguments and launches its kernel.
  void run(const device_form& type, const arguments& given, const void* op, call_site where) const {
    run(type, given, op, where, [] {});
  }

  /// `check` refuses further arguments, and is called once the call is on record.
  template <class Check>
  void run(const device_form& type, const arguments& given, const void* op, call_site where,
           const Check& check) const {
    const call_form& form = type.form;
    const call_shape shape = shape_of(state(), form, given, true);
    const call made = sign(form, shape, given, where);
    const call_scope scope(state(), made);
    const frame buffers = frame_builder(state(), form.rules, given, form.element).build();
    guard([&] {
      check();
      const auto used = [&](const arguments::side& side, const frame::side& held) {
        return held.holds == holding::none ? 0 : side.size * form.element;
      };
      const std::size_t in = used(given.input, buffers.input);
      const std::size_t out = used(given.output, buffers.output);
      const std::uint64_t input = locate(given.input.data, in, "input");
      const bool is_same = given.input.data == given.output.data && in == out;
      const std::uint64_t output = is_same ? input : locate(given.output.data, out, "output");
      const buffer_facts facts{overlap(given.input.data, in, given.output.data, out),
                               input != in_slot, output != in_slot};
      enqueue(type, made, shape, buffers, facts, [&](const kernel_launch& with) {
        kernel_schedule schedule = with.schedule;
        schedule.input_location = input;
        schedule.output_location = output;
        type.launch({with.shape, with.context, with.made, schedule}, op);
      });
    });
  }

  /// Finds the table of a call that has been checked, and calls `launch(kernel_launch)` in its
  /// turn.
  template <class Launch>
  void enqueue(const device_form& type, const call& made, const call_shape& shape,
               const frame& buffers, const buffer_facts& facts, const Launch& launch) const {
    const auto build = [&] { return compile(type, shape, buffers, facts); };
    const bool repeats = !type.form.rules.uneven && buffers.init == nullptr;
    compiled_call once = repeats ? compiled_call{} : build();
    compiled_call& table =
        repeats ? gpu_->tables.find({&type, buffers.bytes, shape.root, facts}, build) : once;
    kernel_schedule schedule = table.schedule;
    schedule.input = buffers.input.data;
    schedule.output = buffers.output.data;
    const sequence enters = schedule.is_pairwise ? sequence::first_block : sequence::every_block;
    in_turn(made, made.hash(), enters, schedule.slices, table.words,
            repeats ? &table.resident : nullptr,
            [&](const launch_shape& grid, const kernel_call& told) {
              launch(kernel_launch{grid, gpu_->links.for_kernels(), told, schedule});
            });
  }

  /// Calls `launch(launch_shape, kernel_call)` once the call has its place in the order.
  template <class Launch>
  void in_turn(const call& made, std::uint64_t hash, sequence enters, std::size_t slices,
               std::span<const std::uint64_t> table, residence* kept, const Launch& launch) const {
    const auto most = static_cast<std::size_t>(gpu_->links.sizes().blocks);
    const auto blocks = static_cast<int>(std::clamp(slices, std::size_t{1}, most));
    gpu_->order.enqueue(stream_, blocks, [&](const turn& own) {
      kernel_call told{hash, record_of(made, timeout_), own.counts_finish, enters, nullptr, 0, {}};
      gpu_->long_tables.attach(told, table, own.is_captured ? nullptr : kept, stream_);
      launch(launch_shape{blocks, gpu_->links.threads(), stream_}, told);
    });
  }

  /// Runs `work` with the communicator's device current, and turns CUDA's errors into coll's.
  template <class Work>
  void guard(const Work& work) const {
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
    // Until its graph runs, an allocation that a capture has made is only a reserved address.
    if (found.type == cudaMemoryTypeUnregistered && is_capturing() && is_unreadable(data)) return;
    const std::string_view article = role == "buffer" ? "passed a " : "passed an ";
    if (found.type == cudaMemoryTypeDevice && found.device != gpu_->links.device()) {
      refuse(errc::invalid_argument, concat(article, role, " on device ", found.device,
                                            " to a communicator on device ", gpu_->links.device()));
    }
    if (found.type == cudaMemoryTypeUnregistered || found.devicePointer != data) {
      refuse(errc::invalid_argument,
             concat(article, role,
                    " in host memory to a device call; it must come from a CUDA allocator"));
    }
  }

  /// Checks a buffer, and returns its location if the peers can read it; otherwise `in_slot`.
  [[nodiscard]] std::uint64_t locate(const std::byte* data, std::size_t bytes,
                                     std::string_view role) const {
    const window* const known = gpu_->links.windows().holding(data, bytes);
    if (known == nullptr) require_reachable(data, bytes, role);
    return known != nullptr && known->is_lendable ? known->location_of(data) : in_slot;
  }

  [[noreturn]] void refuse(errc code, std::string_view what) const {
    if (transfer_ != nullptr) state().refuse(code, what, *transfer_);
    state().refuse(code, what);
  }

 private:
  [[nodiscard]] call_state& state() const { return gpu_->state; }

  [[nodiscard]] bool is_capturing() const {
    cudaStreamCaptureStatus status{};
    check(cudaStreamGetCaptureInfo(stream_, &status), "cudaStreamGetCaptureInfo");
    return status != cudaStreamCaptureStatusNone;
  }

  [[nodiscard]] bool is_legacy_stream() const {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream_ == cudaStreamLegacy;
#else
    return stream_ == cudaStreamLegacy || stream_ == nullptr;
#endif
  }

  [[nodiscard]] compiled_call compile(const device_form& type, const call_shape& shape,
                                      const frame& buffers, const buffer_facts& facts) const {
    const slicing cuts = cut(type, shape, buffers);
    const policy_input call{type, shape, state().hosts(shape.ordered).view(), buffers, cuts};
    return table_builder(state(), call, gpu_->links.for_kernels(), facts).build();
  }

  [[nodiscard]] slicing cut(const device_form& type, const call_shape& shape,
                            const frame& buffers) const {
    const geometry& sizes = gpu_->links.sizes();
    const std::size_t element = type.element;
    const auto ranks = static_cast<std::size_t>(shape.ranks);
    plan promised = type.plan_for(shape);
    promised.most_parts = 0;  // A block's scratch holds no more than one message.
    const bool single = promised.sends_single_parts && buffers.init == nullptr;
    std::size_t sent = buffers.bytes;
    if (single && buffers.cut == cutting::divided) sent = divide_up(sent, ranks);
    if (!single && buffers.cut == cutting::blocks) sent *= ranks;
    const std::size_t grain = slot_alignment % element == 0 ? slot_alignment : element;
    const std::size_t limit = single ? sizes.slot_bytes : sizes.layer_bytes();
    // Where ranks know different lengths, those must not decide how they slice.
    const std::size_t chunk = buffers.cut == cutting::pairs
                                  ? sizes.layer_bytes()
                                  : message_bytes(sizes, sent, limit, grain);
    const slicing cuts =
        slicing::of(buffers, shape.ranks, promised, chunk, chunk, element, slot_alignment);
    if (cuts.longest_message > limit) {
      refuse(errc::invalid_argument,
             concat("passed elements of ", element, " bytes; this algorithm would send ",
                    cuts.longest_message, " at once, and this device communicator takes at most ",
                    limit));
    }
    return cuts;
  }

  context* gpu_;
  cudaStream_t stream_;
  seconds timeout_;
  const call* transfer_;
};

}  // namespace coll::detail::device
