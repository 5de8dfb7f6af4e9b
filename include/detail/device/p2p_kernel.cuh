#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "../schedule/collective_rules.hpp"
#include "exchange.cuh"
#include "layout.cuh"
#include "line_loop.cuh"
#include "loops.cuh"
#include "team.cuh"

// The kernel of send, recv, send_recv and groups of them. It uses the collectives' lanes: a device
// communicator runs one call at a time, so two ranks meet each other's calls in the order made.
//
// Its table is a word for each queue, and then the messages. A queue is the messages of one link,
// in order. No queue ever waits for another.
namespace coll::detail::device {

/// Block b takes every piece b modulo the grid. An empty message is one empty piece.
struct kernel_message {
  std::byte* data;
  std::size_t bytes;
  /// Where a send is in a window, or `in_slot`. For a copy on this rank, the source's address.
  std::uint64_t location;
  std::uint64_t signature;  ///< Of the type, the tag and the length.
  std::uint32_t stride;
  std::uint32_t by_lines;
  call_record record;

  static constexpr unsigned words = 5 + call_record::size;
};
static_assert(sizeof(kernel_message) == sizeof(std::uint64_t) * kernel_message::words);

struct message_queue {
  std::uint16_t link;
  std::uint16_t messages;
  std::uint32_t at;  ///< In the table.
};

/// A block's progress through its queues, in shared memory. Each belongs to one team's thread 0.
class queue_cursors {
 public:
  static constexpr int none = -1;

  __device__ void begin(unsigned index, const std::uint64_t* table) {
    const auto queue = bit_cast<message_queue>(table[index]);
    const auto* const first = reinterpret_cast<const kernel_message*>(table + queue.at);
    cursors_[index] = {first, blockIdx.x * std::size_t{first->stride}, queue.messages, queue.link};
    skip_finished(cursors_[index]);
  }

  /// Waits until one of a team's queues can move, and returns it; or `none` if all are done. It
  /// looks first at the one after `last`, so that none starves.
  __device__ int next(exchange& messages, team crew, unsigned queues, int rank, int last) {
    auto at = static_cast<unsigned>(last);
    const auto find = [&](bool must_be_ready) {
      COLL_DETAIL_ROLLED
      for (unsigned tried = crew.index(); tried < queues; tried += crew.count()) {
        at = at + crew.count() < queues ? at + crew.count() : crew.index();
        const cursor& each = cursors_[at];
        if (each.left == 0) continue;
        if (!must_be_ready || peer_of(each.link) == rank || messages.is_ready(each.link))
          return true;
      }
      return false;
    };
    if (messages.waits.has_failed() || !find(false)) return none;
    const int awaited = cursors_[at].link;
    at = static_cast<unsigned>(last);
    return messages.waits.await(awaited, [&] { return find(true); }) ? static_cast<int>(at) : none;
  }

  /// The next piece of a queue, with its two ends.
  __device__ transfer piece(int index, int rank, endpoint* ends) const {
    const cursor& at = cursors_[index];
    const kernel_message& message = *at.message;
    const auto peer = static_cast<short>(peer_of(at.link));
    auto* const there = bit_cast<std::byte*>(message.location + at.done);
    const bool sends = peer != rank && at.link == link_to(peer);
    const bool lends = sends && message.location != in_slot;
    ends[sends ? 0 : 1] = {message.data + at.done, 0, endpoint::local, false, false};
    ends[sends ? 1 : 0] = {there, 0, peer == rank ? short{endpoint::local} : peer, lends, false};
    const auto bytes = smaller(std::size_t{message.stride}, message.bytes - at.done);
    return {ends,
            1,
            lends ? 0U : 1U,
            2,
            static_cast<unsigned>(bytes),
            message.by_lines != 0,
            message.signature};
  }

  __device__ void advance(int index) {
    cursor& at = cursors_[index];
    at.done += gridDim.x * std::size_t{at.message->stride};
    skip_finished(at);
  }

  /// For the watcher: the message that each link is at.
  const call_record* current[2 * most_ranks];

 private:
  struct cursor {
    const kernel_message* message;
    std::size_t done;
    std::uint16_t left;
    std::uint16_t link;
  };

  __device__ void skip_finished(cursor& at) {
    while (at.done != 0 && at.done >= at.message->bytes && --at.left != 0)
      at.done = blockIdx.x * std::size_t{(++at.message)->stride};
    current[at.link] = &at.message->record;
  }

  cursor cursors_[2 * most_ranks];
};

template <class = void>
__global__ void __launch_bounds__(most_threads, blocks_per_processor)
    exchange_messages(const __grid_constant__ kernel_context context,
                      const __grid_constant__ kernel_call made, unsigned queues) {
  __shared__ exchange messages;
  __shared__ queue_cursors cursors;
  __shared__ endpoint ends[team::most][2];
  __shared__ transfer pieces[team::most];
  const bool may_run = messages.open(context, made, cursors.current);
  const team crew = team::for_jobs(queues);
  if (may_run && !crew.is_idle()) {
    for (unsigned index = crew.index(); crew.thread() == 0 && index < queues; index += crew.count())
      cursors.begin(index, messages.table());
    for (auto queue = static_cast<int>(crew.index());;) {
      if (crew.thread() == 0) {
        queue = cursors.next(messages, crew, queues, context.rank, queue);
        pieces[crew.index()].count = 0;
        if (queue != queue_cursors::none)
          pieces[crew.index()] = cursors.piece(queue, context.rank, ends[crew.index()]);
      }
      crew.sync();
      const transfer work = pieces[crew.index()];
      if (work.count == 0) break;
      messages.start(crew, work);
      if (!messages.waits.has_failed() && work.by_lines) {
        no_operator none;
        device::move_lines<std::byte>(crew, work, messages.waits, none, 0);
      } else if (!messages.waits.has_failed() && work.written != 0) {
        device::copy(crew, {work.ends, work.targets(), 1, 1, work.bytes});
      }
      messages.finish(crew, work);
      crew.sync();  // The next piece rewrites the ends.
      if (crew.thread() == 0) cursors.advance(queue);
    }
  }
  __syncthreads();
  messages.close(context, made);
}

struct p2p_kernel {
  static auto function() { return &exchange_messages<>; }
};

}  // namespace coll::detail::device
