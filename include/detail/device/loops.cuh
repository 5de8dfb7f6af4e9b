#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "elements.cuh"
#include "exchange.cuh"
#include "team.cuh"

// A team's loops over plain memory. Nothing here is `__restrict__`: a target may be a source, and a
// peer's data must never go through the non-coherent cache.
namespace coll::detail::device {

/// Where a piece of a transfer reads and writes. Every thread of the team sees the same.
struct operands {
  const endpoint* sources;
  const endpoint* targets;
  unsigned source_count;
  unsigned target_count;
  unsigned bytes;

  /// The low bits that are set in any address. The targets follow the sources.
  [[nodiscard]] __device__ std::uintptr_t misalignment() const {
    std::uintptr_t bits = 0;
    COLL_DETAIL_ROLLED
    for (unsigned i = 0; i < source_count + target_count; ++i)
      bits |= reinterpret_cast<std::uintptr_t>(sources[i].address);
    return bits % 16;
  }
};

/// A word that may stand for the bytes of any type.
template <class Word>
struct __attribute__((may_alias)) aliasing {
  Word word;
};

template <class Word>
__device__ Word& word_at(const endpoint& where, unsigned index) {
  return reinterpret_cast<Word*>(where.address)[index];
}

/// Copies every `step`th unit from `i` to `last`. Each thread has `Depth` loads in flight, which is
/// what hides the memory's latency.
template <class Unit, unsigned Depth>
__device__ void copy_units(const operands& at, unsigned i, unsigned last, unsigned step) {
  COLL_DETAIL_ROLLED
  for (; i + (Depth - 1) * step < last; i += Depth * step) {
    Unit held[Depth];
    COLL_DETAIL_UNROLLED
    for (unsigned d = 0; d < Depth; ++d) held[d] = word_at<Unit>(at.sources[0], i + d * step);
    COLL_DETAIL_ROLLED
    for (unsigned t = 0; t < at.target_count; ++t) {
      const endpoint target = at.targets[t];
      COLL_DETAIL_UNROLLED
      for (unsigned d = 0; d < Depth; ++d) word_at<Unit>(target, i + d * step) = held[d];
    }
  }
  if constexpr (Depth > 1) copy_units<Unit, 1>(at, i, last, step);
}

/// One source, to every target, in the widest units that the addresses allow.
__device__ inline void copy(team crew, const operands& at) {
  const std::uintptr_t misalignment = at.misalignment();
  unsigned done = 0;
  if (misalignment == 0) {
    done = at.bytes / 16 * 16;
    copy_units<aliasing<uint4>, 4>(at, crew.thread(), at.bytes / 16, crew.size());
  } else if (misalignment % 4 == 0) {
    done = at.bytes / 4 * 4;
    copy_units<aliasing<unsigned>, 4>(at, crew.thread(), at.bytes / 4, crew.size());
  }
  copy_units<unsigned char, 1>(at, done + crew.thread(), at.bytes, crew.size());
}

/// Folds every `step`th 16 bytes from `i` to `last`, with `Depth` of them in flight for each
/// thread.
template <class T, unsigned Depth, class Op>
__device__ void fold_packs(const operands& at, unsigned i, unsigned last, unsigned step, Op& op,
                           int divisor) {
  using bits = aliasing<uint4>;
  COLL_DETAIL_ROLLED
  for (; i + (Depth - 1) * step < last; i += Depth * step) {
    running_fold<T, Op, 16> running[Depth];
    bits next[Depth];
    endpoint each = at.sources[0];
    for (unsigned d = 0; d < Depth; ++d) next[d] = word_at<bits>(each, i + d * step);
    for (unsigned d = 0; d < Depth; ++d) running[d].start(op, &next[d], each.is_input);
    COLL_DETAIL_ROLLED
    for (unsigned s = 1; s < at.source_count; ++s) {
      each = at.sources[s];
      for (unsigned d = 0; d < Depth; ++d) next[d] = word_at<bits>(each, i + d * step);
      for (unsigned d = 0; d < Depth; ++d) running[d].add(op, &next[d], each.is_input);
    }
    for (unsigned d = 0; d < Depth; ++d) running[d].finish(&next[d], divisor);
    COLL_DETAIL_ROLLED
    for (unsigned t = 0; t < at.target_count; ++t) {
      each = at.targets[t];
      for (unsigned d = 0; d < Depth; ++d) word_at<bits>(each, i + d * step) = next[d];
    }
  }
  if constexpr (Depth > 1) device::fold_packs<T, 1>(at, i, last, step, op, divisor);
}

template <class T, class Op>
__device__ void fold_elements(const operands& at, unsigned i, unsigned step, Op& op, int divisor) {
  COLL_DETAIL_ROLLED
  for (; i < at.bytes / static_cast<unsigned>(sizeof(T)); i += step) {
    auto running = device::widened<T>(op, word_at<T>(at.sources[0], i), at.sources[0].is_input);
    COLL_DETAIL_ROLLED
    for (unsigned s = 1; s < at.source_count; ++s) {
      const endpoint each = at.sources[s];
      const auto next = device::widened<T>(op, word_at<T>(each, i), each.is_input);
      device::overwrite(running, device::apply(op, running, next));
    }
    const T result = device::narrowed<T, Op>(running, divisor);
    COLL_DETAIL_ROLLED
    for (unsigned t = 0; t < at.target_count; ++t)
      device::overwrite(word_at<T>(at.targets[t], i), result);
  }
}

/// The sources, left to right, to every target. `avg` is divided by `divisor` before it is rounded.
template <class T, class Op>
__device__ void fold(team crew, const operands& at, Op& op, int divisor) {
  unsigned done = 0;
  if constexpr (16 % sizeof(T) == 0) {
    if (at.misalignment() == 0) {
      // At most 16 running values a thread, so that they stay in registers. Dividing doubles needs
      // more.
      constexpr unsigned lanes = 16 / sizeof(T);
      constexpr unsigned depth =
          std::same_as<Op, avg> && sizeof(T) >= 8 ? 2 : smaller(4U, 16 / lanes);
      device::fold_packs<T, depth>(at, crew.thread(), at.bytes / 16, crew.size(), op, divisor);
      done = at.bytes / 16 * lanes;
    }
  }
  device::fold_elements<T>(at, done + crew.thread(), crew.size(), op, divisor);
}

}  // namespace coll::detail::device
