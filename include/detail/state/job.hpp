#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "../../coll/error.hpp"
#include "../../net/transport.hpp"
#include "../base/bits.hpp"
#include "../base/immovable.hpp"
#include "../base/location.hpp"
#include "../os/descriptor.hpp"
#include "../os/fork_guard.hpp"
#include "any_link.hpp"
#include "call_history.hpp"
#include "deadline.hpp"
#include "shared_heap.hpp"
#include "trace_sink.hpp"

// The interface between the calls and the network. Everything that needs Asio is behind it.
namespace coll::detail {

struct tuning_table;

/// One rank's view of a fault, in its communicator's numbers. The monitor weighs it against the
/// other ranks' histories.
struct fault_report {
  std::uint64_t communicator = 0;
  errc code = errc::aborted;
  int suspect = 0;
  std::uint64_t call = 0;  ///< 0 for a point-to-point call.
  /// The rank knows the fault to be its own, and there is nothing to weigh.
  bool is_own_fault = false;
  /// The whole message, should nothing better be found.
  std::string text;
  /// Where the fault lies between two ranks, the other one.
  int partner = -1;
  int reporter = -1;  ///< Who saw it.
  /// It waited for a message from any rank. The suspect is then the reporter, for want of another.
  bool awaits_any = false;

  [[nodiscard]] error as_error() const {
    if (partner < 0 || partner == suspect) return {code, {suspect}, text};
    return {code, {smaller(suspect, partner), larger(suspect, partner)}, text};
  }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.code, self.suspect, self.call, self.is_own_fault, self.text,
         self.partner, self.reporter, self.awaits_any);
  }
};

/// A communicator's collectives go by the channel with its id, and its other messages by this one.
constexpr std::uint64_t p2p_channel_id(std::uint64_t id) { return mix(id, "point to point"); }

/// What the ranks settled at start-up, in the numbers of the job or of one of its communicators.
struct job_facts {
  int rank = 0;
  int size = 1;
  std::vector<int> host_of{0};  ///< For each rank, a label that it shares with those on its host.
  std::vector<location> places{{}};  ///< The same, with its NUMA node and cache.
  int hosts = 1;
  int local_group = 0;  ///< A label that this rank shares with those that could share its memory.
  bool is_one_machine = true;          ///< All the job's ranks could share memory.
  bool crowded = false;                ///< This machine has more ranks than cores for them.
  bool has_one_core_each = false;      ///< It has exactly as many.
  bool prefers_long_messages = false;  ///< Every rank of the job says that long_messages_pay().
  std::size_t cache_bytes = 0;         ///< Of one level-3 cache, or 0 if unknown.
  seconds timeout{};
  std::shared_ptr<const tuning_table> tuning{};
  std::shared_ptr<trace_sink> trace{};  ///< Null unless COLL_TRACE is set.
};

/// One rank's part in a job: its transport and its monitor. Any thread may call it.
class job : immovable {
 public:
  virtual ~job() = default;

  [[nodiscard]] virtual const job_facts& facts() const = 0;
  /// To a rank of the job. Null until the link is open. Throws std::system_error if it never will
  /// be.
  virtual std::unique_ptr<any_link> try_open(int peer, std::uint64_t communicator,
                                             std::uint64_t channel) = 0;
  /// The ranks of the job that have opened a link to this one on a channel since the last call. A
  /// rank may come twice.
  virtual std::vector<int> take_callers(std::uint64_t /*channel*/) { return {}; }
  /// Sees to it that this rank will be among a peer's callers. Unless the result is null, the link
  /// must not be used until it is true.
  virtual std::shared_ptr<const std::atomic<bool>> introduce(int /*peer*/,
                                                             std::uint64_t /*channel*/) {
    return nullptr;
  }
  /// UCX's transport and device for the links to a rank of the job; empty if UCX has none of them.
  [[nodiscard]] virtual std::string rdma_route(int /*peer*/) const { return {}; }
  /// Maps shared memory of that size. Throws std::system_error.
  virtual std::shared_ptr<mapping> map(const descriptor& /*file*/, std::size_t /*bytes*/) {
    return nullptr;
  }
  /// Lets the monitor read a communicator's history, and fail it. While the guard lives, the
  /// communicator fails in any child that is forked.
  virtual fork_guard add_communicator(const std::shared_ptr<call_history>& history) = 0;
  /// The communicator is gone: its links close, and the monitor keeps only its last calls.
  virtual void remove_communicator(const std::shared_ptr<call_history>& history) = 0;
  /// Tells the monitor that a wait has been posted in a call history, so that the ranks' histories
  /// are compared. It does not allocate.
  virtual void report_stall() = 0;
  /// Asks for a diagnosis, which arrives in the call history.
  virtual void report(call_history& history, const fault_report& fault) = 0;
  /// If the communicator is the whole job's, this tells the other ranks, before it returns, not to
  /// count this process's exit as a death.
  virtual void announce_close(std::uint64_t communicator, bool is_whole) = 0;
  /// Collective over a communicator's members that are left: which those are. `successor` tells
  /// this agreement from all others. Throws coll::error.
  virtual std::vector<int> find_survivors(const call_history& history, std::uint64_t successor,
                                          seconds timeout) = 0;

  [[nodiscard]] const std::shared_ptr<shared_heap>& heap() const { return heap_; }

  /// Holds on to something until the job ends.
  void keep(std::shared_ptr<void> thing) {
    const std::lock_guard lock(mutex_);
    kept_.push_back(std::move(thing));
  }

 private:
  std::shared_ptr<shared_heap> heap_ = std::make_shared<shared_heap>();
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace coll::detail
