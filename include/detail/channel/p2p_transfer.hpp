#pragma once

#include <cstddef>
#include <cstdint>

#include "../base/intrusive_queue.hpp"
#include "../call/p2p_message.hpp"

namespace coll::detail {

/// One end of a message on its way.
struct p2p_transfer {
  p2p_message what{};
  bool done = false;
  bool is_early = false;  ///< It belongs to an `early_message`, and not to a call.
  bool in_place = false;  ///< Its data goes by a zero-copy link, which has registered it.
  std::uint32_t key = 0;  ///< Its tag, or once it has been offered, the sender's number for it.
  std::size_t bytes = 0;
  std::size_t moved = 0;
  std::uint64_t end = 0;  ///< Of a send in its link's stream, once the link has taken all of it.
  p2p_transfer* next = nullptr;
};

using transfer_queue = intrusive_queue<p2p_transfer>;

/// What each frame on a point-to-point link starts with. It is short enough to share a
/// shared-memory queue's first line with 8 bytes of data.
struct p2p_header {
  enum class kind : std::uint32_t { whole, offer, accept, data };

  kind is;
  std::uint32_t tag;
  std::uint64_t bytes;
  std::uint32_t type;
  std::uint32_t offer;

  [[nodiscard]] std::size_t body_bytes() const {
    return is == kind::whole || is == kind::data ? bytes : 0;
  }
};

}  // namespace coll::detail
