#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../state/deadline.hpp"
#include "../state/job.hpp"
#include "../state/shared_heap.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// The messages of a shared-memory queue that are *lent*: they stay in a segment of the sender's,
/// where the receiver reads them. This is both ends' part in that.
///
/// A sender offers each segment once, along with a message that it copies, and lends from it when
/// the receiver has answered that it has mapped it. So a receiver that cannot goes on getting
/// copies.
///
/// A call that fails gives its buffer back to the program, so it revokes its loans. A receiver
/// checks for that before and after it reads, and uses nothing of a loan that has been revoked.
class shm_loans : immovable {
 public:
  shm_loans(shm_queue& queue, any_link& link, job& owner)
      : queue_(queue), link_(link), owner_(owner) {}

  [[nodiscard]] bool can_lend(const shared_segment& from) const {
    return (queue_.peer_flags().mapped.load(std::memory_order_relaxed) & bit(from.number)) != 0;
  }

  /// Between reserve() and post(), for a message whose data is not in its cell.
  void offer(const shared_segment& segment) {
    if ((offered_ & bit(segment.number)) != 0 || !link_.send_file(segment.file)) return;
    offered_ |= bit(segment.number);
    queue_.add_reference({false, segment.number, segment.memory->bytes.size()});
  }

  /// In place of reserve() and post(), given can_lend() and has_room_for_loan(). Returns the
  /// message's number.
  std::uint32_t lend(std::uint64_t signature, std::span<const std::byte> data,
                     const shared_segment& from) {
    const auto offset = static_cast<std::size_t>(data.data() - from.memory->bytes.data());
    queue_.add_reference({true, from.number, offset});
    const std::uint32_t message = queue_.post(signature, data.size());
    if (from.number != shared_segment::outbox) {
      is_lending_ = true;
      last_loan_ = message;
    }
    return message;
  }

  /// Whether the peer has yet to read something of the program's.
  bool is_lending() {
    is_lending_ = is_lending_ && !queue_.has_released(last_loan_);
    return is_lending_;
  }

  /// Waits for a peer that is in the middle of reading, unless that has died or is frozen.
  void revoke() noexcept {
    if (is_borrowing_) static_cast<void>(end_reading());
    if (!is_lending()) return;
    queue_.own_flags().is_revoked = true;
    for (stopwatch waited; queue_.peer_flags().is_reading && !link_.closed() &&
                           waited.elapsed() < std::chrono::milliseconds(50);
         waited.advance(clock::now()))
      sleep_for(std::chrono::microseconds(50));
  }

  /// For shm_queue::take() and peek(): returns where a loan is, or maps an offer.
  [[gnu::noinline]] const std::byte* resolve(const shm_queue::reference& to) {
    if (!to.is_loan) {
      map(to.segment, to.number);
      return nullptr;
    }
    is_borrowing_ = to.segment != shared_segment::outbox;
    return mapped_[to.segment]->bytes.data() + to.number;
  }

  /// Whether the latest message is in the sender's program's memory, and has still to be read.
  [[nodiscard]] bool is_borrowing() const { return is_borrowing_; }

  /// These two return false if the loan has been revoked. All their accesses are sequentially
  /// consistent, as are those of revoke(), so one end or the other sees that they overlap.
  [[nodiscard]] bool begin_reading() {
    queue_.own_flags().is_reading = true;
    return !queue_.peer_flags().is_revoked || end_reading();
  }

  [[nodiscard]] bool end_reading() {
    is_borrowing_ = false;
    queue_.own_flags().is_reading = false;
    return !queue_.peer_flags().is_revoked;
  }

 private:
  static std::uint32_t bit(std::uint32_t segment) { return 1U << segment; }

  [[gnu::cold]] void map(std::uint32_t segment, std::size_t bytes) {
    try {
      const descriptor file = link_.receive_file();
      mapped_.resize(shared_segment::most);
      if (file) mapped_[segment] = owner_.map(file, bytes);
    } catch (const std::system_error&) {
      return;
    }
    if (mapped_[segment]) queue_.own_flags().mapped |= bit(segment);
  }

  bool is_borrowing_ = false;
  bool is_lending_ = false;
  std::uint32_t last_loan_ = 0;
  std::uint32_t offered_ = 0;  ///< A bit for each segment.
  shm_queue& queue_;
  any_link& link_;
  job& owner_;
  std::vector<std::shared_ptr<mapping>> mapped_;  ///< The peer's segments, by their numbers.
};

}  // namespace coll::detail
