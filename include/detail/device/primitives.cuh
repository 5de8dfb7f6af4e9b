#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>

#include "../../coll/policy.hpp"
#include "../catalogue.hpp"
#include "../verbs.hpp"
#include "layout.cuh"
#include "loops.cuh"
#include "steps.cuh"

namespace coll::detail::device {

/// The rest of a verb once thread 0 has described it. A kernel has one copy, however many steps its
/// policy has. `divisor` is for folds of at least `least` sources. Returns false if the call has
/// failed.
template <class T, class Op>
__device__ __attribute__((noinline)) bool carry_out(block_steps& steps, Op op, int divisor,
                                                    int least) {
  __syncthreads();  // For the description.
  const bool sound = steps.found().fault == step_fault::none;
  if (!sound || steps.found().spent) return __syncthreads_or(!sound) == 0;

  steps.name_operands();
  if (!steps.post.start(steps.whole())) return false;
  for (int left = steps.found().pieces; left > 0; --left) {
    operands at = steps.whole();
    if (steps.found().pieces > 1) at.bytes = steps.advance();
    if (std::same_as<Op, no_operator> || at.source_count < least) {
      device::copy(at);
    } else if constexpr (!std::same_as<Op, no_operator>) {
      device::fold<T>(at, op, divisor);
    }
  }
  steps.post.finish(steps.whole());
  return true;
}

/// Carries out a policy's verbs on one thread block. Every thread runs the policy, and they all
/// take the same path. After a failure the verbs do nothing.
template <class T, class Op>
class block_primitives {
 public:
  __device__ block_primitives(block_steps& steps, const kernel_context& context, const Op& op)
      : steps_(steps), context_(context), op_(op) {}

  /// Runs `Policy` over this block's slices. Returns false if the call has failed.
  template <class Policy>
  __device__ bool run(const kernel_call& made) {
    if (!steps_.post.open(context_, made)) return false;
    const call_shape& shape = made.shape;
    std::byte* const scratch = context_.layers + blockIdx.x * context_.sizes.layers_bytes();
    if (threadIdx.x == 0) steps_.begin(made, scratch);
    if (made.buffers.init != nullptr) repeat_init(made, scratch);
    constexpr bool averages = std::same_as<Op, avg>;
    divisor_ = averages && made.folds_once ? shape.ranks : 1;
    std::size_t done = blockIdx.x * made.cuts.stride;
    do {  // An empty buffer is one empty slice: its messages still carry the signature.
      if (threadIdx.x == 0) steps_.move_to(done);
      verbs<block_primitives> p(*this, context_.rank, shape, made.hosts, made.buffers,
                                made.cuts.layer_bytes != 0);
      detail::apply_policy<Policy>(p);
      if (averages && !made.folds_once && made.buffers.output.holds != holding::none) {
        perform(from(p.output()), to(p.output()), {}, shape.ranks, 1);
      }
      done += gridDim.x * made.cuts.stride;
    } while (done < made.buffers.bytes && sound_);
    steps_.post.close(context_, sound_);
    return sound_;
  }

  template <class Sources, class Targets>
  __device__ void transfer(const Sources& sources, const Targets& targets, const group& among) {
    perform(sources, targets, among, divisor_, 2);
  }

 private:
  __device__ static void repeat_init(const kernel_call& made, std::byte* layer) {
    const std::size_t bytes = smaller(made.buffers.bytes, made.cuts.layer_bytes);
    for (std::size_t at = threadIdx.x; at < bytes; at += blockDim.x) {
      layer[at] = made.buffers.init[at % sizeof(T)];
    }
  }

  template <class Sources, class Targets>
  __device__ void perform(const Sources& sources, const Targets& targets, const group& among,
                          int divisor, int least) {
    if (!sound_) return;
    if (threadIdx.x == 0) {
      steps_.describe(step_of(sources, targets, among), !std::same_as<Op, no_operator>);
    }
    sound_ = device::carry_out<T>(steps_, op_, divisor, least);
  }

  block_steps& steps_;
  const kernel_context& context_;
  const Op& op_;
  int divisor_ = 1;
  bool sound_ = true;
};

template <class Policy, class T, class Op>
__global__ void __launch_bounds__(most_threads, 1)
    run_policy(const __grid_constant__ kernel_context context,
               const __grid_constant__ kernel_call made, Op op) {
  __shared__ block_steps steps;
  block_primitives<T, Op>(steps, context, op).template run<Policy>(made);
}

template <class Policy, class T, class Op>
struct policy_kernel {
  static auto function() { return &run_policy<Policy, T, Op>; }
};

/// Host data for a call. It travels as a kernel's argument, so that a graph holds a copy.
struct note {
  static constexpr std::size_t capacity = 2 * kibibyte;
  unsigned char bytes[capacity];
};

template <class Note>
__global__ void store_note(const __grid_constant__ Note given, std::byte* target, unsigned bytes) {
  for (unsigned at = threadIdx.x; at < bytes; at += blockDim.x) {
    target[at] = static_cast<std::byte>(given.bytes[at]);
  }
}

struct note_kernel {
  static auto function() { return &store_note<note>; }
};

}  // namespace coll::detail::device
