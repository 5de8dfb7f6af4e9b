#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cub/block/block_reduce.cuh>

#include "../call/transform_source.hpp"
#include "collective_kernel.cuh"

// The kernels of transform_all_reduce. CUB reduces within each block. Its device-wide reduction
// would need a commutative operator, and its kernels cannot be loaded ahead of their first use.
namespace coll::detail::device {

inline constexpr int transform_threads = 128;
inline constexpr int most_partials = 256;

/// An operator on values that may be absent.
template <class Op>
struct skip_absent {
  Op op;

  template <class T>
  __device__ maybe<T> operator()(const maybe<T>& a, const maybe<T>& b) {
    if (!a.present || !b.present) return a.present ? a : b;
    return maybe<T>::of(device::apply(op, a.value(), b.value()));
  }
};

/// Folds `item(i)` for i below `count` over the grid, and gives each block's share to its thread 0.
/// For an operator that needs the order, each thread takes a run of neighbours; otherwise
/// neighbours go to neighbouring threads, which reads memory faster.
template <class T, class Op, class Item>
__device__ maybe<T> reduce_in_block(std::size_t count, bool ordered, const Op& op, Item item) {
  using block_reduce = cub::BlockReduce<maybe<T>, transform_threads>;
  __shared__ typename block_reduce::TempStorage storage;
  const std::size_t threads = std::size_t{gridDim.x} * transform_threads;
  const std::size_t thread = std::size_t{blockIdx.x} * transform_threads + threadIdx.x;
  const std::size_t run = divide_up(count, threads);
  const std::size_t last = ordered ? smaller(count, (thread + 1) * run) : count;
  skip_absent<Op> lifted{op};
  maybe<T> running{};
  const std::size_t step = ordered ? 1 : threads;
  constexpr std::size_t depth = sizeof(T) <= 16 ? 8 : 1;  // Loads in flight.
  std::size_t i = ordered ? thread * run : thread;
  for (; i + (depth - 1) * step < last; i += depth * step) {
    maybe<T> items[depth];
    for (std::size_t d = 0; d < depth; ++d) items[d] = item(i + d * step);
    for (const maybe<T>& each : items) running = lifted(running, each);
  }
  for (; i < last; i += step) running = lifted(running, item(i));
  return block_reduce(storage).Reduce(running, lifted);
}

/// Calls the transform from `__device__` code alone, for the reason given at apply().
template <class Source>
__device__ decltype(auto) transformed(Source& source, std::size_t i) {
  if constexpr (Source::is_binary) {
    return source.transform(source.first[i], source.second[i]);
  } else if constexpr (Source::takes_index) {
    return source.transform(source.first[i], i);
  } else {
    return source.transform(source.first[i]);
  }
}

template <class T, class Op, class Source, class Wide = accumulator<element<T, Op>, Op>>
__global__ void __launch_bounds__(transform_threads)
    reduce_locally(Source source, Op op, bool ordered, maybe<Wide>* partials) {
  const maybe<Wide> result =
      device::reduce_in_block<Wide>(source.count, ordered, op, [&](std::size_t i) {
        const auto value = static_cast<accumulator<T, Op>>(device::transformed(source, i));
        return maybe<Wide>::of(detail::bit_cast<Wide>(value));
      });
  if (threadIdx.x == 0) partials[blockIdx.x] = result;
}

template <class T, class Op, class Wide = accumulator<T, Op>>
__global__ void __launch_bounds__(transform_threads, 1)
    reduce_globally(const __grid_constant__ kernel_context context,
                    const __grid_constant__ kernel_call made,
                    const __grid_constant__ kernel_schedule schedule, maybe<Wide>* partials,
                    int count, T init, Op op, T* out) {
  block_workspace& block = workspace();
  skip_absent<Op> lifted{op};
  const maybe<Wide> own = device::reduce_in_block<Wide>(
      static_cast<std::size_t>(count), true, op, [partials](std::size_t i) { return partials[i]; });
  maybe<Wide>* const total = partials + most_partials;  // The call's input and output.
  if (threadIdx.x == 0)
    *total = context.rank == 0 ? lifted(maybe<Wide>::of(static_cast<Wide>(init)), own) : own;
  if (block.messages.open(context, made) &&
      device::run_slices<maybe<Wide>>(context, schedule, lifted) && threadIdx.x == 0) {
    device::overwrite(*out, static_cast<T>(total->value()));
  }
  block.messages.close(context, made);
}

template <class T, class Op, class Source>
struct local_kernel {
  static auto function() { return &reduce_locally<T, Op, Source>; }
};

template <class T, class Op>
struct global_kernel {
  static auto function() { return &reduce_globally<T, Op>; }
};

}  // namespace coll::detail::device
