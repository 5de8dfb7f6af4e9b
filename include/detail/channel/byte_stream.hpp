#pragma once

#include <cstddef>
#include <span>

#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "../state/job.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// A link's stream of bytes, carried by its shared memory if it has any.
class byte_stream {
 public:
  byte_stream(any_link& link, bool lower) : link_(link) {
    if (!link.memory().empty()) queue_ = shm_queue(link.memory(), lower);
  }

  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
    if (!queue_) return link_.try_send(head, body);
    body = body.first(smaller(body.size(), message_capacity - head.size()));
    const std::size_t bytes = head.size() + body.size();
    if (!queue_.has_room(bytes)) return 0;
    std::byte* const message = queue_.reserve(bytes);
    copy_bytes(message, head.data(), head.size());
    copy_bytes(message + head.size(), body.data(), body.size());
    queue_.post(0, bytes);
    return bytes;
  }

  /// The message stays in the shared-memory queue until all of it has been read.
  std::size_t try_receive(std::span<std::byte> into) {
    if (!queue_) return link_.try_receive({}, into);
    if (!queue_.has_message()) return 0;
    const std::span<const std::byte> message = queue_.peek();
    const std::size_t bytes = smaller(into.size(), message.size() - read_);
    copy_bytes(into.data(), message.data() + read_, bytes);
    read_ += bytes;
    if (read_ == message.size()) {
      queue_.take(0, message.size());
      queue_.release();
      read_ = 0;
    }
    return bytes;
  }

 private:
  any_link& link_;
  shm_queue queue_;
  std::size_t read_ = 0;
};

}  // namespace coll::detail
