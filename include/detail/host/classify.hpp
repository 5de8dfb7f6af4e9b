#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "../channel/peer_channels.hpp"
#include "../schedule/thresholds.hpp"
#include "schedule_cache.hpp"

// Finds which of `host_transfer`'s short paths a step can take.
namespace coll::detail {

/// `can_combine` says that the operator has a loop for two sources.
inline step_kind classify(const schedule_word* step, const peer_channels& peers, bool is_one_way,
                          bool can_combine) {
  const std::span from = sources_of(step), to = targets_of(step);
  const auto in_memory = [&](const schedule_word& each) {
    return is_local(each) || peers.in_memory(*each.operand.peer);
  };
  if (to.size() > 1) {
    const auto is_near = [&](const schedule_word& each) {
      return !is_local(each) && in_memory(each);
    };
    const auto readers = static_cast<std::size_t>(std::ranges::count_if(to, is_near));
    if (prefers_multicast(step->heading.bytes, readers, is_one_way, from.size() > readers))
      return step_kind::multicast;
  }
  if (from.size() == 1 && is_local(from[0])) return step_kind::send;
  if (!std::ranges::all_of(std::span(from.data(), from.size() + to.size()), in_memory))
    return step_kind::other;
  if (from.size() == 1 && to.size() == 1 && is_local(to[0])) return step_kind::receive;
  const bool is_pair = from.size() == 2 && is_local(from[0]) != is_local(from[1]);
  const bool is_plain = to.size() == 1 || (to.size() == 2 && is_local(to[0]) && !is_local(to[1]));
  return is_pair && is_plain && can_combine ? step_kind::combine : step_kind::other;
}

}  // namespace coll::detail
