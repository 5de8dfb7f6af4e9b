#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cuda/atomic>

#include "../../coll/annotations.hpp"

// The loads and stores by which kernels, proxies and watchers synchronise.
namespace coll::detail::device {

/// Every word that two agents share is reached through this: the other may be a host or a GPU.
template <class Word>
using shared_word = cuda::atomic_ref<Word, cuda::thread_scope_system>;

template <class Word>
COLL_HOST_DEVICE Word load_relaxed(Word& word) {
  return shared_word<Word>(word).load(cuda::memory_order_relaxed);
}

template <class Word>
COLL_HOST_DEVICE Word load_acquire(Word& word) {
  return shared_word<Word>(word).load(cuda::memory_order_acquire);
}

template <class Word>
COLL_HOST_DEVICE void store_relaxed(Word& word, Word value) {
  shared_word<Word>(word).store(value, cuda::memory_order_relaxed);
}

/// On a GPU this is a fence: it waits until every earlier store has reached its target.
template <class Word>
COLL_HOST_DEVICE void store_release(Word& word, Word value) {
  shared_word<Word>(word).store(value, cuda::memory_order_release);
}

/// Tells a peer that memory has been read and may be overwritten. That needs only the loads to have
/// returned, which a fence at block scope ensures without waiting for stores to other GPUs.
__device__ inline void store_after_loads(std::uint32_t& word, std::uint32_t value) {
  cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_block);
  store_relaxed(word, value);
}

/// Eight bytes of data, each half beside a flag. A half is written and read whole, so a reader that
/// sees the flag has the data, with no fence.
struct alignas(16) flagged_line {
  std::uint64_t halves[2];
};

COLL_HOST_DEVICE constexpr std::uint64_t with_flag(std::uint64_t data, std::uint32_t flag) {
  return (std::uint64_t{flag} << 32) | (data & 0xFFFFFFFFU);
}
COLL_HOST_DEVICE constexpr std::uint32_t flag_of(std::uint64_t half) {
  return static_cast<std::uint32_t>(half >> 32);
}
COLL_HOST_DEVICE constexpr std::uint64_t data_of(const flagged_line& line) {
  return (line.halves[1] << 32) | (line.halves[0] & 0xFFFFFFFFU);
}
COLL_HOST_DEVICE constexpr bool has_flag(const flagged_line& line, std::uint32_t flag) {
  return flag_of(line.halves[0]) == flag && flag_of(line.halves[1]) == flag;
}

// A line moves in one 16-byte access, so that a warp fills whole sectors. C++ has no way to say so.

__device__ inline flagged_line load_line(flagged_line& line) {
#ifdef __CUDA_ARCH__
  flagged_line seen;
  asm volatile("ld.relaxed.sys.v2.b64 {%0, %1}, [%2];"
               : "=l"(seen.halves[0]), "=l"(seen.halves[1])
               : "l"(&line)
               : "memory");
  return seen;
#else
  return {{load_relaxed(line.halves[0]), load_relaxed(line.halves[1])}};
#endif
}

__device__ inline void store_line(flagged_line& line, std::uint64_t data, std::uint32_t flag) {
  const std::uint64_t low = with_flag(data, flag);
  const std::uint64_t high = with_flag(data >> 32, flag);
#ifdef __CUDA_ARCH__
  asm volatile("st.relaxed.sys.v2.b64 [%0], {%1, %2};" ::"l"(&line), "l"(low), "l"(high)
               : "memory");
#else
  store_relaxed(line.halves[0], low);
  store_relaxed(line.halves[1], high);
#endif
}

/// A line that announces other stores. The release pairs with the acquire in acquire_line().
COLL_HOST_DEVICE inline void release_line(flagged_line& line, std::uint64_t data,
                                          std::uint32_t flag) {
  store_relaxed(line.halves[0], with_flag(data, flag));
  store_release(line.halves[1], with_flag(data >> 32, flag));
}

COLL_HOST_DEVICE inline flagged_line acquire_line(flagged_line& line) {
  const std::uint64_t high = load_acquire(line.halves[1]);
  return {{load_relaxed(line.halves[0]), high}};
}

}  // namespace coll::detail::device
