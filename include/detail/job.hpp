#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "../coll/error.hpp"
#include "../net/transport.hpp"
#include "bits.hpp"
#include "deadline.hpp"
#include "ledger.hpp"
#include "trace.hpp"

// The line between the calls and the network. Everything that needs Asio is on its far side.
namespace coll::detail {

struct tuning_table;

/// Any model of net::link. A system call follows most of these, so the indirection is free; shared
/// memory is asked for once and then used directly.
class any_link {
 public:
  any_link() = default;
  any_link(const any_link&) = delete;
  any_link& operator=(const any_link&) = delete;
  virtual ~any_link() = default;

  virtual std::size_t try_send(std::span<const std::byte> head,
                               std::span<const std::byte> body) = 0;
  virtual std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) = 0;
  virtual void wait(net::direction way, std::chrono::microseconds limit) = 0;
  virtual bool closed() = 0;
  virtual std::span<std::byte> memory() = 0;
};

/// One rank's view of a fault, in its communicator's numbers. The monitor weighs it against the
/// other ranks' histories.
struct complaint {
  std::uint64_t communicator = 0;
  errc code = errc::aborted;
  int suspect = 0;
  std::uint64_t call = 0;  ///< 0 for a point-to-point call.
  /// The rank knows the fault to be its own, and there is nothing to weigh.
  bool confession = false;
  /// The whole message, should nothing better be found.
  std::string text;
  /// Where two ranks disagree and neither is the majority, the other one.
  int partner = -1;
  int witness = -1;  ///< Who saw it.

  [[nodiscard]] error as_error() const {
    if (partner < 0 || partner == suspect) return {code, {suspect}, text};
    return {code, {smaller(suspect, partner), larger(suspect, partner)}, text};
  }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.code, self.suspect, self.call, self.confession, self.text,
         self.partner, self.witness);
  }
};

/// A communicator's collectives go by the channel with its id, and its other messages by this one.
constexpr std::uint64_t parcel_channel(std::uint64_t id) { return mix(id, "point to point"); }

/// What the ranks settled at start-up, in the numbers of the job or of one of its communicators.
struct job_facts {
  int rank = 0;
  int size = 1;
  std::vector<int> host_of{0};  ///< For each rank, a label that it shares with those on its host.
  int hosts = 1;
  bool crowded = false;         ///< This machine has more ranks than cores for them.
  std::size_t cache_bytes = 0;  ///< Of one level-3 cache, or 0 if unknown.
  seconds timeout{};
  std::shared_ptr<const tuning_table> tuning{};
  std::shared_ptr<trace_sink> trace{};  ///< Null unless COLL_TRACE is set.
};

/// One rank's part in a job: its transport and its monitor. Any thread may call it.
class job {
 public:
  job() = default;
  job(const job&) = delete;
  job& operator=(const job&) = delete;
  virtual ~job() = default;

  [[nodiscard]] virtual const job_facts& facts() const = 0;
  /// To a rank of the job. Null until the link is open. Throws std::system_error if it never will
  /// be.
  virtual std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) = 0;
  /// Lets the monitor read a communicator's history, and fail it.
  virtual void enrol(std::shared_ptr<ledger> book) = 0;
  /// The communicator is gone: its links close, and the monitor keeps only its last calls.
  virtual void withdraw(std::shared_ptr<ledger> book) = 0;
  /// Says that a ledger has news of a wait, which has the ranks' histories compared. It does not
  /// allocate.
  virtual void report_stall() = 0;
  /// Asks for a verdict, which arrives in the ledger.
  virtual void report(ledger& book, const complaint& fault) = 0;
  /// If it is the whole job's, this lets the others know, before it returns, that this process may
  /// now end without dying.
  virtual void announce_close(std::uint64_t communicator, bool is_whole) = 0;
  /// Collective over a communicator's members that are left: which those are. `successor` tells
  /// this agreement from all others. Throws coll::error.
  virtual std::vector<int> find_survivors(const ledger& book, std::uint64_t successor,
                                          seconds timeout) = 0;

  /// Holds on to something until the job ends.
  void keep(std::shared_ptr<void> thing) {
    const std::lock_guard lock(mutex_);
    kept_.push_back(std::move(thing));
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace coll::detail
