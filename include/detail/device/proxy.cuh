#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "../channel/byte_stream.hpp"
#include "../state/job.hpp"
#include "layout.cuh"
#include "runtime.cuh"

namespace coll::detail::device {

/// Stands in for a peer whose device memory is out of reach. Kernels use inboxes in pinned host
/// memory, and pump() mirrors them over a host link: messages one way, credits the other. A credit
/// comes from the far kernel, so a message always has a free slot and none holds up another.
/// pump() makes no CUDA call and never waits. A zero-copy link reads and writes the slots in place:
/// no slot is used again before its credit has come.
class proxy {
 public:
  proxy(any_link& link, bool lower, job& owner, const geometry& sizes)
      : stream_(link, lower, owner),
        sizes_(sizes),
        memory_(allocate_pinned(2 * static_cast<std::size_t>(sizes.blocks) *
                                inbox::total_bytes(sizes))),
        forwarded_(static_cast<std::size_t>(sizes.blocks)) {
    for (int index = 0; index < 2 * sizes.blocks; ++index)
      std::memset(static_cast<void*>(at(index)), 0xFF, sizeof(inbox));
    in_place_ =
        stream_.try_register({memory_.get(), reinterpret_cast<std::byte*>(at(2 * sizes.blocks))});
  }

  [[nodiscard]] inbox* incoming(int block) const { return at(2 * block); }
  [[nodiscard]] inbox* outgoing(int block) const { return at(2 * block + 1); }

  /// Returns whether anything moved.
  bool pump() {
    const bool sent = send();
    return receive() || sent;
  }

  /// Call, between pumps, once no kernel will run again. Returns whether the link may be closed.
  /// Closing a socket can discard what it has not yet delivered, so the far proxy must first have
  /// answered a goodbye, or have said its own.
  [[nodiscard]] bool take_leave() {
    if (sending_ || choose_frame()) return false;
    if (!released_ && !std::exchange(said_goodbye_, true)) begin({.bytes = frame::goodbye});
    return released_;
  }

 private:
  struct frame {
    // In place of a length.
    static constexpr std::uint32_t credit_only = 0xFFFFFFFFU;
    static constexpr std::uint32_t goodbye = credit_only - 1;
    static constexpr std::uint32_t goodbye_heard = credit_only - 2;

    std::uint64_t tag = 0;
    std::uint32_t block = 0;
    std::uint32_t number = 0;  ///< Of the message.
    std::uint32_t bytes = credit_only;
    std::uint32_t consumed = 0;

    [[nodiscard]] std::size_t payload() const { return bytes >= goodbye_heard ? 0 : bytes; }
  };
  static_assert(sizeof(frame) <= shm_queue::head_bytes);

  struct progress {
    std::uint32_t message = inbox::origin;
    std::uint32_t consumed = inbox::origin;
  };

  [[nodiscard]] inbox* at(int index) const {
    return reinterpret_cast<inbox*>(memory_.get() +
                                    static_cast<std::size_t>(index) * inbox::total_bytes(sizes_));
  }

  bool begin(frame next) {
    leaving_ = next;
    sent_ = 0;
    return sending_ = true;
  }

  /// Takes the blocks in turn. The acquires pair with the kernel's releases.
  bool choose_frame() {
    if (std::exchange(owes_answer_, false)) return begin({.bytes = frame::goodbye_heard});
    for (int tried = 0; tried < sizes_.blocks; ++tried) {
      turn_ = wrap(turn_ + 1, sizes_.blocks);
      inbox& queue = *outgoing(turn_);
      progress& done = forwarded_[static_cast<std::size_t>(turn_)];
      inbox::slot& slot = queue.slot_of(done.message + 1);
      const flagged_line header = acquire_line(slot.header);
      const std::uint32_t consumed = load_acquire(queue.consumed);
      const bool has_message = has_flag(header, done.message + 1);
      if (!has_message && consumed == done.consumed) continue;

      leaving_ = {.block = static_cast<std::uint32_t>(turn_), .consumed = done.consumed = consumed};
      if (has_message) {
        leaving_.tag = data_of(header);
        leaving_.number = ++done.message;
        leaving_.bytes = slot.bytes;
      }
      return begin(leaving_);
    }
    return false;
  }

  bool send() {
    bool moved = false;
    while (sending_ || choose_frame()) {
      const std::span head = std::as_bytes(std::span(&leaving_, 1));
      const std::span body(outgoing(turn_)->data_of(leaving_.number, sizes_), leaving_.payload());
      const std::size_t of_head = smaller(sent_, head.size());
      const std::size_t more =
          stream_.try_send(head.subspan(of_head), body.subspan(sent_ - of_head), in_place_);
      if (more == 0) break;
      moved = true;
      sent_ += more;
      sending_ = sent_ < head.size() + body.size();
    }
    return moved;
  }

  bool receive() {
    const std::span head = std::as_writable_bytes(std::span(&arriving_, 1));
    for (bool moved = false;; moved = true) {
      const std::size_t more =
          stream_.try_receive(received_ < head.size() ? head.subspan(received_)
                                                      : body().subspan(received_ - head.size()),
                              in_place_);
      if (more == 0) return moved;
      received_ += more;
      if (received_ >= head.size() && received_ == head.size() + body().size()) deliver();
    }
  }

  [[nodiscard]] std::span<std::byte> body() const {
    if (arriving_.block >= forwarded_.size() || arriving_.payload() > sizes_.slot_bytes)
      throw runtime_failure("a peer's proxy sent a malformed frame");
    return {incoming(static_cast<int>(arriving_.block))->data_of(arriving_.number, sizes_),
            arriving_.payload()};
  }

  /// The releases pair with the kernel's acquires.
  void deliver() {
    received_ = 0;
    if (arriving_.bytes == frame::goodbye || arriving_.bytes == frame::goodbye_heard) {
      owes_answer_ = arriving_.bytes == frame::goodbye;
      released_ = true;
      return;
    }
    inbox& queue = *incoming(static_cast<int>(arriving_.block));
    store_release(queue.consumed, arriving_.consumed);
    if (arriving_.bytes != frame::credit_only)
      release_line(queue.slot_of(arriving_.number).header, arriving_.tag, arriving_.number);
  }

  byte_stream stream_;
  geometry sizes_;
  pinned_memory memory_;
  std::vector<progress> forwarded_;
  bool in_place_ = false;
  int turn_ = 0;
  frame leaving_;
  bool sending_ = false;
  std::size_t sent_ = 0;
  frame arriving_;
  std::size_t received_ = 0;
  bool said_goodbye_ = false;
  bool owes_answer_ = false;
  bool released_ = false;  ///< The peer needs nothing more from this end.
};

}  // namespace coll::detail::device
