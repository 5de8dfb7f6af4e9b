#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "elements.cuh"
#include "exchange.cuh"
#include "loops.cuh"
#include "team.cuh"

// A team's loop over a transfer whose messages are flagged lines. Each thread polls the lines of
// its own 8 bytes, folds them in registers and sends them on, without waiting for any other thread.
namespace coll::detail::device {

/// Whether a fold of elements of this size can go as lines. A copy always can.
COLL_HOST_DEVICE constexpr bool fits_lines(std::size_t element) { return 8 % element == 0; }

/// Whether up to 8 bytes of a region can be moved as one word.
__device__ inline bool is_word(const endpoint& region, unsigned bytes) {
  return bytes == 8 && reinterpret_cast<std::uintptr_t>(region.address) % 8 == 0;
}

__device__ inline std::uint64_t load_bytes(const endpoint& region, unsigned index, unsigned bytes) {
  std::uint64_t bits = 0;
  COLL_DETAIL_ROLLED
  for (unsigned i = 0; i < bytes; ++i)
    bits |= std::uint64_t{word_at<unsigned char>(region, index * 8 + i)} << 8 * i;
  return bits;
}

__device__ inline void store_unit(const endpoint& region, unsigned index, unsigned bytes,
                                  std::uint64_t bits) {
  if (is_word(region, bytes)) {
    word_at<aliasing<std::uint64_t>>(region, index).word = bits;
    return;
  }
  COLL_DETAIL_ROLLED
  for (unsigned i = 0; i < bytes; ++i)
    word_at<unsigned char>(region, index * 8 + i) = static_cast<unsigned char>(bits >> 8 * i);
}

/// Loads unit `index` of some sources, with all the loads in flight together. It leaves out regions
/// that are not whole words. Returns false, and the link to wait on, if a line has yet to arrive.
template <unsigned Batch>
__device__ bool fetch_units(const endpoint* sources, unsigned count, unsigned index, unsigned bytes,
                            std::uint64_t (&units)[Batch], int& awaited) {
  flagged_line lines[Batch]{};
  for (unsigned k = 0; k < Batch; ++k) {
    if (k >= count) continue;
    if (sources[k].is_message()) {
      lines[k] = load_line(word_at<flagged_line>(sources[k], index));
    } else if (is_word(sources[k], bytes)) {
      lines[k].halves[0] = word_at<aliasing<std::uint64_t>>(sources[k], index).word;
    }
  }
  for (unsigned k = 0; k < Batch; ++k) {
    const bool is_line = k < count && sources[k].is_message();
    if (is_line && !has_flag(lines[k], sources[k].number)) {
      awaited = link_from(sources[k].peer);
      return false;
    }
    units[k] = is_line ? data_of(lines[k]) : lines[k].halves[0];
  }
  return true;
}

/// The transfer has one piece. `divisor` is 0 if the transfer only copies its one source.
template <class T, class Op>
__device__ void move_lines(team crew, const transfer& work, block_waits& waits, Op& op,
                           int divisor) {
  constexpr bool folds = reduces_on_device<Op> && fits_lines(sizeof(T));
  constexpr unsigned batch = !folds ? 1 : sizeof(T) == 1 ? 2 : 4;
  COLL_DETAIL_ROLLED
  for (unsigned i = crew.thread(); i * 8 < work.bytes; i += crew.size()) {
    const unsigned bytes = smaller(8U, work.bytes - i * 8);
    [[maybe_unused]] running_fold<T, Op, folds ? 8 : sizeof(T)> running;
    std::uint64_t bits = 0;
    COLL_DETAIL_ROLLED
    for (unsigned first = 0; first < work.sources; first += batch) {
      std::uint64_t held[batch]{};
      int link = 0;
      const auto fetch = [&] {
        return fetch_units(work.ends + first, work.sources - first, i, bytes, held, link);
      };
      if (!waits.await(link, fetch)) return;
      COLL_DETAIL_ROLLED
      for (unsigned s = first; s < smaller(first + batch, work.sources); ++s) {
        const endpoint& from = work.ends[s];
        bits = from.is_message() || is_word(from, bytes) ? held[0] : load_bytes(from, i, bytes);
        // Shifting keeps them in registers, with one copy of the operator's code.
        for (unsigned k = 1; k < batch; ++k) held[k - 1] = held[k];
        if constexpr (folds) {
          if (divisor != 0 && s == 0) running.start(op, &bits, from.is_input);
          if (s != 0) running.add(op, &bits, from.is_input, bytes);
        }
      }
    }
    if constexpr (folds) {
      if (divisor != 0) running.finish(&bits, divisor);
    }
    COLL_DETAIL_ROLLED
    for (const endpoint* to = work.targets(); to != work.targets() + work.written; ++to) {
      if (to->is_message()) {
        store_line(word_at<flagged_line>(*to, i), bits, to->number);
      } else {
        store_unit(*to, i, bytes, bits);
      }
    }
  }
}

}  // namespace coll::detail::device
