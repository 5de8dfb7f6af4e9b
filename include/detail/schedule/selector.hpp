#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "../base/hash.hpp"
#include "algorithm.hpp"
#include "tuning_table.hpp"

namespace coll::detail {

/// Makes a communicator's choices of algorithm from its tuning table and the cost model, and
/// remembers the recent ones.
class selector {
 public:
  /// `table` may be null. No call may be running.
  void use(std::shared_ptr<const tuning_table> table) {
    table_ = std::move(table);
    for (std::atomic<std::uint64_t>& each : recent_) each.store(0, std::memory_order_relaxed);
  }

  /// Sets the shape's `model` and `tuned`. `list` is null unless the call's policy is a chooser.
  void decide(const call_rules& rules, algorithm_list (*list)(), int hosts,
              call_shape& shape) const {
    const tuning_table* const table = shape.on_device ? nullptr : table_.get();
    if (table != nullptr) shape.model = &table->model;
    if (list == nullptr) {
      if (table != nullptr) shape.tuned = table->look_up(rules, shape, hosts, {});
      return;
    }
    const algorithm_list all = list();
    if (table == nullptr && is_settled(rules, shape) && !all.back().is_users) {
      shape.tuned = all.front().id;
      return;
    }
    const std::uint64_t flags = static_cast<std::uint64_t>(shape.root) << 3 |
                                (shape.ordered ? 4U : 0U) | (shape.widens ? 2U : 0U) |
                                (shape.on_device ? 1U : 0U);
    // A round for each, or a difference in one could cancel that in another.
    std::uint64_t key = mix(1, reinterpret_cast<std::uintptr_t>(all.data()));
    key = mix(mix(mix(key, static_cast<std::uint64_t>(rules.gives)), flags), shape.bytes);
    std::atomic<std::uint64_t>& entry = recent_[key % recent_.size()];
    std::uint64_t known = entry.load(std::memory_order_relaxed);
    if ((known ^ key) >> 8 != 0 || (known & 0xFF) >= all.size()) {
      if (table != nullptr) shape.tuned = table->look_up(rules, shape, hosts, all);
      const auto index = static_cast<std::uint64_t>(&choose(all, shape, rules) - all.data());
      entry.store(known = key >> 8 << 8 | index, std::memory_order_relaxed);
    }
    shape.tuned = all[known & 0xFF].id;
  }

 private:
  std::shared_ptr<const tuning_table> table_;
  /// 56 bits of a call's hash, and 8 for its place in the list. They are atomic because a thread
  /// that is refused the communicator still signs its call, for the error.
  mutable std::array<std::atomic<std::uint64_t>, 32> recent_{};
};

}  // namespace coll::detail
