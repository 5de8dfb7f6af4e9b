#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "../state/job.hpp"
#include "message_stream.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// All that a communicator holds for one peer.
struct channel {
  channel(int rank, int peer_rank, std::unique_ptr<any_link> opened)
      : peer(peer_rank), link(std::move(opened)), stream(*link) {
    if (link->memory().empty()) {
      stream.prepare();
    } else {
      queue = shm_queue(link->memory(), rank < peer);
    }
  }

  shm_queue queue;
  int peer;
  std::unique_ptr<any_link> link;
  message_stream stream;
  std::size_t arrived = 0;           ///< Of the message that begin_read() began.
  std::uint64_t registered_for = 0;  ///< The last call whose buffers the link has been told of.
  bool is_registered = false;        ///< Whether it took them.
  bool has_offered = false;          ///< This rank has sent the peer its outbox.
  bool reads_outbox = false;         ///< The message that is being written for it is there.
  std::shared_ptr<mapping> peer_outbox;
};

}  // namespace coll::detail
