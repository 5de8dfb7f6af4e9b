#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "signature.hpp"

namespace coll::detail {

/// A call that has been waiting long enough to say so.
struct wait_note {
  std::uint64_t number = 0;  ///< Of the communicator's latest collective.
  int peer = -1;
  call transfer{};          ///< Has no kind unless the call is point-to-point.
  bool background = false;  ///< No thread of the caller's is held up.
  bool overdue = false;     ///< It is time for a warning.

  [[nodiscard]] bool is_transfer() const { return transfer.kind != nullptr; }
};

/// Where a communicator's calls tell the monitor what they are waiting for: one collective, and one
/// point-to-point call. Writing allocates nothing.
class wait_board {
 public:
  void post(wait_note note) {
    const std::lock_guard lock(mutex_);
    slot& own = slots_[note.is_transfer() ? 1 : 0];
    note.overdue |= own.is_news && own.note.overdue;
    own = {note, true};
  }

  void clear(bool transfer) {
    const std::lock_guard lock(mutex_);
    slots_[transfer ? 1 : 0] = {};
  }

  [[nodiscard]] std::vector<wait_note> current() const {
    const std::lock_guard lock(mutex_);
    std::vector<wait_note> notes;
    for (const slot& each : slots_) {
      if (each.note.peer >= 0) notes.push_back(each.note);
    }
    return notes;
  }

  /// Those posted since the last time.
  std::vector<wait_note> take_news() {
    const std::lock_guard lock(mutex_);
    std::vector<wait_note> notes;
    for (slot& each : slots_) {
      if (std::exchange(each.is_news, false)) notes.push_back(each.note);
    }
    return notes;
  }

 private:
  struct slot {
    wait_note note;
    bool is_news = false;
  };

  mutable std::mutex mutex_;
  std::array<slot, 2> slots_{};
};

}  // namespace coll::detail
