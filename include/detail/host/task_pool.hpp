#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <utility>

#include "../state/call_state.hpp"

namespace coll::detail {

/// Makes the `p2p_task`s of a communicator's requests, and keeps each alive until it is done. A
/// loop of exchanges uses the same few again, and so allocates nothing. The engine's mutex guards
/// it.
template <class Task>
class task_pool {
 public:
  explicit task_pool(const call_state& state) : state_(state) {}

  /// The reference is good until the next call. The task's constructor must not throw.
  template <class... Given>
  const std::shared_ptr<Task>& make(Given&... given) {
    std::shared_ptr<Task>& slot = slots_[next_++ % slots_.size()];
    if (slot && slot->is_released()) {
      auto history = std::move(slot->history);
      std::destroy_at(slot.get());
      std::construct_at(slot.get(), given...)->history = std::move(history);
    } else {
      std::shared_ptr<Task> older = std::exchange(slot, std::make_shared<Task>(given...));
      if (older && older->unfinished != 0) older->self = older;
      slot->history = state_.shared_history();
    }
    slot->state = &state_;
    return slot;
  }

 private:
  const call_state& state_;
  /// Enough for a receive from each neighbour in a grid of three dimensions.
  std::array<std::shared_ptr<Task>, 32> slots_;
  std::size_t next_ = 0;
};

}  // namespace coll::detail
