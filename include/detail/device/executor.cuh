#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "../call/arguments.hpp"
#include "../call/p2p_checks.hpp"
#include "context.cuh"
#include "launcher.cuh"
#include "p2p_launcher.cuh"
#include "transform.cuh"

namespace coll::detail::device {

/// thrust::device_vector, known by its shape so that Thrust need not be included.
template <class R>
concept wraps_device_pointer = requires(R& range) {
  requires std::is_pointer_v<decltype(range.data().get())>;
  range.size();
};

/// What every executor on the device has.
class device_executor {
 public:
  using result = void;
  static constexpr bool on_device = true;
  static constexpr bool defers = false;

  explicit device_executor(context& gpu) : gpu_(&gpu) {}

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

 protected:
  context* gpu_;
};

/// Collects the sends and receives of a group.
class group_executor : public device_executor {
 public:
  using algorithm = deduced;

  group_executor(context& gpu, std::vector<posted_message>& posted)
      : device_executor(gpu), posted_(&posted) {}

  [[nodiscard]] group_executor executor() const { return *this; }

  void exchange(const p2p_message& outgoing, const p2p_message& incoming) const {
    check_messages(state(), outgoing, incoming);
    if (outgoing) posted_->push_back({outgoing, true});
    if (incoming) posted_->push_back({incoming, false});
  }

  template <class Collective, class... Rest>
  void run(const auto&... /*arguments*/) const {
    static_assert(sizeof(Collective) == 0,
                  "coll: a group holds only sends and receives; call a collective outside it");
  }

 private:
  std::vector<posted_message>* posted_;
};

/// Says that a call runs in device memory, in the order of a stream.
template <class Algo = deduced>
class executor_on_stream : public device_executor {
 public:
  using algorithm = Algo;

  executor_on_stream(context& gpu, cudaStream_t on, seconds timeout)
      : device_executor(gpu), stream_(on), timeout_(timeout) {}

  [[nodiscard]] executor_on_stream within(seconds timeout) const {
    return {*gpu_, stream_, timeout};
  }

  template <class Other>
  [[nodiscard]] executor_on_stream<Other> with(Other /*algorithm*/) const {
    return {*gpu_, stream_, timeout_};
  }

  /// Calls `body(on)`, and enqueues the sends and receives that it makes on `on` as one call.
  template <std::invocable<group_executor&> Body>
  void group(Body&& body) const {
    std::vector<posted_message> posted;
    group_executor on(*gpu_, posted);
    body(on);
    p2p_launcher(*gpu_, stream_, timeout_).run(posted);
  }

  [[nodiscard]] executor_on_stream executor() const { return *this; }

  template <class Collective, class Chosen, class T, class Op>
  void run(const arguments& given, Op& op, std::source_location where) const {
    launcher(*gpu_, stream_, timeout_)
        .run(device_form_of<Collective, Chosen, T, Op>, given, std::addressof(detail::unwrap(op)),
             where);
  }

  /// Two kernels: one reduces the GPU's own elements, and one finishes that and runs the policy.
  /// `check` refuses bad arguments, and is called once the call is on record.
  template <class Collective, class Chosen, class T, class Op, class Source, class Check>
  void run_transform(const Source& source, const T& init, Op& op, T* out, const Check& check,
                     std::source_location where) const {
    using callable = callable_of<Op>;
    using seen = element<T, callable>;
    using partial = maybe<accumulator<seen, callable>>;
    using policy = typename Collective::template policy<Chosen>;
    check_types<T, callable>();
    static_assert(std::is_class_v<decltype(source.transform)>,
                  "coll: on the device a transform must be a struct, not a function pointer");
    static_assert(sizeof(partial) * (most_partials + 1) <= fabric::scratch_bytes,
                  "coll: on the device, transform_all_reduce takes results of up to 480 bytes");
    static constexpr device_form type{form_of<Collective, Chosen, T, Op>, &plan_of<policy>,
                                      &detail::run_policy<policy>, sizeof(partial),
                                      fits_lines(sizeof(partial))};
    const arguments one{.input = {.size = 1}};
    call_shape shape = shape_of(state(), type.form, one, true);
    const call made = sign(type.form, shape, one, where);
    const call_scope scope(state(), made);
    check();
    shape.bytes = sizeof(partial);
    const launcher to(*gpu_, stream_, timeout_);
    to.guard([&] {
      source.each_input(
          [&](const void* data) { to.require_reachable(data, source.count, "input"); });
      to.require_reachable(out, sizeof(T), "output");
      auto* const partials = reinterpret_cast<partial*>(gpu_->links.scratch());
      const auto blocks =
          static_cast<int>(std::clamp(divide_up(source.count, 16 * transform_threads),
                                      std::size_t{1}, std::size_t{most_partials}));
      const frame total = frame::in_place(partials + most_partials, sizeof(partial));
      const callable& function = detail::unwrap(op);
      to.enqueue(type, made, shape, total, {true, false, false}, [&](const kernel_launch& with) {
        device::launch<local_kernel<T, callable, Source>>(
            {blocks, transform_threads, stream_}, source, function, shape.ordered, partials);
        device::launch<global_kernel<seen, callable>>(
            {1, transform_threads, stream_}, with.context, with.made, with.schedule, partials,
            blocks, detail::bit_cast<seen>(init), function, reinterpret_cast<seen*>(out));
      });
    });
  }

  void exchange(const p2p_message& outgoing, const p2p_message& incoming) const {
    check_messages(state(), outgoing, incoming);
    const std::array both{posted_message{outgoing, true}, posted_message{incoming, false}};
    p2p_launcher(*gpu_, stream_, timeout_)
        .run({both.begin() + (outgoing ? 0 : 1), both.begin() + (incoming ? 2 : 1)});
  }

 private:
  cudaStream_t stream_;
  seconds timeout_;
};

}  // namespace coll::detail::device
