#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "../state/job.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// A link's stream of bytes, carried by its shared memory if it has any. What goes in place is as
/// in net::zero_copy_link.
class byte_stream {
 public:
  byte_stream(any_link& link, bool lower) : link_(link), threshold_(link.zero_copy_threshold()) {
    if (!link.memory().empty()) queue_ = shm_queue(link.memory(), lower);
  }

  [[nodiscard]] bool is_zero_copy() const { return threshold_ != SIZE_MAX && !queue_; }

  /// How many bytes the link has taken, and from how many it is done with them all.
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] std::uint64_t complete() const { return sent_ - link_.in_flight(); }

  /// Whether parts of this buffer may go in place.
  bool try_register(std::span<const std::byte> buffer) {
    return is_zero_copy() && buffer.size() >= threshold_ && link_.try_register(buffer);
  }

  void revoke() noexcept { link_.revoke(); }

  /// With `in_place`, the link may read `body` until that is complete.
  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body,
                       bool in_place) {
    if (!queue_) {
      const std::size_t taken = in_place && body.size() >= threshold_
                                    ? link_.try_send_in_place(head, body)
                                    : link_.try_send(head, body);
      sent_ += taken;
      return taken;
    }
    body = body.first(smaller(body.size(), message_capacity - head.size()));
    const std::size_t bytes = head.size() + body.size();
    if (!queue_.has_room(bytes)) return 0;
    std::byte* const message = queue_.reserve(bytes);
    copy_bytes(message, head.data(), head.size());
    copy_bytes(message + head.size(), body.data(), body.size());
    queue_.post(0, bytes);
    return bytes;
  }

  /// With `in_place`, the next call must be given the rest of `into`, to which the link may go on
  /// writing. A message stays in the shared-memory queue until all of it has been read.
  std::size_t try_receive(std::span<std::byte> into, bool in_place) {
    if (!queue_)
      return in_place ? link_.try_receive_in_place({}, into) : link_.try_receive({}, into);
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
  std::size_t threshold_;
  shm_queue queue_;
  std::uint64_t sent_ = 0;
  std::size_t read_ = 0;
};

}  // namespace coll::detail
