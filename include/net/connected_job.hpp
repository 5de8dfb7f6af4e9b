#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "../detail/job.hpp"
#include "../detail/machine.hpp"
#include "../detail/settings.hpp"
#include "../detail/shortage.hpp"
#include "fork_guard.hpp"
#include "history.hpp"
#include "monitor.hpp"
#include "network.hpp"
#include "rendezvous_guest.hpp"
#include "rendezvous_root.hpp"
#include "route_report.hpp"
#include "start_up_error.hpp"
#include "trace_file.hpp"
#include "transport.hpp"
#include "venue.hpp"

// The models of `job`, and the start-up that makes them.
namespace coll::detail {

/// A single rank needs no socket and no thread.
class lone_job final : public job {
 public:
  explicit lone_job(const settings& given) {
    facts_.cache_bytes = cache_bytes();
    facts_.timeout = given.timeout;
    facts_.trace = open_trace(given);
  }

  [[nodiscard]] const job_facts& facts() const override { return facts_; }
  std::unique_ptr<any_link> try_open(int /*peer*/, std::uint64_t /*channel*/) override {
    throw std::system_error(std::make_error_code(std::errc::not_connected));
  }
  void enrol(std::shared_ptr<ledger> book) override { book->set_announced(); }
  void withdraw(std::shared_ptr<ledger> /*book*/) override {}
  void report_stall() override {}
  void report(ledger& book, const complaint& fault) override {
    book.fail(with_own_history(fault.as_error(), book, 0));
  }
  void announce_close(std::uint64_t /*communicator*/, bool /*is_whole*/) override {}
  std::vector<int> find_survivors(const ledger& book, std::uint64_t /*successor*/,
                                  seconds /*timeout*/) override {
    return book.members();
  }

 private:
  job_facts facts_;
};

template <net::link Link>
class erased_link final : public any_link {
 public:
  explicit erased_link(Link link) : link_(std::move(link)) {}

  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) override {
    return link_.try_send(head, body);
  }
  std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) override {
    return link_.try_receive(head, body);
  }
  void wait(net::direction way, std::chrono::microseconds limit) override {
    link_.wait(way, limit);
  }
  bool closed() override { return link_.closed(); }
  std::span<std::byte> memory() override {
    if constexpr (net::mapped_link<Link>) {
      return link_.memory();
    } else {
      return {};
    }
  }

 private:
  Link link_;
};

/// What ranks that are threads of one process are given by whoever starts them.
struct thread_launch {
  std::shared_ptr<mapping_table> mappings = std::make_shared<mapping_table>();
  std::atomic<bool> cancelled{};  ///< One rank could not start.
};

/// Whether this machine's ranks outnumber the cores that they have between them.
inline bool is_crowded(const std::vector<member_card>& members, const std::string& machine) {
  std::vector<std::string> masks;
  for (const member_card& member : members) {
    if (member.machine == machine) masks.push_back(member.cores);
  }
  const double cores = std::min<double>(count_cores(masks), core_quota());
  return static_cast<double>(masks.size()) > cores;
}

template <net::transport Transport>
class connected_job final : public job {
 public:
  connected_job(const settings& given, venue& place, thread_launch* launch) {
    network_.forced_transport = given.transport;
    network_.link_timeout = std::min(given.connect_timeout, seconds(60));
    network_.mappings = launch ? launch->mappings : std::make_shared<mapping_table>();
    const std::atomic<bool>* const cancelled = launch ? &launch->cancelled : nullptr;
    std::unique_ptr<rendezvous> meeting;
    if (given.rank == 0) {
      meeting = std::make_unique<rendezvous_root>(network_, given, place, cancelled,
                                                  open_door(given, place));
    } else {
      meeting = std::make_unique<rendezvous_guest>(network_, given, place, cancelled);
    }
    try {
      start(*meeting, given, place);
    } catch (...) {
      const error cause = start_up_error(given.rank);
      meeting->abandon(cause);
      throw error(cause);
    }
  }

  [[nodiscard]] const job_facts& facts() const override { return facts_; }

  std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) override {
    auto link = transport_->try_open(peer, channel);
    if (!link) return nullptr;
    return std::make_unique<erased_link<typename Transport::link>>(std::move(*link));
  }

  void enrol(std::shared_ptr<ledger> book) override {
    {
      const std::lock_guard lock(mutex_);
      guarded_.try_emplace(book, *book, in_child_);
    }
    monitor_->enrol(std::move(book));
  }
  void withdraw(std::shared_ptr<ledger> book) override {
    if (::getpid() != process_) return;
    {
      const std::lock_guard lock(mutex_);
      guarded_.erase(book);
    }
    monitor_->withdraw(book);
    if constexpr (requires { transport_->close_channel(book->id()); }) {
      transport_->close_channel(book->id());
      transport_->close_channel(parcel_channel(book->id()));
    }
  }
  void report_stall() override { monitor_->report_stall(); }
  void report(ledger& book, const complaint& fault) override { monitor_->report(book, fault); }
  void announce_close(std::uint64_t communicator, bool is_whole) override {
    monitor_->announce_close(communicator, is_whole);
  }
  std::vector<int> find_survivors(const ledger& book, std::uint64_t successor,
                                  seconds timeout) override {
    return monitor_->find_survivors(book, successor, timeout);
  }

 private:
  descriptor open_door(const settings& given, venue& place) {
    // It could listen all the same, but then the rank 0 that has the name would never hear of it.
    if (place.is_named && is_elsewhere(place.host))
      rendezvous_guest(network_, given, place, nullptr).challenge();
    try {
      return open_venue(place);
    } catch (const error&) {
      if (place.is_named) rendezvous_guest(network_, given, place, nullptr).challenge();
      throw;
    }
  }

  void start(rendezvous& meeting, const settings& given, const venue& place) {
    meeting.meet();
    std::shared_ptr<trace_sink> trace = open_trace(given);
    descriptor socket = network_.listen();
    transport_ = std::make_unique<Transport>(static_cast<net::setup&>(meeting));

    const member_card own{describe_process(),   address::of(socket.get()).bytes(),
                          machine_id(),         affinity_mask(),
                          network_.host_reason, given.silence_timeout.count()};
    std::vector<member_card> members;
    for (const std::string& card : meeting.all_gather(encode(own))) {
      if (!decode(card, members.emplace_back())) throw std::runtime_error("a malformed greeting");
    }
    facts_ = {.rank = given.rank,
              .size = given.size,
              .host_of = {},
              .hosts = 0,
              .crowded = is_crowded(members, own.machine),
              .cache_bytes = cache_bytes(),
              .timeout = given.timeout,
              .tuning = given.tuning,
              .trace = std::move(trace)};
    for (int rank = 0; rank < given.size; ++rank) {
      facts_.host_of.push_back(rank);
      if constexpr (net::mapped_transport<Transport>)
        facts_.host_of.back() = transport_->host_of(rank);
      if (facts_.host_of.back() == rank) ++facts_.hosts;
    }
    meeting.part();  // No rank opens a link before every transport is ready.
    if (given.rank == 0 && given.log == log_level::info) {
      std::fputs(report_routes(given, place.text, facts_, members).c_str(), stderr);
    }
    monitor_ =
        std::make_unique<monitor>(network_, given.rank, std::move(socket), std::move(members),
                                  meeting.lines(), given.log != log_level::error);
  }

  pid_t process_ = ::getpid();
  error in_child_{errc::invalid_argument,
                  {},
                  "coll: this process is a forked child of the one that connected, and cannot use "
                  "its communicators; it may call connect itself"};
  std::mutex mutex_;
  std::map<std::shared_ptr<ledger>, fork_guard> guarded_;
  network network_;
  job_facts facts_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<monitor> monitor_;  // Last, so that its thread stops before the rest goes.
};

/// Throws only coll::error. `known` is the venue, if the settings are not to find it.
template <net::transport Transport>
std::shared_ptr<job> start_job(settings given, venue* known = nullptr,
                               thread_launch* launch = nullptr) {
  if (Transport::name != "auto") given.transport = Transport::name;
  try {
    if (given.size == 1) return std::make_shared<lone_job>(given);
    venue place = known != nullptr ? std::move(*known) : find_venue(given);
    // A forked child has the object but not its thread, and must not speak for its parent.
    return {new connected_job<Transport>(given, place, launch),
            [owner = ::getpid()](const job* made) {
              if (::getpid() == owner) delete made;
            }};
  } catch (...) {
    throw start_up_error(given.rank);
  }
}

}  // namespace coll::detail
