#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../detail/deadline.hpp"
#include "control.hpp"

namespace coll::detail {

/// What a thread inside `shrink` waits for.
struct petition {
  std::vector<int> survivors;
  std::optional<error> refusal;
  std::atomic<bool> settled{};
};

/// Throws unless the survivors are settled in time. `take` passes on the waiter's stance.
inline void await_decision(const petition& waiting, seconds timeout,
                           const std::function<void(stance)>& take) {
  deadline limit(timeout);
  for (bool has_given_up = false; !waiting.settled; sleep_for(std::chrono::milliseconds(1))) {
    limit.advance(clock::now());
    if (limit.turns_overdue() && !has_given_up) take(stance::overdue);
    if (!limit.has_passed()) continue;
    if (std::exchange(has_given_up, true)) {
      throw error(errc::timeout, {},
                  "coll: shrink passed its deadline (COLL_TIMEOUT), and the rank that decides "
                  "does not answer");
    }
    take(stance::given_up);
    limit = deadline(seconds(1));  // For the hub to say who is missing.
  }
  if (waiting.refusal) throw error(*waiting.refusal);
}

/// One rank's side of `shrink`; the hub's is `electorate`.
class voter {
 public:
  voter(std::size_t job_size, std::function<void(const std::string&)> tell_hub)
      : job_size_(job_size), tell_hub_(std::move(tell_hub)) {}

  void apply(std::uint64_t communicator, std::uint64_t successor, roster members,
             std::shared_ptr<petition> waiting) {
    vote& own = find(communicator, successor);
    own.cast.members = std::move(members);
    own.waiting = std::move(waiting);
    take(successor, stance::willing);
  }

  /// Changes the stance of a rank that is still waiting.
  void take(std::uint64_t successor, stance position) {
    vote& own = votes_.at(successor);
    if (!own.waiting) return;
    own.cast.position = position;
    send(own);
  }

  void answer(std::uint64_t communicator, std::uint64_t successor, bool has_left) {
    vote& own = find(communicator, successor);
    if (has_left && !own.is_decided) own.cast.position = stance::left;
    send(own);
  }

  /// Returns the communicator that has been shrunk, if that is now final.
  std::optional<std::uint64_t> hear(const decision& made, int hub) {
    vote& own = votes_[made.successor];
    own.cast.successor = made.successor;
    if (!made.refusal.text.empty()) {
      refuse(own, made.refusal.as_error());
    } else if (!made.is_final) {
      own.cast.accepted_from = hub;
      own.cast.accepted = made.survivors;
      send(own);
    } else if (const std::shared_ptr<petition> waiting = std::exchange(own.waiting, nullptr)) {
      own.is_decided = true;
      waiting->survivors = made.survivors.members(job_size_);
      waiting->settled = true;
      return own.cast.communicator;
    }
    return std::nullopt;
  }

  /// This rank has destroyed a communicator.
  void leave(std::uint64_t communicator) {
    for (auto& [successor, own] : votes_) {
      // After a decision its ballot must stay as it is, for a new hub to decide the same.
      if (own.cast.communicator != communicator || own.is_decided) continue;
      own.cast.position = stance::left;
      send(own);
    }
  }

  void resend() {
    for (const auto& [successor, own] : votes_) {
      if (own.waiting) send(own);
    }
  }

  void refuse_all(const error& cause) {
    for (auto& [successor, own] : votes_) refuse(own, cause);
  }

 private:
  struct vote {
    ballot cast;
    bool is_decided = false;
    std::shared_ptr<petition> waiting;
  };

  vote& find(std::uint64_t communicator, std::uint64_t successor) {
    vote& own = votes_[successor];
    own.cast.communicator = communicator;
    own.cast.successor = successor;
    return own;
  }

  void send(const vote& own) const { tell_hub_(encode(topic::ballot, own.cast)); }

  static void refuse(vote& own, const error& cause) {
    const std::shared_ptr<petition> waiting = std::exchange(own.waiting, nullptr);
    if (!waiting) return;
    own.cast.position = stance::absent;
    waiting->refusal = cause;
    waiting->settled = true;
  }

  std::size_t job_size_;
  std::function<void(const std::string&)> tell_hub_;
  std::map<std::uint64_t, vote> votes_;
};

}  // namespace coll::detail
