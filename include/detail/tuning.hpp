#pragma once

#include <cstddef>

#include "../coll/policy.hpp"
#include "bits.hpp"

// Every threshold that chooses a schedule or a message size. Ranks must agree on all of them, so
// changing one changes the wire protocol's version.
namespace coll::detail {

/// The longest message that a link must hold, unless one element is longer.
inline constexpr std::size_t message_capacity = 256 * kibibyte;

/// How long the host makes its messages when a buffer needs several.
constexpr std::size_t chunk_bytes(const call_shape& shape, const plan& plan) {
  // Measured on 2 ranks: memory wants chunks that stay in the L2 cache, sockets few system calls.
  const std::size_t chunk = shape.hosts == 1 ? 64 * kibibyte : message_capacity;
  if (!plan.folds_once || shape.ranks <= 8) return chunk;
  // A fold holds a message from every rank at once: bound their sum.
  const std::size_t share = 2 * mebibyte / static_cast<std::size_t>(shape.ranks);
  return smaller(chunk, round_up(share, 4 * kibibyte));
}

/// Whether the output is too large to stay in the cache, and is better written past it.
constexpr bool streams_output(const call_shape& shape) {
  return shape.hosts == 1 && shape.bytes >= 4 * mebibyte;
}

/// Whether `direct` saves more by one step fewer than it pays to send everything to everyone.
COLL_HOST_DEVICE constexpr bool prefers_one_shot(const call_shape& shape) {
  const std::size_t sent = shape.bytes * static_cast<std::size_t>(shape.ranks - 1);
  // From other libraries' published limits; not measured here.
  if (shape.on_device && shape.hosts == 1) return sent <= 512 * kibibyte;
  if (shape.hosts == 1) return sent <= 4 * kibibyte;
  return sent <= 64 * kibibyte;
}

enum class choice { ring, tree, direct };

/// Beyond 2 ranks these limits come from counting steps, bytes and links, not from measurement.
COLL_HOST_DEVICE constexpr choice choose_all_reduce(const call_shape& shape) {
  const bool one_host = shape.hosts == 1;
  if (one_host && shape.widens) return choice::direct;  // The only one that rounds once.
  if (shape.ranks <= (one_host ? 8 : 4)) return choice::direct;
  // A part must be worth a message of its own.
  const std::size_t worthwhile = one_host ? 2 * kibibyte : 16 * kibibyte;
  if (shape.bytes < worthwhile * static_cast<std::size_t>(shape.ranks)) return choice::tree;
  if (one_host && shape.ranks <= 16) return choice::direct;
  if (!shape.ordered) return choice::ring;
  return shape.ranks <= 64 ? choice::direct : choice::tree;  // `direct` opens n-1 links.
}

}  // namespace coll::detail
