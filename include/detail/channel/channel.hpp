#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "../state/job.hpp"
#include "message_stream.hpp"
#include "shm_loans.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// All that a communicator holds for one peer.
struct channel {
  channel(int rank, int peer_rank, std::unique_ptr<any_link> opened, job& owner)
      : peer(peer_rank), link(std::move(opened)), loans(queue, *link, owner), stream(*link) {
    if (link->memory().empty()) {
      stream.prepare();
    } else {
      const bool is_crowded = owner.facts().crowded;
      queue = shm_queue(link->memory(), rank < peer, is_crowded, is_crowded);
    }
  }

  shm_queue queue;
  int peer;
  std::unique_ptr<any_link> link;
  shm_loans loans;
  message_stream stream;
  std::size_t arrived = 0;           ///< Of the message that begin_read() began.
  std::uint64_t registered_for = 0;  ///< The last call whose buffers the link has been told of.
  bool is_registered = false;        ///< Whether it took them.
  bool reads_outbox = false;         ///< The message that is being written for it is in the outbox.
};

}  // namespace coll::detail
