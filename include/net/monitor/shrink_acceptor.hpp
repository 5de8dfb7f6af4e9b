#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../../detail/state/deadline.hpp"
#include "../socket/connection.hpp"
#include "messages.hpp"
#include "recent_keys.hpp"

namespace coll::detail {

/// What a thread inside `shrink` waits for.
struct shrink_result {
  std::vector<int> survivors;
  std::optional<error> refusal;
  std::atomic<bool> settled{};
};

/// Throws unless the survivors are settled in time. `set_status` passes on how the wait stands.
template <class = void>
void await_decision(const shrink_result& waiting, seconds timeout,
                    const std::function<void(shrink_status)>& set_status) {
  deadline limit(timeout);
  for (bool has_given_up = false; !waiting.settled; sleep_for(std::chrono::milliseconds(1))) {
    limit.advance(clock::now());
    if (limit.turns_overdue() && !has_given_up) set_status(shrink_status::overdue);
    if (!limit.has_passed()) continue;
    if (std::exchange(has_given_up, true)) {
      throw error(errc::timeout, {},
                  "coll: shrink passed its deadline (COLL_TIMEOUT), and the rank that decides "
                  "does not answer");
    }
    set_status(shrink_status::given_up);
    limit = deadline(seconds(1));  // For the coordinator to say who is missing.
  }
  if (waiting.refusal) throw error(*waiting.refusal);
}

/// One rank's side of `shrink`; the coordinator's is `shrink_proposer`.
template <class = void>
class shrink_acceptor {
 public:
  shrink_acceptor(std::size_t job_size, frame_handler tell_coordinator)
      : job_size_(job_size), tell_coordinator_(std::move(tell_coordinator)) {}

  /// This rank has entered `shrink`.
  void start(std::uint64_t communicator, std::uint64_t successor, const rank_list& members,
             const std::shared_ptr<shrink_result>& waiting) {
    round& own = find(communicator, successor);
    own.vote.members = members;
    own.waiting = waiting;
    set_status(successor, shrink_status::waiting);
  }

  /// Does nothing unless this rank is still waiting.
  void set_status(std::uint64_t successor, shrink_status status) {
    round* const own = rounds_.find(successor);
    if (own == nullptr || !own->waiting) return;
    own->vote.status = status;
    send(*own);
  }

  /// Answers a request for this rank's vote.
  void answer(std::uint64_t communicator, std::uint64_t successor, bool has_left) {
    round& own = find(communicator, successor);
    if (has_left && !own.is_decided) own.vote.status = shrink_status::left;
    send(own);
  }

  /// Returns the communicator that has been shrunk, if that is now final.
  std::optional<std::uint64_t> receive(const shrink_decision& made, int coordinator) {
    round& own = rounds_[made.successor];
    own.vote.successor = made.successor;
    if (!made.refusal.text.empty()) {
      refuse(own, made.refusal.as_error());
    } else if (!made.is_final) {
      own.vote.accepted_from = coordinator;
      own.vote.accepted = made.survivors;
      send(own);
    } else if (const std::shared_ptr<shrink_result> waiting = std::exchange(own.waiting, nullptr)) {
      own.is_decided = true;
      finished_.add(made.successor);
      waiting->survivors = made.survivors.members(job_size_);
      waiting->settled = true;
      return own.vote.communicator;
    }
    return std::nullopt;
  }

  /// This rank has destroyed a communicator.
  void leave(std::uint64_t communicator) {
    for (auto& [successor, own] : rounds_) {
      // After a decision its vote must stay as it is, for a new coordinator to decide the same.
      if (own.vote.communicator != communicator || own.is_decided) continue;
      own.vote.status = shrink_status::left;
      send(own);
    }
  }

  void resend() {
    for (const auto& [successor, own] : rounds_) {
      if (own.waiting) send(own);
    }
  }

  void refuse_all(const error& cause) {
    for (auto& [successor, own] : rounds_) refuse(own, cause);
  }

 private:
  struct round {
    shrink_vote vote;
    bool is_decided = false;
    std::shared_ptr<shrink_result> waiting;
  };

  round& find(std::uint64_t communicator, std::uint64_t successor) {
    finished_.trim(rounds_);
    round& own = rounds_[successor];
    own.vote.communicator = communicator;
    own.vote.successor = successor;
    return own;
  }

  void send(const round& own) const { tell_coordinator_(encode(topic::shrink_vote, own.vote)); }

  static void refuse(round& own, const error& cause) {
    const std::shared_ptr<shrink_result> waiting = std::exchange(own.waiting, nullptr);
    if (!waiting) return;
    own.vote.status = shrink_status::absent;
    waiting->refusal = cause;
    waiting->settled = true;
  }

  std::size_t job_size_;
  frame_handler tell_coordinator_;
  int_map<std::uint64_t, round> rounds_;
  recent_keys finished_{32};
};

}  // namespace coll::detail
