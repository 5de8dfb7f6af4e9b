#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <source_location>
#include <string_view>
#include <utility>
#include <vector>

#include "../call_state.hpp"
#include "call_order.cuh"
#include "fabric.cuh"
#include "runtime.cuh"
#include "watcher.cuh"

namespace coll::detail::device {

/// What a device communicator is made of.
class context {
 public:
  /// Collective. Throws only coll::error.
  static std::unique_ptr<context> make(communicator& comm, std::source_location where) {
    const call_state& parent = access::context(comm).state();
    const meeting ranks(comm, where);
    if (comm.size() > most_ranks) {
      throw error(errc::invalid_argument, {},
                  concat("coll: a device communicator has at most ", most_ranks, " ranks"));
    }
    agree_on_devices(ranks);
    try {
      return std::make_unique<context>(parent, ranks);
    } catch (const runtime_failure& failure) {
      // The others are inside a host call by now, and only failing that will free them.
      parent.confess(errc::cuda, concat("could not set up its device: ", failure.what()));
      parent.throw_failure();
    }
  }

  context(const call_state& parent, const meeting& ranks)
      : state(parent.owner(), {mix(parent.book().id(), parent.book().calls()),
                               parent.book().name() + " (device)", parent.book().members()}),
        shared_links(
            std::make_shared<fabric>(ranks, state, open_links(parent, state.book().id()))) {
    guard_ = std::make_unique<watcher>(state, parent.shared_book(), links);
    state.book().set_executed([status = &links.status()] { return history(*status); });
  }
  context(const context&) = delete;
  context& operator=(const context&) = delete;

  ~context() {
    const device_scope scope(links.device());
    order.drain();
    guard_.reset();
    state.book().set_executed([last = history(links.status())] { return last; });
    links.disconnect(*state.owner());
    // Freeing can wait for a peer's kernel, which may be waiting for this thread.
    if (links.shares_process()) state.owner()->keep(shared_links);
  }

  /// Throws if any call that has run so far has failed.
  void check() const {
    while (guard_->kernels_stopped() && state.book().failure() == nullptr) {
      sleep_for(std::chrono::microseconds(200));
    }
    guard_->inherit_abort();
    state.throw_if_failed();
  }

  call_state state;
  const std::shared_ptr<fabric> shared_links;
  fabric& links = *shared_links;
  call_order order;

 private:
  /// Having no GPU is common, and must leave the host communicator fit for use.
  static void agree_on_devices(const meeting& ranks) {
    struct report {
      char trouble[128];
    } own{};
    try {
      current_device();
    } catch (const runtime_failure& failure) {
      std::string_view(failure.what()).copy(own.trouble, sizeof own.trouble - 1);
    }
    const std::vector<report> all = ranks.gather(own);
    std::vector<int> lacking;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].trouble[0] != '\0') lacking.push_back(static_cast<int>(rank));
    }
    if (lacking.empty()) return;
    throw error(errc::cuda, lacking,
                concat("coll: ", name_ranks(lacking), " cannot use CUDA: ",
                       all[static_cast<std::size_t>(lacking.front())].trouble));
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

  static std::vector<recorded_call> history(status_page& status) {
    std::vector<recorded_call> calls;
    for (const logged_call& each : read_log(status)) calls.push_back(each.entry);
    return calls;
  }

  std::unique_ptr<watcher> guard_;
};

}  // namespace coll::detail::device
