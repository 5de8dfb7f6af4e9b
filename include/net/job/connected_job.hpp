#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../../detail/base/cpu.hpp"
#include "../../detail/os/machine.hpp"
#include "../../detail/trace/trace_writer.hpp"
#include "../bootstrap/rendezvous_client.hpp"
#include "../bootstrap/rendezvous_root.hpp"
#include "../monitor/monitor.hpp"
#include "../socket/host_finder.hpp"
#include "../socket/rdma_source.hpp"
#include "any_transport.hpp"
#include "crowding.hpp"
#include "route_report.hpp"

namespace coll::detail {

/// What ranks that are threads of one process have in common.
struct thread_launch {
  std::shared_ptr<mapping_table<>> mappings;
  std::atomic<bool> cancelled{};  ///< One rank could not start.

  /// By rank. They are made before any thread runs, so that none frees a descriptor meanwhile.
  int_map<int, std::unique_ptr<network>> networks{};
};

/// One rank's part in a job of several: it meets the others, and owns the transport and the
/// monitor.
template <class = void>
class connected_job final : public job {
 public:
  /// `launch` is null unless the ranks are threads.
  connected_job(const transport_kind& transport, const settings& given, root_endpoint root,
                thread_launch* launch)
      : own_network_(launch ? launch->networks.at(given.rank).release() : new network) {
    const default_float_environment own;
    network_.forced_transport = given.transport;
    network_.warns = given.log != log_level::error;
    network_.mappings = launch ? launch->mappings : std::make_shared<mapping_table<>>();
    const std::atomic<bool>* const cancelled = launch ? &launch->cancelled : nullptr;
    if (given.rank == 0) {
      rendezvous_root<> meeting(network_, given, root, cancelled, listen_as_root(given, root));
      start(meeting, transport, given, root);
    } else {
      rendezvous_client<> meeting(network_, given, root, cancelled);
      start(meeting, transport, given, root);
    }
  }

  [[nodiscard]] const job_facts& facts() const override { return facts_; }

  std::unique_ptr<any_link> try_open(int peer, std::uint64_t communicator,
                                     std::uint64_t channel) override {
    std::unique_ptr<any_link> link = transport_->try_open(peer, channel);
    if (!link || !link->memory().empty()) return link;
    const std::shared_ptr<link_meter> meter(new link_meter{communicator, channel, peer});
    monitor_->watch(meter);
    link->set_meter(meter);
    return link;
  }

  std::vector<int> take_callers(std::uint64_t channel) override {
    return network_.callers.take(channel);
  }

  std::shared_ptr<const std::atomic<bool>> introduce(int peer, std::uint64_t channel) override {
    return transport_->lists_callers() ? nullptr : monitor_->introduce(peer, channel);
  }

  [[nodiscard]] std::string rdma_route(int peer) const override {
    return network_.rdma != nullptr ? network_.rdma->route(peer) : "";
  }

  std::shared_ptr<mapping> map(const descriptor& file, std::size_t bytes) override {
    return network_.mappings->map(file, bytes);
  }

  fork_guard add_communicator(const std::shared_ptr<call_history>& history) override {
    fork_guard guard([this, own = history.get()] { own->disown(in_child_); });
    monitor_->add_communicator(history);
    return guard;
  }
  void remove_communicator(const std::shared_ptr<call_history>& history) override {
    if (process_id() != process_) return;
    monitor_->remove_communicator(history);
    transport_->close_channel(history->id());
    transport_->close_channel(p2p_channel_id(history->id()));
    post_to(network_.io, [this, id = history->id()] {
      for (const std::uint64_t channel : {id, p2p_channel_id(id)}) network_.callers.take(channel);
    });
  }
  void report_stall() override { monitor_->report_stall(); }
  void report(call_history& history, const fault_report& fault) override {
    monitor_->report(history, fault);
  }
  void announce_close(std::uint64_t communicator, bool is_whole) override {
    monitor_->announce_close(communicator, is_whole);
  }
  std::vector<int> find_survivors(const call_history& history, std::uint64_t successor,
                                  seconds timeout) override {
    return monitor_->find_survivors(history, successor, timeout);
  }

 private:
  descriptor listen_as_root(const settings& given, root_endpoint& root) {
    const auto look_for_other_root = [&] {
      rendezvous_client<>(network_, given, root, nullptr).report_duplicate_root();
    };
    // It could listen all the same, but then the rank 0 that has the name would never hear of it.
    if (root.is_named && is_elsewhere(root.host)) look_for_other_root();
    try {
      return listen_at(root);
    } catch (const error&) {
      if (root.is_named) look_for_other_root();
      throw;
    }
  }

  [[nodiscard]] location locate_self(const settings& given, const std::string& cores) const {
    if (!given.topology) return locate_cores(cores);
    const auto own = facts_.host_of.begin() + given.rank;
    return given.topology->place(*own,
                                 static_cast<int>(std::count(facts_.host_of.begin(), own, *own)));
  }

  /// If it fails, it tells the other ranks why.
  void start(rendezvous<>& meeting, const transport_kind& transport, const settings& given,
             const root_endpoint& root) try {
    meeting.meet();
    facts_ = {.rank = given.rank,
              .size = given.size,
              .host_of = {},
              .places = {},
              .hosts = 0,
              .cache_bytes = cache_bytes(),
              .timeout = given.timeout,
              .tuning = given.tuning,
              .trace = open_trace(given)};
    descriptor socket = network_.listen();
    transport_ = transport.make(meeting);

    for (int rank = 0; rank < given.size; ++rank) {
      facts_.host_of.push_back(transport_->host_of(rank));
      if (facts_.host_of.back() == rank) ++facts_.hosts;
    }
    const bool knows_hosts = given.transport == "auto" || facts_.hosts < given.size;
    const std::vector<int> groups = knows_hosts ? facts_.host_of : find_hosts(meeting);
    facts_.local_group = groups[static_cast<std::size_t>(given.rank)];
    facts_.is_one_machine = std::count(groups.begin(), groups.end(), 0) == given.size;

    const std::vector<cpu_quota> quotas = cpu_quotas();
    member_info own{describe_process(),   address::of(socket.get()).bytes(),
                    machine_id(),         affinity_mask(),
                    network_.host_reason, given.silence_timeout.count()};
    for (const cpu_quota& each : quotas) own.quotas.push_back(each.group);
    const location here = locate_self(given, own.cores);
    own.numa_node = here.numa_node;
    own.cache = here.cache;
    own.prefers_long_messages = facts_.prefers_long_messages = long_messages_pay();
    member_table members;
    for (const std::string& info : meeting.all_gather(encode(own))) {
      member_info& next = members.append();
      if (!decode(info, next)) throw std::runtime_error("a malformed greeting");
      facts_.places.push_back({facts_.host_of[facts_.places.size()], next.numa_node, next.cache});
      facts_.prefers_long_messages &= next.prefers_long_messages;
    }
    facts_.crowded = is_crowded(members, own.machine, quotas);
    facts_.has_one_core_each = spare_cores(members, own.machine) == 0;
    // A little longer than the silence timeout, so that a rank that is silent is reported as such.
    network_.link_timeout =
        std::min(given.connect_timeout, heartbeat::of(members).timeout + seconds(0.5));
    meeting.finish();  // No rank opens a link before every transport is ready.
    if (given.rank == 0 && given.log == log_level::info) {
      const std::string rdma = network_.rdma != nullptr ? network_.rdma->describe_routes() : "";
      std::fputs(report_routes(given, root.text, facts_, members, rdma).c_str(), stderr);
    }
    monitor_ =
        std::make_unique<monitor<>>(network_, given.rank, std::move(socket), std::move(members),
                                    meeting.connections(), given.log != log_level::error);
  } catch (...) {
    const error cause = start_up_error(given.rank);
    meeting.abandon(cause);
    throw error(cause);
  }

  int process_ = process_id();
  error in_child_{errc::invalid_argument,
                  {},
                  "coll: this process is a forked child of the one that connected, and cannot use "
                  "its communicators; it may call connect itself"};
  std::unique_ptr<network> own_network_;
  network& network_ = *own_network_;
  job_facts facts_;
  std::unique_ptr<any_transport> transport_;
  std::unique_ptr<monitor<>> monitor_;  // Last, so that its thread stops before the rest goes.
};

}  // namespace coll::detail
