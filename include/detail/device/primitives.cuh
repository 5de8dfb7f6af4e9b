#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>

#include "../../coll/policy.hpp"
#include "../step_check.hpp"
#include "../verbs.hpp"
#include "exchange.cuh"
#include "layout.cuh"
#include "loops.cuh"

namespace coll::detail::device {

/// Slices and parts are multiples of this: whole elements and, where that is easy, whole lines.
template <class T>
inline constexpr std::size_t grain = slot_alignment % sizeof(T) == 0 ? slot_alignment : sizeof(T);

/// The rest of a verb once its operands are named. A kernel has one copy, however many steps its
/// policy has. Returns false if the call has failed.
template <class T, class Op>
__device__ __attribute__((noinline)) bool carry_out(exchange& post, int sources, int targets,
                                                    unsigned bytes, Op op, int divisor) {
  const operands at = post.addresses(sources, targets, bytes);
  if (!post.start(at)) return false;
  if (sources == 1 && divisor == 1) {
    device::copy(at);
  } else {
    device::fold<T>(at, op, divisor);
  }
  post.finish(at);
  return true;
}

/// Carries out a policy's verbs on one thread block. Every thread runs the policy, and they all
/// take the same path. After a failure the verbs do nothing.
template <class T, class Op>
class block_primitives {
 public:
  __device__ block_primitives(exchange& post, const kernel_context& context, const Op& op)
      : post_(post), context_(context), op_(op) {}

  /// Runs `Policy` over this block's slices. Returns false if the call has failed.
  template <class Policy>
  __device__ bool run(const kernel_call& made, const T* in, T* out) {
    if (!post_.open(context_, made)) return false;
    const call_shape& shape = made.shape;
    divisor_ = std::same_as<Op, avg> && made.folds_once ? shape.ranks : 1;
    verbs<block_primitives> p(*this, context_.rank, shape);
    std::size_t done = blockIdx.x * made.stride;
    do {  // An empty buffer is one empty slice: its messages still carry the signature.
      const std::size_t bytes = smaller(made.stride, shape.bytes - done);
      window_ = {reinterpret_cast<const std::byte*>(in) + done,
                 reinterpret_cast<std::byte*>(out) + done, bytes,
                 slice::part_bytes_for(bytes, shape.ranks, grain<T>)};
      if (shape.ranks == 1) {
        p.fold(from(p.input()), to(p.output()));
      } else {
        Policy::run(p);
        if (std::same_as<Op, avg> && !made.folds_once) {
          perform(from(p.output()), to(p.output()), shape.ranks);
        }
      }
      done += gridDim.x * made.stride;
    } while (done < shape.bytes && sound_);
    post_.close(context_, sound_);
    return sound_;
  }

  template <class Sources, class Targets>
  __device__ void transfer(const Sources& sources, const Targets& targets) {
    perform(sources, targets, size_of(sources) > 1 ? divisor_ : 1);
  }

 private:
  template <class Places>
  __device__ static int size_of(const Places& side) {
    int count = 0;
    side.each([&](auto is_region, const place& each) {
      count += decltype(is_region)::value ? 1 : larger(each.last - each.first, 0);
    });
    return count;
  }

  /// Calls `set(index, peer, place)` for the operands that this thread looks after.
  template <class Places, class Set>
  __device__ static void assign(const Places& side, int count, Set set) {
    for (auto index = static_cast<int>(threadIdx.x); index < count;
         index += static_cast<int>(blockDim.x)) {
      int within = index;
      side.each([&](auto is_region, const place& each) {
        const int length = decltype(is_region)::value ? 1 : larger(each.last - each.first, 0);
        if (within >= 0 && within < length) {
          set(index, decltype(is_region)::value ? exchange::local : each.first + within, each);
        }
        within -= length;
      });
    }
  }

  template <class Sources, class Targets>
  __device__ void perform(const Sources& sources, const Targets& targets, int divisor) {
    if (!sound_) return;
    const step_check checked = detail::check_step(sources, targets, window_, context_.rank,
                                                  context_.sizes.ranks, context_.sizes.slot_bytes);
    if (checked.fault != step_fault::none) {
      if (threadIdx.x == 0) post_.report(status_page::bad_step, static_cast<int>(checked.fault));
      sound_ = false;
      return;
    }
    const int source_count = size_of(sources);
    const int target_count = size_of(targets);
    assign(sources, source_count, [this](int index, int peer, const place& each) {
      post_.set_source(index, peer, peer == exchange::local ? window_.source(each) : nullptr);
    });
    assign(targets, target_count, [this](int index, int peer, const place& each) {
      post_.set_target(index, peer, peer == exchange::local ? window_.target(each) : nullptr);
    });
    sound_ = device::carry_out<T>(post_, source_count, target_count,
                                  static_cast<unsigned>(checked.bytes), op_, divisor);
  }

  exchange& post_;
  const kernel_context& context_;
  const Op& op_;
  slice window_{};
  int divisor_ = 1;
  bool sound_ = true;
};

template <class Policy, class T, class Op>
__global__ void __launch_bounds__(most_threads, 1)
    run_policy(const __grid_constant__ kernel_context context,
               const __grid_constant__ kernel_call made, const T* in, T* out, Op op) {
  __shared__ exchange post;
  block_primitives<T, Op>(post, context, op).template run<Policy>(made, in, out);
}

template <class Policy, class T, class Op>
struct policy_kernel {
  static auto function() { return &run_policy<Policy, T, Op>; }
};

}  // namespace coll::detail::device
