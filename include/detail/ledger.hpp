#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "../coll/error.hpp"
#include "bits.hpp"
#include "signature.hpp"

namespace coll::detail {

struct recorded_call {
  std::uint64_t number = 0;  ///< The first call is #1.
  std::uint64_t hash = 0;    ///< Of this call and all before it.
  call made;
};

/// What a communicator shares with the monitor: its latest calls, and its error once it has one.
/// One thread at a time records; any thread may read, or fail it. Recording takes no lock.
class ledger {
 public:
  static constexpr std::uint64_t depth = 32;

  /// `members` has the job's number for each of the communicator's ranks.
  ledger(std::uint64_t id, std::string name, std::vector<int> members)
      : id_(id), name_(std::move(name)), members_(std::move(members)) {}
  ledger(const ledger&) = delete;
  ledger& operator=(const ledger&) = delete;
  ~ledger() { delete failure_.load(); }

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_acquire); }

  /// Returns the running hash, which every message of the call carries.
  std::uint64_t record(const call& made) {
    const std::uint64_t number = calls_.load(std::memory_order_relaxed) + 1;
    hash_ = mix(hash_, made.hash());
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

  /// The latest calls, oldest first.
  [[nodiscard]] std::vector<recorded_call> recent() const {
    std::vector<recorded_call> found;
    const std::uint64_t last = calls();
    for (std::uint64_t number = last < depth ? 1 : last - depth + 1; number <= last; ++number) {
      const entry& slot = entries_[number % depth];
      const recorded_call copy{number,
                               slot.hash.load(std::memory_order_acquire),
                               {.kind = slot.kind.load(std::memory_order_acquire),
                                .count = slot.count.load(std::memory_order_acquire),
                                .digest = slot.digest.load(std::memory_order_acquire),
                                .root = slot.root.load(std::memory_order_acquire),
                                .line = slot.line.load(std::memory_order_acquire),
                                .file = slot.file.load(std::memory_order_acquire)}};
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

  /// The first failure stands.
  void fail(const error& cause) {
    const error* none = nullptr;
    const auto* copy = new error(cause);
    if (!failure_.compare_exchange_strong(none, copy, std::memory_order_acq_rel)) delete copy;
  }

  /// Whether the other ranks have been told of the failure, so that this one may exit.
  [[nodiscard]] bool announced() const { return announced_.load(std::memory_order_acquire); }
  void set_announced() { announced_.store(true, std::memory_order_release); }

  /// The rank to which a link is slow to open, or -1.
  [[nodiscard]] int opening() const { return opening_; }
  void set_opening(int peer) { opening_ = peer; }

  /// A note for the monitor that call `number` is waiting for `peer`; take_stall() clears it.
  struct stall {
    std::uint32_t number = 0;  ///< The low bits.
    int peer = -1;
  };
  void note_stall(std::uint64_t number, int peer) {
    stall_.store(pack({static_cast<std::uint32_t>(number), peer}));
  }
  stall take_stall() { return bit_cast<stall>(stall_.exchange(pack({}))); }

 private:
  static std::uint64_t pack(stall note) { return bit_cast<std::uint64_t>(note); }

  struct entry {
    std::atomic<std::uint64_t> hash{};
    std::atomic<const call_kind*> kind{};
    std::atomic<std::size_t> count{};
    std::atomic<std::uint64_t> digest{};
    std::atomic<const char*> file{};
    std::atomic<int> root{};
    std::atomic<std::uint32_t> line{};
  };

  std::atomic<const error*> failure_{};
  std::atomic<std::uint64_t> calls_{};
  std::uint64_t hash_ = 0;
  std::array<entry, depth> entries_{};
  std::atomic<bool> announced_{};
  std::atomic<int> opening_{-1};
  std::atomic<std::uint64_t> stall_{pack({})};
  std::uint64_t id_;
  std::string name_;
  std::vector<int> members_;
  mutable std::mutex mutex_;
  std::function<std::vector<recorded_call>()> executed_;
};

}  // namespace coll::detail
