#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "../../detail/base/int_map.hpp"

namespace coll::detail {

/// The ranks that have opened a link to this one, for each channel. It is how a receive from any
/// source learns of a new sender. Any thread may call it.
class caller_list {
 public:
  void add(std::uint64_t channel, int rank) {
    const std::lock_guard lock(mutex_);
    callers_[channel].push_back(rank);
  }

  /// Removes a channel's callers, and returns them. If there are none, it allocates nothing.
  std::vector<int> take(std::uint64_t channel) {
    const std::lock_guard lock(mutex_);
    return callers_.contains(channel) ? callers_.take(channel) : std::vector<int>();
  }

 private:
  std::mutex mutex_;
  int_map<std::uint64_t, std::vector<int>> callers_;
};

}  // namespace coll::detail
