#pragma once

#include <cstddef>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"

// Every threshold that chooses a schedule or a message size. Ranks must agree on all but
// shortest_streamed(), so changing another changes the wire protocol's version.
namespace coll::detail {

/// The longest message that a link must hold, unless one element is longer.
inline constexpr std::size_t message_capacity = 256 * kibibyte;

/// How long the host makes its messages when a buffer needs several.
constexpr std::size_t chunk_bytes(const call_shape& shape, const plan& plan) {
  // Measured on 2 ranks: memory wants chunks that stay in the L2 cache, sockets few system calls.
  // With its header, 250 KiB fits four of TCP's largest segments, and 256 KiB needs a fifth. That
  // gains 5%, once a buffer is long enough not to mind one more message.
  const std::size_t on_socket = shape.bytes >= 2 * mebibyte ? 250 * kibibyte : message_capacity;
  const std::size_t chunk = shape.hosts == 1 ? 64 * kibibyte : on_socket;
  if (!plan.folds_once || shape.ranks <= 8) return chunk;
  // A fold holds a message from every rank at once: bound their sum.
  const std::size_t share = 2 * mebibyte / static_cast<std::size_t>(shape.ranks);
  return smaller(chunk, round_up(share, 4 * kibibyte));
}

/// The shortest output that is better written past the cache: the ranks' inputs and outputs then
/// fill it. Other programs share a large cache, hence the upper limit.
constexpr std::size_t shortest_streamed(std::size_t cache_bytes, int ranks) {
  const std::size_t share = cache_bytes / 2 / static_cast<std::size_t>(ranks);
  return smaller(larger(share, 4 * mebibyte), 8 * mebibyte);
}

/// A rank makes at most this many calls in a row that need not wait for the others, so the call at
/// which ranks first differ is still in every history.
inline constexpr int most_calls_ahead = 24;

/// The longest point-to-point message that is sent before its receiver asks for it.
inline constexpr std::size_t eager_bytes = 16 * kibibyte;

/// Whether `direct` saves more by one step fewer than it pays to send everything to everyone.
COLL_HOST_DEVICE constexpr bool prefers_one_shot(const call_shape& shape) {
  const std::size_t sent = shape.bytes * static_cast<std::size_t>(shape.ranks - 1);
  // From other libraries' published limits; not measured here.
  if (shape.on_device && shape.hosts == 1) return sent <= 512 * kibibyte;
  if (shape.hosts == 1) return sent <= 4 * kibibyte;
  return sent <= 64 * kibibyte;
}

// Beyond 2 ranks the limits below come from counting steps, bytes and links, not from measurement.

/// The length at which a message's bytes start to cost more than sending it at all.
COLL_HOST_DEVICE constexpr std::size_t worthwhile_bytes(const call_shape& shape) {
  return shape.hosts == 1 && !shape.on_device ? 2 * kibibyte : 16 * kibibyte;
}

COLL_HOST_DEVICE constexpr bool is_short(const call_shape& shape) {
  return shape.bytes < worthwhile_bytes(shape);
}

/// Whether a rank's share of the buffer is worth a message of its own.
COLL_HOST_DEVICE constexpr bool has_long_parts(const call_shape& shape) {
  return shape.bytes >= worthwhile_bytes(shape) * static_cast<std::size_t>(shape.ranks);
}

/// Whether a chain of ranks is kept busy: it needs about a slice for each.
COLL_HOST_DEVICE constexpr bool fills_chain(const call_shape& shape) {
  return shape.bytes >= 128 * kibibyte * static_cast<std::size_t>(shape.ranks);
}

/// Whether every rank can afford a message to every other.
COLL_HOST_DEVICE constexpr bool is_few(const call_shape& shape) {
  return shape.ranks <= (shape.hosts == 1 ? 8 : 4);
}

/// `direct` is the only algorithm that rounds once, which `automatic` promises within a host.
COLL_HOST_DEVICE constexpr bool must_round_once(const call_shape& shape) {
  return shape.hosts == 1 && shape.widens;
}

COLL_HOST_DEVICE constexpr bool has_levels(const call_shape& shape) {
  return shape.hosts > 1 && shape.hosts < shape.ranks;
}

enum class choice { ring, tree, direct, butterfly, hierarchical };

COLL_HOST_DEVICE constexpr choice choose_all_reduce(const call_shape& shape) {
  if (is_few(shape) || must_round_once(shape)) return choice::direct;
  if (has_long_parts(shape) && shape.hosts == 1 && shape.ranks <= 16) return choice::direct;
  if (has_long_parts(shape) && !shape.ordered) return choice::ring;
  return has_levels(shape) ? choice::hierarchical : choice::butterfly;
}

COLL_HOST_DEVICE constexpr choice choose_reduce(const call_shape& shape) {
  if (is_few(shape) || must_round_once(shape)) return choice::direct;
  if (fills_chain(shape) && !shape.ordered) return choice::ring;
  return has_levels(shape) ? choice::hierarchical : choice::tree;
}

COLL_HOST_DEVICE constexpr choice choose_reduce_scatter(const call_shape& shape) {
  if (is_few(shape) || must_round_once(shape)) return choice::direct;
  if (is_short(shape)) return shape.ordered ? choice::tree : choice::butterfly;
  return shape.ordered ? choice::direct : choice::ring;
}

COLL_HOST_DEVICE constexpr choice choose_scan(const call_shape& shape) {
  if (must_round_once(shape) || (is_few(shape) && is_short(shape))) return choice::direct;
  return is_few(shape) || fills_chain(shape) ? choice::ring : choice::butterfly;
}

COLL_HOST_DEVICE constexpr choice choose_broadcast(const call_shape& shape) {
  if (shape.ranks == 2 || (is_few(shape) && is_short(shape))) return choice::direct;
  if (has_levels(shape)) return choice::hierarchical;
  return fills_chain(shape) ? choice::ring : choice::tree;
}

COLL_HOST_DEVICE constexpr choice choose_all_gather(const call_shape& shape) {
  if (is_few(shape)) return choice::direct;
  if (!is_short(shape)) return choice::ring;
  return has_levels(shape) ? choice::hierarchical : choice::butterfly;
}

/// For gather and scatter.
COLL_HOST_DEVICE constexpr choice choose_rooted(const call_shape& shape) {
  return is_few(shape) || !is_short(shape) ? choice::direct : choice::tree;
}

COLL_HOST_DEVICE constexpr choice choose_all_to_all(const call_shape& shape) {
  if (is_few(shape)) return choice::direct;
  if (shape.bytes <= 256) return choice::butterfly;
  return shape.bytes <= 32 * kibibyte ? choice::direct : choice::ring;
}

COLL_HOST_DEVICE constexpr choice choose_barrier(const call_shape& shape) {
  return is_few(shape) ? choice::direct : choice::butterfly;
}

}  // namespace coll::detail
