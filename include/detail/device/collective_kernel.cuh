#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "exchange.cuh"
#include "layout.cuh"
#include "line_loop.cuh"
#include "loops.cuh"
#include "schedule_table.cuh"
#include "team.cuh"

// The kernel of every collective. It carries out a table that the host has made from the policy, so
// it is compiled for a type and an operator alone.
namespace coll::detail::device {

/// A thread block's current slice, in shared memory.
struct block_slice {
  std::byte* bases[3];         ///< By space.
  std::uint64_t locations[2];  ///< Of the first two.
  std::size_t done;
  std::size_t stride;  ///< 0 unless the blocks differ in length.
  int ranks;
  bool is_pairwise;

  __device__ void move_to(unsigned slice, const kernel_context& context,
                          const kernel_schedule& schedule) {
    done = slice * schedule.stride;
    // A buffer that this rank does not have may be null, and is never used.
    bases[0] = schedule.input == nullptr ? nullptr : schedule.input + done;
    bases[1] = schedule.output == nullptr ? nullptr : schedule.output + done;
    bases[2] = context.own_layers();
    locations[0] = schedule.input_location + done;
    locations[1] = schedule.output_location + done;
    stride = schedule.is_uneven ? schedule.stride : 0;
    ranks = context.sizes.ranks;
    is_pairwise = schedule.is_pairwise;
  }

  [[nodiscard]] __device__ unsigned bytes_of(const std::uint64_t* piece) const {
    if (stride == 0) return static_cast<unsigned>(*piece);
    return *piece <= done ? 0 : static_cast<unsigned>(smaller(*piece - done, stride));
  }

  [[nodiscard]] __device__ endpoint endpoint_of(std::uint64_t word) const {
    const table_operand operand{word};
    const auto where = static_cast<unsigned>(operand.where());
    endpoint made{nullptr, 0, static_cast<short>(operand.peer()), false,
                  operand.where() == space::input};
    if (!made.is_message()) {
      made.address = bases[where] + operand.offset();
    } else if (operand.where() != space::peers) {
      made.address = bit_cast<std::byte*>(locations[where] + operand.offset());
      made.in_window = true;
    }
    return made;
  }
};

/// What a block keeps in shared memory.
struct block_workspace {
  exchange messages;
  endpoint ends[round_capacity];
  block_slice slice;
};

__device__ inline block_workspace& workspace() {
  __shared__ block_workspace only;
  return only;
}

/// A step of the current slice. Each phase of a step reads it anew from shared memory, so
/// that a loop over data has nearly all the registers.
struct slice_step : table_step {
  __device__ explicit slice_step(unsigned step_at)
      : table_step(at(workspace().messages.table() + step_at)) {}

  [[nodiscard]] __device__ const std::uint64_t* piece(unsigned index) const {
    const unsigned at = pieces_at + index * (1U + operands);
    return workspace().messages.table() + at;
  }

  [[nodiscard]] __device__ int divisor() const {
    return does == action::copy ? 0 : does == action::fold ? 1 : workspace().slice.ranks;
  }

  [[nodiscard]] __device__ transfer with_length(unsigned bytes) const {
    block_workspace& block = workspace();
    const std::uint64_t signature = block.messages.signature();
    return {block.ends + ends_at,
            sources,
            written,
            operands,
            bytes,
            by_lines,
            block.slice.is_pairwise ? mix(signature, *piece(0)) : signature};
  }
};

inline constexpr unsigned left_out = ~0U;

/// Waits until a step can go on, and returns its length in bytes; or else `left_out`.
__device__ inline unsigned begin_step(team crew, unsigned step_at) {
  block_workspace& block = workspace();
  const slice_step step(step_at);
  unsigned bytes = 0;
  COLL_DETAIL_ROLLED
  for (unsigned piece = 0; piece < step.pieces; ++piece)
    bytes += block.slice.bytes_of(step.piece(piece));
  if (block.slice.is_pairwise && block.slice.done != 0 && bytes == 0) return left_out;
  const transfer work = step.with_length(bytes);
  COLL_DETAIL_ROLLED
  for (unsigned i = crew.thread(); i < work.count; i += crew.size())
    work.ends[i] = block.slice.endpoint_of(step.piece(0)[1 + i]);
  block.messages.start(crew, work);
  return bytes;
}

/// Points the regions at a later piece, and the messages past the one before.
__device__ inline void move_to_piece(team crew, unsigned step_at, unsigned index) {
  block_workspace& block = workspace();
  const slice_step step(step_at);
  crew.sync();
  COLL_DETAIL_ROLLED
  for (unsigned i = crew.thread(); i < step.operands; i += crew.size()) {
    endpoint& each = block.ends[step.ends_at + i];
    each.address = each.is_message() ? each.address + block.slice.bytes_of(step.piece(index - 1))
                                     : block.slice.endpoint_of(step.piece(index)[1 + i]).address;
  }
  crew.sync();
}

template <class T, class Op>
__device__ void move_piece(team crew, unsigned step_at, unsigned index, Op op) {
  block_workspace& block = workspace();
  const slice_step step(step_at);
  const endpoint* const ends = block.ends + step.ends_at;
  const operands at{ends, ends + step.sources, step.sources, step.written,
                    block.slice.bytes_of(step.piece(index))};
  if (step.written == 0 || block.messages.waits.has_failed()) return;
  if (!reduces_on_device<Op> || step.does == table_step::action::copy) {
    device::copy(crew, at);
  } else if constexpr (reduces_on_device<Op>) {
    device::fold<T>(crew, at, op, step.divisor());
  }
}

template <class T, class Op>
__device__ void move_step_lines(team crew, unsigned step_at, unsigned bytes, Op op) {
  block_waits& waits = workspace().messages.waits;
  const slice_step step(step_at);
  if (waits.has_failed()) return;
  device::move_lines<T>(crew, step.with_length(bytes), waits, op, step.divisor());
}

__device__ inline void end_step(team crew, unsigned step_at, unsigned bytes) {
  workspace().messages.finish(crew, slice_step(step_at).with_length(bytes));
}

template <class T, class Op>
__device__ void run_step(team crew, unsigned step_at, const Op& op) {
  const unsigned bytes = begin_step(crew, step_at);
  if (bytes == left_out) return;
  if (slice_step(step_at).by_lines) {
    device::move_step_lines<T>(crew, step_at, bytes, op);
  } else {
    COLL_DETAIL_ROLLED
    for (unsigned index = 0; index < slice_step(step_at).pieces; ++index) {
      if (index != 0) move_to_piece(crew, step_at, index);
      device::move_piece<T>(crew, step_at, index, op);
    }
  }
  end_step(crew, step_at, bytes);
}

/// Carries out this block's slices, after open(). False if the call has failed.
template <class T, class Op>
__device__ bool run_slices(const kernel_context& context, const kernel_schedule& schedule,
                           const Op& op) {
  block_workspace& block = workspace();
  const auto* const init =
      reinterpret_cast<const std::byte*>(block.messages.table() + schedule.init_at);
  COLL_DETAIL_ROLLED
  for (unsigned at = threadIdx.x; at < schedule.init_bytes; at += blockDim.x)
    context.own_layers()[at] = init[at % schedule.init_element];

  for (unsigned slice = blockIdx.x; slice < schedule.slices; slice += gridDim.x) {
    if (threadIdx.x == 0) block.slice.move_to(slice, context, schedule);
    __syncthreads();
    const auto steps = [&] { return slice + 1 == schedule.slices ? schedule.last : schedule.lead; };
    for (unsigned round = steps().first; round < steps().end;) {
      const unsigned size = slice_step(round).round_size;
      const team crew = team::for_jobs(size);
      unsigned step_at = round + crew.index() * table_step::words;
      round += size * table_step::words;
      // A team with several steps takes them in the policy's order, so none waits for a later one.
      COLL_DETAIL_ROLLED
      for (; !crew.is_idle() && step_at < round; step_at += crew.count() * table_step::words)
        device::run_step<T>(crew, step_at, op);
      if (__syncthreads_or(block.messages.waits.has_failed()) != 0) return false;
    }
  }
  return true;
}

template <class T, class Op>
__global__ void __launch_bounds__(most_threads, blocks_per_processor)
    run_collective(const __grid_constant__ kernel_context context,
                   const __grid_constant__ kernel_call made,
                   const __grid_constant__ kernel_schedule schedule, Op op) {
  block_workspace& block = workspace();
  if constexpr (scales_input<Op>) op.load_factor();
  if (block.messages.open(context, made)) device::run_slices<T>(context, schedule, op);
  block.messages.close(context, made);
}

template <class T, class Op>
struct collective_kernel {
  static auto function() { return &run_collective<T, Op>; }
};

}  // namespace coll::detail::device
