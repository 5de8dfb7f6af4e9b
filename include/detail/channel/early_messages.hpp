#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <vector>

#include "../base/int_map.hpp"
#include "../os/resource_limits.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/deadline.hpp"
#include "../state/pending_waits.hpp"
#include "p2p_transfer.hpp"

namespace coll::detail {

/// A message, or the offer of one, that came before its receive was posted.
struct early_message {
  /// The transfer that fetches the body of a short offer.
  struct fetch : p2p_transfer {
    early_message* message = nullptr;
  };

  p2p_header head{};
  std::uint64_t key = 0;     ///< Its header's.
  std::uint64_t serial = 0;  ///< Orders the early messages of all peers by their arrival.
  bool has_body = false;     ///< It has room for the body, which may still be on its way.
  std::vector<std::byte> body;
  fetch fetching{};
  p2p_transfer* receive = nullptr;  ///< If that was posted while the body was on its way.
  early_message* next = nullptr;
  std::list<early_message>::iterator place;
};

/// One peer's early messages, and the limit on the memory that their bodies take.
///
/// At the limit the sender has to wait. But the program may be unable to go on until a later
/// message has come, or until the send has ended. So if nothing comes or is received for a
/// while, the limit is raised by a step, for as long as the messages are held.
class early_messages {
 public:
  [[nodiscard]] bool has_room() const { return held_ < limit_; }

  [[nodiscard]] unmatched_messages summary() const {
    if (by_tag_.size() == 0) return {};
    const p2p_header& head = all_.front().head;
    return {by_tag_.size(), static_cast<int>(head.tag), head.bytes};
  }

  /// Makes one, which find() finds until it is matched.
  early_message& add(const p2p_header& head, std::uint64_t serial) {
    full_for_ = {};
    if (spare_.empty()) spare_.emplace_back();
    all_.splice(all_.end(), spare_, spare_.begin());
    early_message& made = all_.back();
    made.head = head;
    made.key = head.key();
    made.serial = serial;
    made.has_body = false;
    made.fetching = {{.is_early = true, .key = head.offer, .bytes = head.bytes}, &made};
    made.receive = nullptr;
    made.place = std::prev(all_.end());
    by_tag_.push(made);
    if (head.is() == p2p_header::kind::whole) return give_body(made);
    if (head.bytes <= eager_bytes) short_offers_[head.offer] = &made;
    return made;
  }

  /// The first that a receive matches; null if there is none.
  early_message* find(const p2p_message& receive) {
    if (!receive.has(p2p_flag::any_tag)) return by_tag_.find(receive.key());
    for (early_message& each : all_) {
      if (each.receive == nullptr && !each.head.is_internal()) return &each;
    }
    return nullptr;
  }

  /// It must then be given a receive, or be released.
  void match(const early_message& found) {
    by_tag_.remove(found);
    if (!found.has_body) short_offers_.erase(found.head.offer);
  }

  void release(early_message& used) {
    if (used.has_body) {
      held_ -= cost_of(used);
      full_for_ = {};
    }
    if (spare_.size() < most_spare && spare_.size() * used.body.capacity() < spare_bytes) {
      spare_.splice(spare_.begin(), all_, used.place);
    } else {
      all_.erase(used.place);
    }
    if (limit_ == step || held_ > step / 8) return;
    limit_ = step;
    release_free_memory();
  }

  [[nodiscard]] bool has_short_offers() const { return !short_offers_.empty(); }

  /// Given has_short_offers(): makes room for the first, whose sender can then go on.
  early_message& take_short_offer() {
    return give_body(*short_offers_.take(short_offers_.front().key));
  }

  /// Call now and then while there is no room for what has come. `is_blocked` says that the
  /// application is waiting in this communicator, so that it cannot be about to make room.
  void note_full(clock::time_point now, bool is_blocked) {
    using std::chrono::milliseconds;
    full_for_.advance(now);
    if (full_for_.elapsed() < milliseconds(is_blocked ? 50 : 5000)) return;
    limit_ = held_ + step;
    full_for_ = {};
  }

 private:
  static constexpr std::size_t step = 8 * mebibyte;
  static constexpr std::size_t most_spare = 64;
  static constexpr std::size_t spare_bytes = mebibyte / 2;

  static std::size_t cost_of(const early_message& each) { return sizeof each + each.head.bytes; }

  early_message& give_body(early_message& message) {
    message.body.resize(message.head.bytes);
    message.fetching.what.data = message.body.data();
    message.has_body = true;
    held_ += cost_of(message);
    return message;
  }

  std::list<early_message> all_;  ///< In the order of their arrival.
  std::list<early_message> spare_;
  keyed_queues<early_message> by_tag_;
  int_map<std::uint32_t, early_message*> short_offers_;  ///< By the sender's number.
  std::size_t held_ = 0;
  std::size_t limit_ = step;
  stopwatch full_for_;
};

}  // namespace coll::detail
