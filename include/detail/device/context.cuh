#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <source_location>
#include <string_view>
#include <utility>
#include <vector>

#include "../base/immovable.hpp"
#include "../channel/peer_wait.hpp"
#include "../state/call_state.hpp"
#include "call_order.cuh"
#include "device_settings.cuh"
#include "fabric.cuh"
#include "inspector.cuh"
#include "message_table.cuh"
#include "runtime.cuh"
#include "table_cache.cuh"
#include "watcher.cuh"

namespace coll::detail::device {

/// What a device communicator is made of.
class context : immovable {
 public:
  /// Collective. Throws only coll::error. `read()` gives the settings, or throws.
  template <class Read>
  static std::unique_ptr<context> make(communicator& comm, const Read& read,
                                       std::source_location where) {
    const call_state& parent = access::context(comm).state();
    const setup_channel ranks(comm, where);
    if (comm.size() > most_ranks) {
      throw error(errc::invalid_argument, {},
                  concat("coll: a device communicator has at most ", most_ranks, " ranks"));
    }
    const device_settings settings = agree_to_start(ranks, read);
    try {
      return std::make_unique<context>(access::context(comm), ranks, settings);
    } catch (const runtime_failure& failure) {
      // The others are inside a host call by now, and only failing that will free them.
      parent.report_own_fault(errc::cuda, concat("could not set up its device: ", failure.what()));
      parent.throw_failure();
    }
  }

  context(host_engine& parent, const setup_channel& ranks, const device_settings& settings)
      : state(parent.state().owner(), part_of(parent.state().history(), "device")),
        host(access::make<void>(parent.make_part(part_of(parent.state().history(), "buffers")))),
        shared_links(std::make_shared<fabric>(ranks, state, settings,
                                              open_links(parent.state(), state.history().id()))),
        order(&links.for_kernels().log->finished_blocks, links.own_stream().get(),
              has_spare_queue(links), settings.order_graphs),
        inspector_(std::make_unique<inspector>(state, links)),
        guard_(std::make_unique<watcher>(state, parent.state().shared_history(), links, *inspector_,
                                         settings.on_failure)) {
    state.history().set_executed([this] { return history(); });
  }

  ~context() {
    const device_scope scope(links.device());
    order.drain();
    guard_.reset();
    state.history().set_executed([last = history()] { return last; });
    inspector_.reset();
    links.disconnect(*state.owner());
    // Freeing can wait for a peer's kernel, which may be waiting for this thread.
    if (links.shares_process()) state.owner()->keep(shared_links);
  }

  /// Throws if any call that has run so far has failed.
  void check() const {
    while (guard_->kernels_stopped() && state.history().failure() == nullptr)
      sleep_for(std::chrono::microseconds(200));
    guard_->inherit_abort();
    state.throw_if_failed();
  }

  /// Ends this rank's kernels and fails it with `cause`, and tells no other rank: one that still
  /// needs it finds that it is gone. What it has already sent still arrives.
  void stop(const error& cause) {
    guard_->finish(std::chrono::milliseconds(200));
    state.history().fail(cause);
  }

  call_state state;
  communicator host;  ///< For registering buffers. The caller's own may be busy, or gone.
  const std::shared_ptr<fabric> shared_links;
  fabric& links = *shared_links;
  call_order order;
  table_cache tables;
  table_memory long_tables{links.tables()};
  message_table messages;

 private:
  /// Waiting for a call that has no event holds up one more of the GPU's hardware queues. With the
  /// default of 8, that may be the queue of a thread whose call is the one awaited.
  static bool has_spare_queue(const fabric& routes) {
    const auto queues = parse_integer<int>(variable("CUDA_DEVICE_MAX_CONNECTIONS").text());
    return !routes.shares_streams() || queues.value_or(8) >= 32;
  }

  static identity part_of(const call_history& parent, std::string_view role) {
    return {mix(mix(parent.id(), parent.calls()), role), concat(parent.name(), " (", role, ")"),
            parent.members()};
  }

  /// Having no GPU is common, and must leave the host communicator fit for use. So does a bad
  /// setting.
  template <class Read>
  static device_settings agree_to_start(const setup_channel& ranks, const Read& read) {
    struct report {
      errc code;
      char trouble[252];
    } own{};
    device_settings settings;
    const auto keep = [&](errc code, std::string_view what) {
      own.code = code;
      what.copy(own.trouble, sizeof own.trouble - 1);
    };
    try {
      settings = read();
      current_device();
    } catch (const error& wrong) {
      keep(errc::invalid_argument, std::string_view(wrong.what()).substr(sizeof "coll:"));
    } catch (const runtime_failure& failure) {
      keep(errc::cuda, failure.what());
    }
    const std::vector<report> all = ranks.gather(own);
    const auto first =
        std::ranges::find_if(all, [](const report& each) { return each.code != errc{}; });
    if (first == all.end()) return settings;
    std::vector<int> lacking;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].code == first->code) lacking.push_back(static_cast<int>(rank));
    }
    throw error(first->code, lacking,
                first->code == errc::cuda
                    ? concat("coll: ", name_ranks(lacking), " cannot use CUDA: ", first->trouble)
                    : concat("coll: on rank ", lacking.front(), ", ", first->trouble));
  }

  static std::vector<std::unique_ptr<any_link>> open_links(const call_state& parent,
                                                           std::uint64_t channel) {
    std::vector<std::unique_ptr<any_link>> opened(static_cast<std::size_t>(parent.facts().size));
    deadline limit(parent.facts().timeout);
    for (int peer = 0; peer < parent.facts().size; ++peer) {
      if (peer == parent.facts().rank) continue;
      opened[static_cast<std::size_t>(peer)] = open_link(parent, limit, peer, channel, [] {});
    }
    return opened;
  }

  [[nodiscard]] std::vector<recorded_call> history() const {
    inspector_->refresh();
    std::vector<recorded_call> calls;
    for (const logged_call& each : read_log(links.status())) calls.push_back(each.entry);
    return calls;
  }

  std::unique_ptr<inspector> inspector_;
  std::unique_ptr<watcher> guard_;
};

}  // namespace coll::detail::device
