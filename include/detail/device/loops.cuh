#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "elements.cuh"

// A thread block's loops over memory. Nothing here is `__restrict__`: a target may be a source, and
// a peer's data must never go through the non-coherent cache.
namespace coll::detail::device {

/// Where a verb reads and writes. Every thread of the block sees the same.
struct operands {
  const std::byte* const* sources;
  std::byte* const* targets;
  int source_count;
  int target_count;
  unsigned bytes;

  /// The low bits that are set in any address.
  [[nodiscard]] __device__ std::uintptr_t misalignment() const {
    std::uintptr_t bits = 0;
    for (int i = 0; i < source_count; ++i) bits |= reinterpret_cast<std::uintptr_t>(sources[i]);
    for (int i = 0; i < target_count; ++i) bits |= reinterpret_cast<std::uintptr_t>(targets[i]);
    return bits % 16;
  }
};

/// Copies the units from `first` to `last`. Each thread has `Depth` loads in flight, which is what
/// hides the memory's latency.
template <class Unit, int Depth>
__device__ void copy_units(const operands& at, unsigned first, unsigned last) {
  const auto* const source = reinterpret_cast<const Unit*>(at.sources[0]);
  unsigned i = first + threadIdx.x;
  for (; i + (Depth - 1) * blockDim.x < last; i += Depth * blockDim.x) {
    Unit held[Depth];
    for (unsigned d = 0; d < Depth; ++d) held[d] = source[i + d * blockDim.x];
    for (int t = 0; t < at.target_count; ++t) {
      auto* const target = reinterpret_cast<Unit*>(at.targets[t]);
      for (unsigned d = 0; d < Depth; ++d) target[i + d * blockDim.x] = held[d];
    }
  }
  if constexpr (Depth > 1) copy_units<Unit, 1>(at, i - threadIdx.x, last);
}

/// A word that may stand for the bytes of any type.
template <class Word>
struct __attribute__((may_alias)) aliasing {
  Word word;
};

/// One source, to every target, in the widest units that the addresses allow.
__device__ inline void copy(const operands& at) {
  const std::uintptr_t misalignment = at.misalignment();
  unsigned done = 0;
  if (misalignment == 0) {
    done = at.bytes / 16 * 16;
    copy_units<aliasing<uint4>, 4>(at, 0, at.bytes / 16);
  } else if (misalignment % 4 == 0) {
    done = at.bytes / 4 * 4;
    copy_units<aliasing<unsigned>, 4>(at, 0, at.bytes / 4);
  }
  copy_units<unsigned char, 1>(at, done, at.bytes);
}

template <class T>
__device__ pack<T> load_pack(const std::byte* base, unsigned index) {
  const aliasing<uint4> bits = reinterpret_cast<const aliasing<uint4>*>(base)[index];
  pack<T> loaded;
  memcpy(static_cast<void*>(&loaded), &bits, sizeof loaded);
  return loaded;
}

/// Folds the packs from `first` to `last`, with `Depth` of them in flight for each thread.
template <class T, int Depth, class Op>
__device__ void fold_packs(const operands& at, unsigned first, unsigned last, Op& op, int divisor) {
  using wide = accumulator<T, Op>;
  constexpr int lanes = pack<T>::lanes;
  unsigned i = first + threadIdx.x;
  for (; i + (Depth - 1) * blockDim.x < last; i += Depth * blockDim.x) {
    wide running[Depth][lanes];
    for (unsigned d = 0; d < Depth; ++d) {
      const pack<T> next = load_pack<T>(at.sources[0], i + d * blockDim.x);
      for (int k = 0; k < lanes; ++k) running[d][k] = static_cast<wide>(next.values[k]);
    }
    for (int s = 1; s < at.source_count; ++s) {
      for (unsigned d = 0; d < Depth; ++d) {
        const pack<T> next = load_pack<T>(at.sources[s], i + d * blockDim.x);
        for (int k = 0; k < lanes; ++k) {
          running[d][k] = device::apply(op, running[d][k], static_cast<wide>(next.values[k]));
        }
      }
    }
    for (unsigned d = 0; d < Depth; ++d) {
      pack<T> result;
      for (int k = 0; k < lanes; ++k) {
        if constexpr (std::same_as<Op, avg>)
          running[d][k] = device::divided(running[d][k], divisor);
        result.values[k] = static_cast<T>(running[d][k]);
      }
      aliasing<uint4> bits;
      memcpy(&bits, &result, sizeof bits);
      for (int t = 0; t < at.target_count; ++t) {
        reinterpret_cast<aliasing<uint4>*>(at.targets[t])[i + d * blockDim.x] = bits;
      }
    }
  }
  if constexpr (Depth > 1) device::fold_packs<T, 1>(at, i - threadIdx.x, last, op, divisor);
}

/// Replaces a value whose type may have no assignment, or no device constructors.
template <class T>
__device__ void overwrite(T& target, const T& value) {
  if constexpr (std::is_trivially_copy_assignable_v<T>) {
    target = value;
  } else {
    memcpy(static_cast<void*>(&target), &value, sizeof(T));
  }
}

template <class T, class Op>
__device__ void fold_elements(const operands& at, unsigned first, Op& op, int divisor) {
  using wide = accumulator<T, Op>;
  const unsigned count = at.bytes / static_cast<unsigned>(sizeof(T));
  for (unsigned i = first + threadIdx.x; i < count; i += blockDim.x) {
    auto running = static_cast<wide>(reinterpret_cast<const T*>(at.sources[0])[i]);
    for (int s = 1; s < at.source_count; ++s) {
      const auto next = static_cast<wide>(reinterpret_cast<const T*>(at.sources[s])[i]);
      device::overwrite(running, device::apply(op, running, next));
    }
    if constexpr (std::same_as<Op, avg>) running = device::divided(running, divisor);
    for (int t = 0; t < at.target_count; ++t) {
      device::overwrite(reinterpret_cast<T*>(at.targets[t])[i], static_cast<T>(running));
    }
  }
}

/// The sources, left to right, to every target. `avg` is divided by `divisor` before it is rounded.
template <class T, class Op>
__device__ void fold(const operands& at, Op& op, int divisor) {
  unsigned done = 0;
  if constexpr (packable<T>) {
    if (at.misalignment() == 0) {
      // At most 16 running values a thread, so that they stay in registers.
      constexpr int depth = pack<T>::lanes <= 4 ? 4 : 16 / pack<T>::lanes;
      device::fold_packs<T, depth>(at, 0, at.bytes / 16, op, divisor);
      done = at.bytes / 16 * pack<T>::lanes;
    }
  }
  device::fold_elements<T>(at, done, op, divisor);
}

}  // namespace coll::detail::device
