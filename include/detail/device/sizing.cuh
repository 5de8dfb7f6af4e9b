#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>

#include "layout.cuh"

// How many blocks a device communicator has, and how long its messages are. These come from
// counting bytes in flight and resident blocks; they have not been tuned between GPUs.
namespace coll::detail::device {

/// What a rank tells the others of its GPU and its settings.
struct gpu_facts {
  cudaUUID_t id;
  int resident_blocks;  ///< Of coll's, that the GPU holds at once.
  int max_blocks;       ///< Or 0.
  std::size_t line_bytes;
};

/// Blocks wait for one another, so all of those that may wait at one time must be resident: those
/// of every rank on the GPU, in every communicator that has a call running. A communicator takes at
/// most half of a GPU, so that any two can run at once. A GPU that has one rank gives it an eighth.
inline geometry choose_geometry(std::span<const gpu_facts> gpus, int hosts) {
  const auto ranks = static_cast<int>(gpus.size());
  const int peers = std::max(ranks - 1, 1);
  int blocks = 256 / peers;  // Bounds the memory of the inboxes.
  std::size_t line_bytes = hosts > 1 ? 0 : gpus.front().line_bytes;
  for (const gpu_facts& each : gpus) {
    const auto sharers = static_cast<int>(std::ranges::count_if(gpus, [&](const gpu_facts& other) {
      return std::memcmp(&each.id, &other.id, sizeof each.id) == 0;
    }));
    const int usual = sharers > 1 ? 64 : std::min(each.resident_blocks / 8, 32);
    const int wanted = each.max_blocks != 0 ? each.max_blocks : std::min(usual, hosts > 1 ? 8 : 64);
    blocks = std::min({blocks, wanted, each.resident_blocks / 2 / sharers});
    line_bytes = std::min(line_bytes, each.line_bytes);
  }
  blocks = std::max(blocks, 1);
  const std::size_t share = 32 * mebibyte / static_cast<std::size_t>(blocks * peers) / inbox::slots;
  return {ranks, blocks, std::min(std::bit_floor(share), 256 * kibibyte),
          round_up(line_bytes, slot_alignment), false};
}

/// A length of message for `bytes` in all: as few as fit `limit`, a multiple of the blocks, and
/// none so short that most of its block would idle.
inline std::size_t message_bytes(const geometry& sizes, std::size_t bytes, std::size_t limit,
                                 std::size_t grain) {
  const auto blocks = static_cast<std::size_t>(sizes.blocks);
  const std::size_t longest = std::max(limit / grain, std::size_t{1});
  const std::size_t shortest = std::min(divide_up(2 * kibibyte, grain), longest);
  const std::size_t total = std::max(divide_up(bytes, grain), std::size_t{1});
  const std::size_t rounds = divide_up(total, blocks * longest);
  return std::max(divide_up(total, blocks * rounds), shortest) * grain;
}

}  // namespace coll::detail::device
