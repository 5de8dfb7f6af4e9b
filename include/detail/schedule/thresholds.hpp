#pragma once

#include <cstddef>
#include <cstdint>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "slice.hpp"
#include "topology.hpp"

// Every threshold that chooses an algorithm's form or a message size. Ranks must agree on all but
// those for streaming, prefers_multicast(), `longest_leading_copy`, eager_bytes_in_exchange(), and
// those for loans and for the parts and pieces of point-to-point messages, so changing another
// changes the wire protocol's version.
namespace coll::detail {

/// The longest message that a link must hold, unless one element is longer.
inline constexpr std::size_t message_capacity = 256 * kibibyte;

/// How long to make the messages that carry `bytes` through shared memory, for a rank that holds
/// one from each of `peers`. They should stay in the L2 cache, and be enough to overlap. Measured
/// on 2 ranks: from 4 MiB, Zen 5 takes up to a quarter less time with the longest than with 64 KiB.
constexpr std::size_t chunk_in_memory(std::size_t bytes, int peers) {
  constexpr std::size_t least = 64 * kibibyte;
  const std::size_t held = smaller(bytes / 16, message_capacity);
  return larger(held / static_cast<std::size_t>(larger(peers, 1)) / least * least, least);
}

/// With its header, this fits four of TCP's largest segments. 256 KiB needs a fifth, and takes 5%
/// longer.
inline constexpr std::size_t chunk_in_segments = 250 * kibibyte;

/// How long the host makes its messages, at most, when a buffer needs several. `prefers_long` is
/// for a call in which every rank both sends and receives, if they all say that
/// long_messages_pay().
constexpr std::size_t chunk_bytes(const call_shape& shape, const plan& plan,
                                  bool prefers_long = false) {
  if (prefers_long && shape.ranks == 2 && shape.hosts == 1) return message_capacity;
  // Sockets want few system calls, but a long buffer does not mind one more message.
  const std::size_t on_socket = shape.bytes >= 2 * mebibyte ? chunk_in_segments : message_capacity;
  const std::size_t chunk =
      shape.hosts == 1 ? chunk_in_memory(shape.bytes, shape.ranks - 1) : on_socket;
  if (!plan.folds_once || shape.ranks <= 8) return chunk;
  // A fold holds a message from every rank at once: bound their sum.
  const std::size_t share = 2 * mebibyte / static_cast<std::size_t>(shape.ranks);
  return smaller(chunk, round_up(share, 4 * kibibyte));
}

/// Whether the host keeps several slices of a call going at once. On loopback the links are the
/// ranks' own processors, and that was measured to be slower.
constexpr bool overlaps_slices(const call_shape& shape, const plan& plan) {
  return shape.hosts > 1 && !shape.is_loopback && plan.pipeline_depth > 0;
}

/// How long to make the pieces of `bytes` in shared memory, if none may be longer than `most`. They
/// are alike, because a queue's buffers change hands: after a short piece, a long one would be
/// written to lines that the peer still holds. On Zen 3 that took up to twice as long.
constexpr std::size_t even_piece(std::size_t bytes, std::size_t most) {
  if (bytes <= most) return bytes;
  return smaller(round_up(divide_up(bytes, divide_up(bytes, most)), cache_line), most);
}

/// How the host cuts a call into slices. If it `is_even`, every rank's blocks have one length.
constexpr slicing slice_on_host(const frame& call, const call_shape& shape, const plan& plan,
                                std::size_t element, bool is_even, bool prefers_long = false) {
  constexpr std::size_t longest_slice = 4 * mebibyte;
  const auto with = [&](std::size_t chunk) {
    return slicing::of(call, shape.ranks, plan, chunk, longest_slice, element, cache_line);
  };
  const slicing longest = with(chunk_bytes(shape, plan, prefers_long && is_even));
  if (!overlaps_slices(shape, plan) || plan.pipeline_depth == 1) {
    if (!is_even || call.bytes <= longest.stride) return longest;
    // Shorter messages are better, if there need be no more of them.
    const auto even_chunk = [&] {
      const std::size_t stride = even_piece(call.bytes, longest.stride);
      return round_up(longest.longest_message * stride / longest.stride, kibibyte);
    };
    const slicing shorter = with(shape.hosts == 1 ? even_chunk() : chunk_in_segments);
    const bool is_better =
        shorter.slices(call) == longest.slices(call) && shorter.stride < longest.stride;
    return is_better ? shorter : longest;
  }
  // With 16 slices for each hop, filling the pipeline takes 6% of the time. But a socket takes
  // 64 KiB about as quickly as less.
  const std::size_t wanted = shape.bytes / 16 / static_cast<std::size_t>(plan.pipeline_depth);
  const std::size_t chunk =
      larger(longest.longest_message / divide_up(longest.stride, wanted + 1), 64 * kibibyte);
  return chunk < longest.longest_message ? with(chunk) : longest;
}

/// How the data of a collective or a point-to-point call moves.
enum class data_flow : std::uint8_t {
  one_way,    ///< A collective in which some ranks only send, or only receive.
  broadcast,  ///< The same, if the receiver has nothing of its own in the cache.
  two_way,    ///< A collective in which every rank both sends and receives.
  receive,    ///< A message, while none goes the other way.
  exchange,   ///< A message, while one does.
};

inline constexpr std::size_t least_streamed = 4 * mebibyte;

/// The shortest output that is better written past the cache. It is a multiple of that at which the
/// ranks' inputs and outputs fill the cache, as measured on 2 ranks of Zen 3 and of Zen 5. Other
/// programs share a large cache, hence the upper limit.
constexpr std::size_t shortest_streamed(std::size_t cache_bytes, int ranks, data_flow kind,
                                        bool is_from_zen4 = is_zen4_or_later()) {
  const std::size_t share =
      smaller(cache_bytes / 2 / static_cast<std::size_t>(ranks), 8 * mebibyte);
  if (kind == data_flow::one_way) return larger(share, least_streamed);
  const std::size_t multiple = kind == data_flow::broadcast ? 2
                               : kind == data_flow::two_way ? (is_from_zen4 ? 2 : 4)
                               : kind == data_flow::receive ? (is_from_zen4 ? 1 : 2)
                                                            : 4;
  return larger(share * multiple, 2 * least_streamed);
}

/// A rank makes at most this many calls in a row that need not wait for the others, so the call at
/// which ranks first differ is still in every history.
inline constexpr int most_calls_ahead = 24;

/// Whether a message for several ranks of a host is written once, for all of them to read. Where
/// data also comes back, a few copies cost less, since each goes to lines that have just been read.
/// Replies are reduced in place, so copies of them always do. Measured on 3 to 16 ranks.
constexpr bool prefers_multicast(std::size_t bytes, std::size_t readers, bool is_one_way,
                                 bool replies) {
  return bytes >= 2 * kibibyte && (is_one_way ? readers >= 2 : !replies && readers >= 5);
}

/// The longest point-to-point message that is sent before its receiver asks for it.
inline constexpr std::size_t eager_bytes = 16 * kibibyte;
/// The same on a link that copies it anyway, while no other message is waiting to go.
inline constexpr std::size_t eager_bytes_alone = 64 * kibibyte;
/// The same in shared memory, for a message that would not be lent.
inline constexpr std::size_t eager_bytes_in_memory = message_capacity;

/// The same for one that may be half of an exchange. If it is asked for, its pieces can be staged,
/// which on Zen 3 makes up for the asking from about 100 KiB.
inline std::size_t eager_bytes_in_exchange() {
  return refilling_pays() ? 96 * kibibyte : eager_bytes_in_memory;
}

/// A longer point-to-point message that goes one way is read while it is being written.
inline constexpr std::size_t shortest_part = 16 * kibibyte;

/// How much more to write of such a message before its receiver is told. Each part costs the sender
/// a cache miss, or a longer wait if it `may_stream` the part past the cache.
constexpr std::size_t message_part(std::size_t bytes, bool may_stream) {
  return round_up(bytes / (may_stream ? 4 : 8), shortest_part);
}

/// How long to make the pieces, at most, of a point-to-point message in shared memory.
/// `is_streamed` is for one that goes one way and is received past the cache: on Zen 3, long pieces
/// can halve its speed.
inline std::size_t message_piece(std::size_t bytes, bool is_streamed) {
  if (long_messages_pay()) return message_capacity;
  return is_streamed && !has_avx512() ? 64 * kibibyte : chunk_in_memory(bytes, 1);
}

/// How far into its message a body starts on a link without shared memory. A long one starts a
/// whole cache line in, so that is_slow_for_kernel() holds for no buffer that starts near a page.
constexpr std::size_t body_offset(std::size_t header_bytes, std::size_t body_bytes) {
  return body_bytes < 2 * kibibyte ? header_bytes : cache_line;
}

/// The shortest message that is read from the sender's own buffer, for which the sender has to
/// wait.
inline constexpr std::size_t shortest_loan = 32 * kibibyte;

/// The shortest block that a call lends. The root of a broadcast has nothing else to do, so its
/// copy overlaps the receiver's. On Zen 3, lending 256 KiB takes up to 1.6 times as long.
constexpr std::size_t shortest_lent(cutting cut) {
  return cut == cutting::divided ? mebibyte : shortest_loan;
}

/// The longest block of its own that a rank copies whole, before it waits for the others. On Zen 3
/// that takes up to a quarter off a gather whose root comes first. A longer block is better copied
/// between the messages.
inline constexpr std::size_t longest_leading_copy = 768 * kibibyte;

/// Whether `direct` saves more by one step fewer than it pays to send everything to everyone.
COLL_HOST_DEVICE constexpr bool prefers_one_shot(const call_shape& shape) {
  const std::size_t sent = shape.bytes * static_cast<std::size_t>(shape.ranks - 1);
  // Measured on ranks that share an H100. More than two send more by one shot, which costs more
  // between GPUs, so their limit is half of that measured on 8.
  if (shape.on_device && shape.hosts == 1) return sent <= (shape.ranks == 2 ? 4 : 1) * mebibyte;
  // Two ranks send as many bytes either way, and only reduce twice as many.
  if (shape.ranks == 2 && shape.is_loopback && !shape.on_device) return sent <= message_capacity;
  return sent <= (crosses_network(shape) ? 64 : shape.ranks == 2 ? 32 : 4) * kibibyte;
}

/// Whether a message costs more to send at all than its bytes do.
COLL_HOST_DEVICE constexpr bool is_short(const call_shape& shape) {
  return shape.bytes < (crosses_network(shape) || shape.on_device ? 16 : 2) * kibibyte;
}

/// Whether `direct` is known to be the fastest built-in algorithm, whatever the model says. Two
/// ranks have no other way, and on up to 8 that share a cache it was measured to be.
constexpr bool is_few(const call_shape& shape) {
  return shape.ranks <= 2 ||
         (shape.ranks <= 8 && shape.hosts == 1 && !has_domains(shape) && !shape.on_device);
}

/// The same for a reduction over TCP within a machine. Measured on 3 and 4 ranks.
constexpr bool is_few_on_loopback(const call_shape& shape) {
  return shape.is_loopback && shape.ranks <= 4 && !shape.on_device;
}

/// Whether a message from every rank to every other is known to lose to a tree or a butterfly,
/// whatever the model says. On 16 ranks of a host it was measured to, where each is short.
constexpr bool has_many_short_messages(const call_shape& shape, std::size_t message_bytes) {
  return shape.ranks > 8 && shape.hosts == 1 && !shape.on_device && message_bytes < 8 * kibibyte;
}

/// Whether a scan is known to be faster along a ring than by `direct`, whatever the model says. On
/// 8 ranks that share a cache it was measured to be, from 2 KiB.
constexpr bool has_few_long_messages(const call_shape& shape) {
  return shape.ranks > 2 && is_few(shape) && !is_short(shape);
}

/// Whether `numa` goes level by level. A few ranks do better to pass a short message in one step.
COLL_HOST_DEVICE constexpr bool goes_by_level(const call_shape& shape) {
  return has_levels(domain_shape(shape)) && (shape.ranks > 16 || !is_short(shape));
}

/// `direct` is the only algorithm that rounds once, which `automatic` promises within a host.
COLL_HOST_DEVICE constexpr bool must_round_once(const call_shape& shape) {
  return shape.hosts == 1 && shape.widens;
}

}  // namespace coll::detail
