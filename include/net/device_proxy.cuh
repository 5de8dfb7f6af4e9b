#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "../detail/device/layout.cuh"
#include "../detail/device/runtime.cuh"
#include "../detail/fastest_stream.hpp"
#include "../detail/job.hpp"

namespace coll::detail::device {

/// Stands in for a peer whose device memory is out of reach. Kernels use inboxes in pinned host
/// memory, and pump() mirrors them over a host link: messages one way, credits the other. A credit
/// comes from the far kernel, so a message always has a free slot and none holds up another.
/// pump() makes no CUDA call and never waits.
class proxy {
 public:
  proxy(any_link& link, bool lower, const geometry& sizes)
      : stream_(link, lower),
        sizes_(sizes),
        memory_(allocate_pinned(2 * static_cast<std::size_t>(sizes.blocks) * sizes.inbox_bytes())),
        forwarded_(static_cast<std::size_t>(sizes.blocks)) {
    for (int index = 0; index < 2 * sizes.blocks; ++index) {
      std::memset(static_cast<void*>(at(index)), 0xFF, sizeof(inbox));
    }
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
  /// answered a farewell, or have said its own.
  [[nodiscard]] bool take_leave() {
    if (sending_ || choose_frame()) return false;
    if (!released_ && !std::exchange(said_farewell_, true)) begin({.bytes = frame::farewell});
    return released_;
  }

 private:
  struct frame {
    // In place of a length.
    static constexpr std::uint32_t credit_only = 0xFFFFFFFFU;
    static constexpr std::uint32_t farewell = credit_only - 1;
    static constexpr std::uint32_t farewell_heard = credit_only - 2;

    std::uint64_t tag = 0;
    std::uint32_t block = 0;
    std::uint32_t number = 0;  ///< Of the message.
    std::uint32_t bytes = credit_only;
    std::uint32_t consumed = 0;

    [[nodiscard]] std::size_t payload() const { return bytes >= farewell_heard ? 0 : bytes; }
  };

  struct progress {
    std::uint32_t message = inbox::origin;
    std::uint32_t consumed = inbox::origin;
  };

  [[nodiscard]] inbox* at(int index) const {
    return reinterpret_cast<inbox*>(memory_.get() +
                                    static_cast<std::size_t>(index) * sizes_.inbox_bytes());
  }

  bool begin(frame next) {
    leaving_ = next;
    sent_ = 0;
    return sending_ = true;
  }

  /// Takes the blocks in turn. The acquires pair with the kernel's releases.
  bool choose_frame() {
    if (std::exchange(owes_answer_, false)) return begin({.bytes = frame::farewell_heard});
    for (int tried = 0; tried < sizes_.blocks; ++tried) {
      turn_ = wrap(turn_ + 1, sizes_.blocks);
      inbox& box = *outgoing(turn_);
      progress& done = forwarded_[static_cast<std::size_t>(turn_)];
      inbox::slot& slot = box.slot_of(done.message + 1);
      const auto high =
          shared_word<std::uint64_t>(slot.header.halves[1]).load(cuda::memory_order_acquire);
      const auto consumed =
          shared_word<std::uint32_t>(box.consumed).load(cuda::memory_order_acquire);
      const bool has_message = flag_of(high) == done.message + 1;
      if (!has_message && consumed == done.consumed) continue;

      leaving_ = {.block = static_cast<std::uint32_t>(turn_), .consumed = done.consumed = consumed};
      if (has_message) {
        const auto low =
            shared_word<std::uint64_t>(slot.header.halves[0]).load(cuda::memory_order_relaxed);
        leaving_.tag = data_of(low, high);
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
      const std::span body(outgoing(turn_)->data_of(leaving_.number, sizes_.slot_bytes),
                           leaving_.payload());
      const std::size_t of_head = smaller(sent_, head.size());
      const std::size_t more =
          stream_.try_send(head.subspan(of_head), body.subspan(sent_ - of_head));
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
                                                      : body().subspan(received_ - head.size()));
      if (more == 0) return moved;
      received_ += more;
      if (received_ >= head.size() && received_ == head.size() + body().size()) deliver();
    }
  }

  [[nodiscard]] std::span<std::byte> body() const {
    if (arriving_.block >= forwarded_.size() || arriving_.payload() > sizes_.slot_bytes) {
      throw runtime_failure("a peer's proxy sent a malformed frame");
    }
    return {
        incoming(static_cast<int>(arriving_.block))->data_of(arriving_.number, sizes_.slot_bytes),
        arriving_.payload()};
  }

  /// The releases pair with the kernel's acquires.
  void deliver() {
    received_ = 0;
    if (arriving_.bytes == frame::farewell || arriving_.bytes == frame::farewell_heard) {
      owes_answer_ = arriving_.bytes == frame::farewell;
      released_ = true;
      return;
    }
    inbox& box = *incoming(static_cast<int>(arriving_.block));
    shared_word<std::uint32_t>(box.consumed).store(arriving_.consumed, cuda::memory_order_release);
    if (arriving_.bytes != frame::credit_only) {
      flagged_line& header = box.slot_of(arriving_.number).header;
      shared_word<std::uint64_t>(header.halves[0])
          .store(with_flag(arriving_.tag, arriving_.number), cuda::memory_order_relaxed);
      shared_word<std::uint64_t>(header.halves[1])
          .store(with_flag(arriving_.tag >> 32, arriving_.number), cuda::memory_order_release);
    }
  }

  fastest_stream stream_;
  geometry sizes_;
  pinned_memory memory_;
  std::vector<progress> forwarded_;
  int turn_ = 0;
  frame leaving_;
  bool sending_ = false;
  std::size_t sent_ = 0;
  frame arriving_;
  std::size_t received_ = 0;
  bool said_farewell_ = false;
  bool owes_answer_ = false;
  bool released_ = false;  ///< The peer needs nothing more from this end.
};

}  // namespace coll::detail::device
