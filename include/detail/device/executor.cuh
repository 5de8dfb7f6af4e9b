#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>

#include "../arguments.hpp"
#include "context.cuh"
#include "primitives.cuh"
#include "transform.cuh"

namespace coll::detail::device {

/// thrust::device_vector, known by its shape so that Thrust need not be included.
template <class R>
concept wraps_device_pointer = requires(R& range) {
  requires std::is_pointer_v<decltype(range.data().get())>;
  range.size();
};

/// Says that a call runs in device memory, in the order of a stream.
template <class Algo = deduced>
class executor_on_stream {
 public:
  using algorithm = Algo;
  static constexpr bool on_device = true;

  executor_on_stream(context& gpu, cudaStream_t on, seconds timeout)
      : gpu_(&gpu), stream_(on), timeout_(timeout) {}

  [[nodiscard]] executor_on_stream within(seconds timeout) const {
    return {*gpu_, stream_, timeout};
  }

  template <class Other>
  [[nodiscard]] executor_on_stream<Other> with(Other /*algorithm*/) const {
    return {*gpu_, stream_, timeout_};
  }

  [[nodiscard]] executor_on_stream executor() const { return *this; }
  [[nodiscard]] call_state& state() const { return gpu_->state; }
  [[nodiscard]] call_shape shape() const {
    return {.ranks = state().facts().size, .hosts = state().facts().hosts, .on_device = true};
  }

  template <class R>
  static constexpr bool reaches = wraps_device_pointer<R> || host_executor<>::reaches<R>;

  template <class R>
  static auto elements(R& range) {
    if constexpr (wraps_device_pointer<R>) {
      return std::span(range.data().get(), range.size());
    } else {
      return host_executor<>::elements(range);
    }
  }

  template <class Policy, class T, class Op>
  void run(const call_scope& scope, const call_shape& shape, const T* in, T* out, Op& op) const {
    using seen = element<T, Op>;
    check_types<T, Op>();
    enqueue([&] {
      require_reachable(in, shape.bytes, "input");
      if (out != in) require_reachable(out, shape.bytes, "output");
      const kernel_call made = prepare<Policy, T>(scope, shape);
      const std::size_t slices = std::max(divide_up(shape.bytes, made.stride), std::size_t{1});
      const auto blocks = std::min(slices, static_cast<std::size_t>(gpu_->links.sizes().blocks));
      gpu_->order.enqueue(stream_, [&] {
        device::launch<policy_kernel<Policy, seen, Op>>(
            static_cast<int>(blocks), gpu_->links.threads(), stream_, gpu_->links.for_kernels(),
            made, reinterpret_cast<const seen*>(in), reinterpret_cast<seen*>(out), op);
      });
    });
  }

  /// Two kernels: one reduces the GPU's own elements, and one finishes that and runs the policy.
  template <class Policy, class T, class Op, class Source>
  void run_transform(const call_scope& scope, call_shape shape, const Source& source, const T& init,
                     Op& op, T* out) const {
    using seen = element<T, Op>;
    using partial = maybe<accumulator<seen, Op>>;
    check_types<T, Op>();
    static_assert(std::is_class_v<decltype(source.transform)>,
                  "coll: on the device a transform must be a struct, not a function pointer");
    static_assert(sizeof(partial) * (most_partials + 1) <= fabric::scratch_bytes,
                  "coll: on the device, transform_all_reduce takes results of up to 480 bytes");
    shape.bytes = sizeof(partial);
    enqueue([&] {
      source.each_input([&](const void* data) { require_reachable(data, source.count, "input"); });
      require_reachable(out, sizeof(T), "output");
      auto* const partials = reinterpret_cast<partial*>(gpu_->links.scratch());
      const auto blocks =
          static_cast<int>(std::clamp(divide_up(source.count, 16 * transform_threads),
                                      std::size_t{1}, std::size_t{most_partials}));
      const kernel_call made = prepare<Policy, partial>(scope, shape);
      gpu_->order.enqueue(stream_, [&] {
        device::launch<local_kernel<T, Op, Source>>(blocks, transform_threads, stream_, source, op,
                                                    shape.ordered, partials);
        device::launch<global_kernel<Policy, seen, Op>>(
            1, transform_threads, stream_, gpu_->links.for_kernels(), made, partials, blocks,
            detail::bit_cast<seen>(init), op, reinterpret_cast<seen*>(out));
      });
    });
  }

 private:
  template <class T, class Op>
  static constexpr void check_types() {
    static_assert(std::is_class_v<Op>,
                  "coll: on the device an operator must be a struct, not a function pointer");
    static_assert(!one_of<element<T, Op>, long double, complex_parts<long double>>,
                  "coll: a GPU has no long double");
    static_assert(alignof(T) <= slot_alignment,
                  "coll: on the device an element type may be aligned to at most 128 bytes");
  }

  template <class Work>
  void enqueue(const Work& work) const {
    const device_scope scope(gpu_->links.device());
    if (gpu_->links.shares_streams() && is_legacy_stream()) {
      state().refuse(errc::invalid_argument,
                     "used the default stream, where it would queue behind a rank that waits for "
                     "it; threads that share a GPU each need a non-blocking stream of their own");
    }
    try {
      work();
    } catch (const runtime_failure& failure) {
      state().refuse(errc::cuda, concat("got an error from CUDA: ", failure.what()));
    }
  }

  [[nodiscard]] bool is_legacy_stream() const {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream_ == cudaStreamLegacy;
#else
    return stream_ == cudaStreamLegacy || stream_ == nullptr;
#endif
  }

  void require_reachable(const void* data, std::size_t bytes, std::string_view role) const {
    if (bytes == 0) return;
    cudaPointerAttributes found{};
    check(cudaPointerGetAttributes(&found, data), "cudaPointerGetAttributes");
    if (found.type == cudaMemoryTypeDevice && found.device != gpu_->links.device()) {
      state().refuse(errc::invalid_argument,
                     concat("passed an ", role, " on device ", found.device,
                            " to a communicator on device ", gpu_->links.device()));
    }
    if (found.type == cudaMemoryTypeUnregistered || found.devicePointer != data) {
      state().refuse(
          errc::invalid_argument,
          concat("passed an ", role,
                 " in host memory to a device call; it must come from a CUDA allocator"));
    }
  }

  /// Cuts the buffer into slices of one length: as few as fit the slots, a multiple of the blocks,
  /// and none so short that its block would idle.
  template <class Policy, class T>
  [[nodiscard]] kernel_call prepare(const call_scope& scope, const call_shape& shape) const {
    const geometry& sizes = gpu_->links.sizes();
    if (sizeof(T) > sizes.slot_bytes) {
      state().refuse(errc::invalid_argument,
                     concat("passed elements of ", sizeof(T),
                            " bytes; this device communicator takes at most ", sizes.slot_bytes));
    }
    const plan promised = plan_of<Policy>(shape);
    const std::size_t parts =
        promised.sends_single_parts ? static_cast<std::size_t>(shape.ranks) : 1;
    const auto blocks = static_cast<std::size_t>(sizes.blocks);
    const std::size_t longest = sizes.slot_bytes / grain<T>;
    const std::size_t shortest = std::min(divide_up(16 * most_threads, grain<T>), longest);
    const std::size_t total = std::max(divide_up(shape.bytes, grain<T> * parts), std::size_t{1});
    const std::size_t rounds = divide_up(total, blocks * longest);
    const std::size_t message = std::max(divide_up(total, blocks * rounds), shortest);
    return {scope.made().hash(), record_of(scope.made(), timeout_), shape,
            message * grain<T> * parts, promised.folds_once};
  }

  context* gpu_;
  cudaStream_t stream_;
  seconds timeout_;
};

}  // namespace coll::detail::device
