#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <system_error>
#include <vector>

#include "../os/shared_memory.hpp"
#include "../state/job.hpp"
#include "channel.hpp"

namespace coll::detail {

/// Shared memory in which a rank writes a message once for several readers on its host.
///
/// Each reader's queue still carries the message's flag and signature, and borrows a slot here in
/// place of a buffer. A slot is free again when all its readers have released it. Nothing ever
/// waits for the outbox: without a free slot, or where a reader has not mapped it, the message is
/// copied to the queue as usual.
class outbox {
 public:
  /// Makes it, the first time. It stays closed if the system lacks the means.
  bool open(job& owner, std::size_t ranks) {
    if (std::exchange(is_tried_, true)) return segment_.memory != nullptr;
    for (std::vector<reader>& each : readers_) each.reserve(ranks);
    try {
      segment_.file = make_shared_memory(shm_queue::outbox_bytes);
      segment_.memory = owner.map(segment_.file, shm_queue::outbox_bytes);
    } catch (const std::system_error&) {
      segment_.file = {};
    }
    return segment_.memory != nullptr;
  }

  [[nodiscard]] const shared_segment& segment() const { return segment_; }

  /// Where to write the next message, or null. The lowest free slot is the likeliest to be cached.
  std::byte* reserve() {
    for (slot_ = 0; slot_ < readers_.size(); ++slot_) {
      std::vector<reader>& waiting = readers_[slot_];
      while (!waiting.empty() && waiting.back().queue->has_released(waiting.back().message))
        waiting.pop_back();
      if (waiting.empty()) return slot();
    }
    return nullptr;
  }

  /// Sends the reserved slot to one reader, whose queue has room.
  void post(channel& to, std::uint64_t signature, std::size_t bytes) {
    readers_[slot_].push_back({&to.queue, to.loans.lend(signature, {slot(), bytes}, segment_)});
  }

 private:
  struct reader {
    shm_queue* queue;
    std::uint32_t message;
  };

  [[nodiscard]] std::byte* slot() const {
    return segment_.memory->bytes.data() + slot_ * message_capacity;
  }

  bool is_tried_ = false;
  shared_segment segment_;
  std::uint32_t slot_ = 0;
  std::array<std::vector<reader>, shm_queue::outbox_slots> readers_;
};

}  // namespace coll::detail
