#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "../state/call_state.hpp"
#include "p2p_task.hpp"

namespace coll::detail {

/// Makes the `p2p_task`s of a communicator's requests, and keeps each alive until it is done. A
/// loop of exchanges uses the same few again, and so allocates nothing. The engine's mutex guards
/// it.
template <class Task>
class task_pool {
 public:
  explicit task_pool(const call_state& state) : state_(state) {}

  /// The task must be given to a request, or released. Its constructor must not throw.
  template <class... Given>
  Task& make(Given&... given) {
    owned_task& slot = slots_[next_++ % slots_.size()];
    // The acquire pairs with the request's release of it.
    if (slot && slot->owners.load(std::memory_order_acquire) == 1) {
      auto history = std::move(slot->history);
      std::destroy_at(slot.get());
      std::construct_at(slot.get(), given...)->history = std::move(history);
    } else {
      replace(slot, given...);
    }
    slot->state = &state_;
    return *slot;
  }

 private:
  using owned_task = std::unique_ptr<Task, p2p_task::disown>;

  [[gnu::noinline]] void replace(owned_task& slot, auto&... given) {
    owned_task older = std::exchange(slot, owned_task(new Task(given...)));
    if (p2p_task* const call = older.get(); call != nullptr && call->unfinished != 0)
      call->self = std::move(older);
    slot->history = state_.shared_history();
  }

  const call_state& state_;
  /// Enough for a receive from each neighbour in a grid of three dimensions.
  std::array<owned_task, 32> slots_;
  std::size_t next_ = 0;
};

}  // namespace coll::detail
