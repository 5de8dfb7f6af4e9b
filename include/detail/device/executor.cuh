#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>

#include "../arguments.hpp"
#include "../frame_builder.hpp"
#include "../parcel_checks.hpp"
#include "../signing.hpp"
#include "context.cuh"
#include "launcher.cuh"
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
  using result = void;
  static constexpr bool on_device = true;
  static constexpr bool defers = false;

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
  [[nodiscard]] int rank() const { return state().facts().rank; }
  [[nodiscard]] int size() const { return state().facts().size; }

  void refuse(errc code, std::string_view what, const call* /*shown*/ = nullptr) const {
    state().refuse(code, what);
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

  /// Records a call's signature, checks its arguments and launches its policy.
  template <class Collective, class Chosen, class T, class Op>
  void run(const arguments& given, Op& op, std::source_location where) const {
    using moved = std::conditional_t<Collective::rules.reduces(), T, std::byte>;
    const call_form& form = form_of<Collective, Chosen, T, Op>;
    const call_shape shape = shape_of(state(), form, given, true);
    const call made = sign(form, shape, given, where);
    const call_scope scope(state(), made);
    const frame buffers = frame_builder(state(), form.rules, given, sizeof(T)).build();
    launch_policy<typename Collective::template policy<Chosen>, moved>(made, shape, buffers,
                                                                       detail::unwrap(op));
  }

  /// `check` refuses bad arguments, and is called once the call is on record.
  template <class Collective, class Chosen, class T, class Op, class Source, class Check>
  void run_transform(const Source& source, const T& init, Op& op, T* out, const Check& check,
                     std::source_location where) const {
    const call_form& form = form_of<Collective, Chosen, T, Op>;
    const arguments one{.input = {.size = 1}};
    const call_shape shape = shape_of(state(), form, one, true);
    const call made = sign(form, shape, one, where);
    const call_scope scope(state(), made);
    check();
    launch_transform<typename Collective::template policy<Chosen>>(made, shape, source, init,
                                                                   detail::unwrap(op), out);
  }

  void exchange(const parcel& outgoing, const parcel& incoming) const {
    check_parcels(state(), outgoing, incoming);
    if (!outgoing && !incoming) return;
    const call& shown = (incoming ? incoming : outgoing).made;
    launcher(*gpu_, stream_, timeout_, &shown).exchange(outgoing, incoming);
  }

 private:
  template <class Policy, class T, class Op>
  void launch_policy(const call& signed_call, const call_shape& shape, const frame& buffers,
                     Op& op) const {
    using seen = element<T, Op>;
    check_types<T, Op>();
    const launcher to(*gpu_, stream_, timeout_);
    to.enqueue([&] {
      to.require_reachable(buffers);
      kernel_call made = to.prepare(signed_call, shape, buffers, plan_of<Policy>(shape), sizeof(T));
      gpu_->order.enqueue(stream_, [&] {
        to.upload_notes(made.buffers, sizeof(T));
        device::launch<policy_kernel<Policy, seen, Op>>(to.blocks_for(made.cuts.slices(buffers)),
                                                        gpu_->links.threads(), stream_,
                                                        gpu_->links.for_kernels(), made, op);
      });
    });
  }

  /// Two kernels: one reduces the GPU's own elements, and one finishes that and runs the policy.
  template <class Policy, class T, class Op, class Source>
  void launch_transform(const call& signed_call, call_shape shape, const Source& source,
                        const T& init, Op& op, T* out) const {
    using seen = element<T, Op>;
    using partial = maybe<accumulator<seen, Op>>;
    check_types<T, Op>();
    static_assert(std::is_class_v<decltype(source.transform)>,
                  "coll: on the device a transform must be a struct, not a function pointer");
    static_assert(sizeof(partial) * (most_partials + 1) <= fabric::scratch_bytes,
                  "coll: on the device, transform_all_reduce takes results of up to 480 bytes");
    shape.bytes = sizeof(partial);
    const launcher to(*gpu_, stream_, timeout_);
    to.enqueue([&] {
      source.each_input(
          [&](const void* data) { to.require_reachable(data, source.count, "input"); });
      to.require_reachable(out, sizeof(T), "output");
      auto* const partials = reinterpret_cast<partial*>(gpu_->links.scratch());
      const auto blocks =
          static_cast<int>(std::clamp(divide_up(source.count, 16 * transform_threads),
                                      std::size_t{1}, std::size_t{most_partials}));
      const kernel_call made =
          to.prepare(signed_call, shape, frame::in_place(partials + most_partials, sizeof(partial)),
                     plan_of<Policy>(shape), sizeof(partial));
      gpu_->order.enqueue(stream_, [&] {
        device::launch<local_kernel<T, Op, Source>>(blocks, transform_threads, stream_, source, op,
                                                    shape.ordered, partials);
        device::launch<global_kernel<Policy, seen, Op>>(
            1, transform_threads, stream_, gpu_->links.for_kernels(), made, partials, blocks,
            detail::bit_cast<seen>(init), op, reinterpret_cast<seen*>(out));
      });
    });
  }

  template <class T, class Op>
  static constexpr void check_types() {
    static_assert(std::is_class_v<Op>,
                  "coll: on the device an operator must be a struct, not a function pointer");
    static_assert(!one_of<element<T, Op>, long double, complex_parts<long double>>,
                  "coll: a GPU has no long double");
    static_assert(alignof(T) <= slot_alignment,
                  "coll: on the device an element type may be aligned to at most 128 bytes");
  }

  context* gpu_;
  cudaStream_t stream_;
  seconds timeout_;
};

}  // namespace coll::detail::device
