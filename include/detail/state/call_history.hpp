#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../../coll/error.hpp"
#include "../base/immovable.hpp"
#include "pending_waits.hpp"
#include "signature.hpp"

namespace coll::detail {

struct recorded_call {
  std::uint64_t number = 0;  ///< The first call is #1.
  std::uint64_t hash = 0;    ///< Of this call and all before it.
  call made;
};

/// What a communicator shares with the monitor: its latest calls, and its error once it has one.
/// One thread at a time records; any thread may read, or fail it. Recording takes no lock.
class call_history : immovable {
 public:
  static constexpr std::uint64_t depth = 32;

  /// `members` has the job's number for each of the communicator's ranks.
  call_history(std::uint64_t id, std::string name, std::vector<int> members)
      : id_(id), name_(std::move(name)), members_(std::move(members)) {}

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  /// Of a rank of the job; -1 if it is not a member.
  [[nodiscard]] int rank_of(int member) const {
    for (std::size_t rank = 0; rank < members_.size(); ++rank) {
      if (members_[rank] == member) return static_cast<int>(rank);
    }
    return -1;
  }
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_acquire); }

  /// `hash` is the call's own. Returns the running hash, which every message of the call carries.
  std::uint64_t record(const call& made, std::uint64_t hash) {
    const std::uint64_t number = calls_.load(std::memory_order_relaxed) + 1;
    hash_ = mix(hash_, hash);
    // Each release pairs with an acquire in recent(): who sees a new field sees the count of calls
    // that came before it too, and so knows that the entry is being overwritten.
    entry& slot = entries_[number % depth];
    slot.hash.store(hash_, std::memory_order_release);
    slot.kind.store(made.kind, std::memory_order_release);
    slot.count.store(made.count, std::memory_order_release);
    slot.digest.store(made.digest, std::memory_order_release);
    slot.root.store(made.root, std::memory_order_release);
    slot.file.store(made.file, std::memory_order_release);
    slot.line.store(made.line, std::memory_order_release);
    calls_.store(number, std::memory_order_release);
    return hash_;
  }

  /// For the thread that records, once it has.
  [[nodiscard]] call latest() const { return entries_[calls() % depth].read(); }

  /// The latest calls, oldest first.
  [[nodiscard]] std::vector<recorded_call> recent() const {
    std::vector<recorded_call> found;
    const std::uint64_t last = calls();
    for (std::uint64_t number = last < depth ? 1 : last - depth + 1; number <= last; ++number) {
      const entry& slot = entries_[number % depth];
      const recorded_call copy{number, slot.hash.load(std::memory_order_acquire), slot.read()};
      if (calls() + 1 < number + depth) found.push_back(copy);
    }
    return found;
  }

  /// The latest calls that have begun to run, which is what ranks compare. On the host those are
  /// the recent ones; on a device they lag behind, and a graph repeats them.
  [[nodiscard]] std::vector<recorded_call> executed() const {
    const std::lock_guard lock(mutex_);
    return executed_ ? executed_() : recent();
  }

  void set_executed(std::function<std::vector<recorded_call>()> source) {
    const std::lock_guard lock(mutex_);
    executed_ = std::move(source);
  }

  /// Null while all is well. The acquire pairs with the release in fail().
  [[nodiscard]] const error* failure() const { return failure_.load(std::memory_order_acquire); }

  /// The first failure stands, though it takes the history from a later one if it has none.
  void fail(const error& cause) {
    std::unique_lock lock(mutex_);
    if (!first_) {
      failure_.store(&first_.emplace(cause), std::memory_order_release);
    } else if (!with_history_ && first_->history().size() < cause.history().size()) {
      with_history_.emplace(first_->code(), first_->ranks(), first_->what(), cause.history());
      failure_.store(&*with_history_, std::memory_order_release);
    } else {
      return;
    }
    const std::vector<std::weak_ptr<call_history>> others = dependents_;
    lock.unlock();  // They may pass it back.
    for (const std::weak_ptr<call_history>& each : others) {
      if (const std::shared_ptr<call_history> other = each.lock()) other->fail(cause);
    }
  }

  /// `other` gets the failure that this has, or will have.
  void pass_failure_to(const std::shared_ptr<call_history>& other) {
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(dependents_, [](const auto& each) { return each.expired(); });
      dependents_.emplace_back(other);
    }
    if (const error* const cause = failure()) other->fail(*cause);
  }

  /// Those that get its failure.
  [[nodiscard]] std::vector<std::weak_ptr<call_history>> dependents() const {
    const std::lock_guard lock(mutex_);
    return dependents_;
  }

  /// For a forked child, which can take no lock. `cause` must outlive the call history.
  void disown(const error& cause) {
    disowned_ = true;
    failure_ = &cause;
  }
  [[nodiscard]] bool is_disowned() const { return disowned_; }

  /// Whether the other ranks have been told of the failure, so that this one may exit.
  [[nodiscard]] bool announced() const { return announced_.load(std::memory_order_acquire); }
  void set_announced() { announced_.store(true, std::memory_order_release); }

  /// The rank to which a link is slow to open, or -1.
  [[nodiscard]] int opening() const { return opening_; }
  void set_opening(int peer) { opening_ = peer; }

  /// Whether this rank is in `close`, and will send no more point-to-point messages.
  [[nodiscard]] bool is_closing() const { return closing_; }
  void set_closing() { closing_ = true; }

  /// Whether every other rank is known to be closing or to have left. What they sent before may
  /// still be on its way.
  [[nodiscard]] bool has_no_senders() const { return no_senders_; }
  void set_no_senders() { no_senders_ = true; }

  [[nodiscard]] pending_waits& waits() { return waits_; }

 private:
  struct entry {
    std::atomic<std::uint64_t> hash{};
    std::atomic<const call_kind*> kind{};
    std::atomic<std::size_t> count{};
    std::atomic<std::uint64_t> digest{};
    std::atomic<const char*> file{};
    std::atomic<int> root{};
    std::atomic<std::uint32_t> line{};

    [[nodiscard]] call read() const {
      return {.kind = kind.load(std::memory_order_acquire),
              .count = count.load(std::memory_order_acquire),
              .digest = digest.load(std::memory_order_acquire),
              .root = root.load(std::memory_order_acquire),
              .line = line.load(std::memory_order_acquire),
              .file = file.load(std::memory_order_acquire)};
    }
  };

  std::atomic<const error*> failure_{};
  std::atomic<std::uint64_t> calls_{};
  std::uint64_t hash_ = 0;
  std::array<entry, depth> entries_{};
  std::atomic<bool> announced_{};
  std::atomic<int> opening_{-1};
  std::atomic<bool> disowned_{};
  std::atomic<bool> closing_{};
  std::atomic<bool> no_senders_{};
  pending_waits waits_;
  std::optional<error> first_;
  std::optional<error> with_history_;
  std::uint64_t id_;
  std::string name_;
  std::vector<int> members_;
  mutable std::mutex mutex_;
  std::function<std::vector<recorded_call>()> executed_;
  std::vector<std::weak_ptr<call_history>> dependents_;
};

}  // namespace coll::detail
