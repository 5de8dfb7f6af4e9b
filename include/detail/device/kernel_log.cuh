#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "../state/signature.hpp"
#include "layout.cuh"

// How kernels record the calls that they begin.
namespace coll::detail::device {

/// Tells a call from its neighbours, in the few bits that a note has to spare.
COLL_HOST_DEVICE constexpr std::uint32_t mark_of(const call_record& made) {
  return static_cast<std::uint32_t>(made.words[call_record::checksum] >> 48);
}

COLL_HOST_DEVICE constexpr std::uint64_t checksum_of(const call_record& made, std::uint64_t number,
                                                     std::uint64_t hash) {
  return mix(mix(made.words[call_record::checksum], number), hash);
}

/// By one thread of block 0. `signature` is the running hash.
__device__ inline void log_call(device_log& log, const kernel_call& made, std::uint64_t signature) {
  const std::uint64_t collectives = load_relaxed(log.collectives);
  const bool is_transfer = made.enters == sequence::none;
  const std::uint64_t number = (is_transfer ? load_relaxed(log.transfers) : collectives) + 1;
  const std::uint64_t hash = is_transfer ? collectives : signature;
  log_entry& entry =
      is_transfer ? log.entries.transfer : log.entries.collectives[number % call_log::depth];
  for (int i = 0; i < call_record::size; ++i)
    store_relaxed(entry.record.words[i], made.record.words[i]);
  store_relaxed(entry.number, number);
  store_relaxed(entry.hash, hash);
  store_relaxed(entry.checksum, checksum_of(made.record, number, hash));
  store_relaxed(is_transfer ? log.transfers : log.collectives, number);
}

/// Copies every `step`th word of something that another agent may be writing.
template <class Words>
COLL_HOST_DEVICE void copy_words(Words& from, Words& to, unsigned first = 0, unsigned step = 1) {
  auto* const source = reinterpret_cast<std::uint64_t*>(&from);
  auto* const target = reinterpret_cast<std::uint64_t*>(&to);
  COLL_DETAIL_ROLLED
  for (unsigned i = first; i < sizeof(Words) / 8; i += step)
    store_relaxed(target[i], load_relaxed(source[i]));
}

}  // namespace coll::detail::device
