#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "signature.hpp"

namespace coll::detail {

/// The messages from a peer that have come and found no receive.
struct unmatched_messages {
  std::size_t count = 0;
  int tag = 0;  ///< Of one of them, as is the length.
  std::size_t bytes = 0;
  int source = -1;  ///< Only for a call that waits for any peer.

  /// To follow the description of a call that waits for that peer.
  [[nodiscard]] std::string describe() const {
    if (count == 0) return {};
    return concat("; a message from ", source < 0 ? "that peer" : concat("rank ", source),
                  " with tag ", tag, " (", bytes, " bytes) has no receive",
                  count == 1 ? "" : concat(", nor have ", count - 1, " more"));
  }
};

/// A call that has been waiting long enough to say so.
struct pending_wait {
  std::uint64_t number = 0;  ///< Of the communicator's latest collective.
  int peer = -1;             ///< May be `any_peer`.
  call transfer{};           ///< Has no kind unless the call is point-to-point.
  bool background = false;   ///< No thread of the caller's is held up.
  bool overdue = false;      ///< It is time for a warning.
  unmatched_messages unmatched{};

  [[nodiscard]] bool is_empty() const { return peer == -1; }
  [[nodiscard]] bool is_transfer() const { return transfer.kind != nullptr; }
};

/// Where a communicator's calls tell the monitor what they are waiting for: one collective, and one
/// point-to-point call. Writing allocates nothing.
class pending_waits {
 public:
  void post(pending_wait note) {
    const std::lock_guard lock(mutex_);
    slot& own = slots_[note.is_transfer() ? 1 : 0];
    note.overdue |= own.is_news && own.note.overdue;
    own = {note, true};
  }

  void clear(bool transfer) {
    const std::lock_guard lock(mutex_);
    slots_[transfer ? 1 : 0] = {};
  }

  /// As clear(true), but take_news() still gets the note if it has yet to.
  void end_transfer() {
    const std::lock_guard lock(mutex_);
    slots_[1].has_ended = true;
  }

  /// Either may be empty.
  [[nodiscard]] std::array<pending_wait, 2> current() const {
    const std::lock_guard lock(mutex_);
    return {slots_[0].note, slots_[1].has_ended ? pending_wait{} : slots_[1].note};
  }

  /// The same, but only those that were posted since the last time.
  std::array<pending_wait, 2> take_news() {
    const std::lock_guard lock(mutex_);
    const auto take = [](slot& own) {
      return std::exchange(own.is_news, false) ? own.note : pending_wait{};
    };
    return {take(slots_[0]), take(slots_[1])};
  }

 private:
  struct slot {
    pending_wait note;
    bool is_news = false;
    bool has_ended = false;
  };

  mutable std::mutex mutex_;
  std::array<slot, 2> slots_{};
};

}  // namespace coll::detail
