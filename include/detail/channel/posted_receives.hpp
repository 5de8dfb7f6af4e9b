#pragma once

#include <cstdint>

#include "../base/intrusive_queue.hpp"
#include "p2p_transfer.hpp"

// Receives and probes that have no message yet, and the rule for which of them gets one.
namespace coll::detail {

/// Receives, or probes, for one sender or for any.
class posted_queue {
 public:
  [[nodiscard]] bool empty() const { return by_tag_.size() == 0 && any_tag_.front() == nullptr; }

  void reserve() { by_tag_.reserve(); }

  void push(p2p_transfer& item) {
    item.what.has(p2p_flag::any_tag) ? any_tag_.push(item) : by_tag_.push(item);
  }

  /// Returns whether it was here.
  bool remove(const p2p_transfer& item) {
    return item.what.has(p2p_flag::any_tag) ? any_tag_.remove(item) : by_tag_.remove(item);
  }

  /// Removes the one that was posted first, here or in `others`, of those that match a message with
  /// this key. Null if none does.
  p2p_transfer* extract(std::uint64_t key, posted_queue& others) {
    if (others.empty() && any_tag_.front() == nullptr) return by_tag_.extract(key);
    return extract_oldest(key, others);
  }

 private:
  [[gnu::noinline]] p2p_transfer* extract_oldest(std::uint64_t key, posted_queue& others) {
    p2p_transfer* const own = first(key);
    p2p_transfer* const found = older(own, others.first(key));
    if (found != nullptr) (found == own ? *this : others).remove(*found);
    return found;
  }

  static p2p_transfer* older(p2p_transfer* a, p2p_transfer* b) {
    return a == nullptr || (b != nullptr && b->serial < a->serial) ? b : a;
  }

  p2p_transfer* first(std::uint64_t key) {
    return older(by_tag_.find(key), (key & p2p_flag::internal) != 0 ? nullptr : any_tag_.front());
  }

  keyed_queues<p2p_transfer> by_tag_;
  transfer_queue any_tag_;
};

/// All that waits for one sender, or for any.
struct posted_receives {
  posted_queue receives;
  posted_queue probes;

  [[nodiscard]] bool empty() const { return receives.empty() && probes.empty(); }

  posted_queue& queue_of(const p2p_transfer& item) {
    return item.what.has(p2p_flag::probe) ? probes : receives;
  }
};

/// What the channels of one communicator have in common.
struct p2p_shared {
  posted_receives any_source;
  transfer_queue finished;
  std::uint64_t serial = 0;  ///< Numbers the receives as they are posted, and the early messages.
};

}  // namespace coll::detail
