#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <source_location>
#include <utility>
#include <vector>

#include "../coll/communicator.hpp"
#include "../coll/policies/all_gather.hpp"
#include "../coll/policies/barrier.hpp"
#include "call_queue.hpp"
#include "call_state.hpp"
#include "courier.hpp"
#include "host_runner.hpp"
#include "parcel_checks.hpp"

namespace coll::detail {

/// What a host communicator is made of.
class host_context final : public host_engine {
 public:
  host_context(std::shared_ptr<job> owner, identity own)
      : state_(std::move(owner), std::move(own)) {
    rank_ = state_.facts().rank;
    size_ = state_.facts().size;
    timeout_ = state_.facts().timeout;
  }
  host_context(const host_context&) = delete;
  host_context& operator=(const host_context&) = delete;

  /// It waits for no peer, so requests that are still running fail.
  ~host_context() override {
    if (!queue_.has_unfinished() && parcels_.is_idle()) return;
    state_.confess(errc::aborted, "destroyed its communicator before its requests had finished");
  }

  template <class Transport>
  static basic_communicator<Transport> make_world(std::shared_ptr<job> owner,
                                                  std::string name = "world") {
    identity world{0, std::move(name), {}, true};
    for (int rank = 0; rank < owner->facts().size; ++rank) world.members.push_back(rank);
    return access::make<Transport>(
        std::make_unique<host_context>(std::move(owner), std::move(world)));
  }

  static host_context& of(const communicator& comm) {
    return static_cast<host_context&>(access::context(comm));
  }

  /// A communicator whose members have settled on it already.
  [[nodiscard]] std::unique_ptr<host_engine> make_part(identity own) const {
    return std::make_unique<host_context>(state_.owner(), std::move(own));
  }

  [[nodiscard]] call_state& state() override { return state_; }
  [[nodiscard]] host_runner& runner() { return runner_; }

  /// A blocking collective takes its turn after the asynchronous ones.
  void run(const host_call& call) override {
    if (!call.queued && !queue_.is_idle()) [[unlikely]] {
      await_queue(call.timeout);
    }
    if (state_.trace() != nullptr) [[unlikely]] {
      return run_traced(call);
    }
    runner_.run(call);
  }

  request defer(std::unique_ptr<deferred_call> call) override {
    state_.throw_if_failed();
    try {
      return request(queue_.push(std::move(call), state_.shared_book()));
    } catch (const std::exception& failure) {
      state_.refuse(errc::resource, concat("could not queue a call: ", failure.what()));
    }
  }

  void exchange(const parcel& outgoing, const parcel& incoming, seconds timeout) override {
    check_parcels(state_, outgoing, incoming);
    parcels_.carry(outgoing, incoming, timeout);
  }

  request start_exchange(const parcel& outgoing, const parcel& incoming, seconds timeout) override {
    check_parcels(state_, outgoing, incoming);
    return request(parcels_.start(outgoing, incoming, timeout));
  }

  [[noreturn]] void refuse(errc code, std::string_view what, const call* shown) override {
    if (shown != nullptr) state_.refuse(code, what, *shown);
    state_.refuse(code, what);
  }

  std::unique_ptr<host_engine> split(int color, int key, std::source_location where) override {
    return split_as<split_call>(color, key, where);
  }

  std::unique_ptr<host_engine> split_by_host(std::source_location where) override {
    return split_as<split_by_host_call>(state_.hosts(false).view().host_of()[rank_], 0, where);
  }

  std::unique_ptr<host_engine> shrink() override {
    const ledger& book = state_.book();
    if (closed_ || book.is_disowned()) state_.throw_failure();
    queue_.drain();
    identity rest{
        mix(mix(book.id(), "shrink"), shrinks_), book.name() + "/shrunk", {}, state_.is_whole()};
    rest.members = state_.owner()->find_survivors(book, rest.id, timeout_);
    ++shrinks_;
    if (std::ranges::count(rest.members, state_.owner()->facts().rank) == 0) {
      throw error(errc::peer_lost, {rank_},
                  concat("coll: the others have shrunk without rank ", rank_));
    }
    return make_part(std::move(rest));
  }

  void abort(std::string_view why) override {
    state_.confess(errc::aborted, concat("aborted: ", why));
  }

  void close(std::source_location where) override {
    if (closed_) return;
    state_.throw_if_failed();
    parcels_.drain();
    no_operator none;
    executor().run<close_call, butterfly, std::byte>({}, none, where);
    closed_ = true;
    if (state_.trace() != nullptr) state_.trace()->flush();
    state_.owner()->announce_close(state_.book().id(), state_.is_whole());
    state_.book().fail({errc::invalid_argument,
                        {rank_},
                        concat("coll: rank ", rank_, " used a closed communicator")});
    runner_.hang_up();
    parcels_.hang_up();
  }

 private:
  struct close_call : barrier_call {
    static constexpr call_rules rules = barrier_call::rules.serving("close");
  };
  struct split_call : all_gather_call {
    static constexpr call_rules rules = all_gather_call::rules.serving("split");
  };
  struct split_by_host_call : all_gather_call {
    static constexpr call_rules rules = all_gather_call::rules.serving("split_by_host");
  };

  host_executor<> executor() { return {*this, timeout_}; }

  [[gnu::noinline]] void run_traced(const host_call& call) {
    const traced_call traced(state_.trace(), state_.book());
    runner_.run(call);
  }

  [[gnu::noinline]] void await_queue(seconds timeout) {
    state_.throw_if_failed();
    state_.hurry(timeout);
    queue_.drain();
    state_.hurry(seconds::max());
  }

  template <class Call>
  std::unique_ptr<host_engine> split_as(int color, int key, std::source_location where) {
    struct wish {
      int color;
      int key;
      int rank;
    };
    const wish own[] = {{color, key, rank_}};
    std::vector<wish> all(static_cast<std::size_t>(size_));
    moving_call<Call, wish, butterfly, decltype((own)), decltype((all))>(executor(), own, all, {},
                                                                         where);
    std::erase_if(all, [color](const wish& each) { return each.color != color; });
    std::ranges::sort(all, {}, [](const wish& each) { return std::pair(each.key, each.rank); });
    const ledger& book = state_.book();
    identity part{mix(mix(book.id(), book.calls()), static_cast<std::uint32_t>(color)),
                  concat(book.name(), "/", book.calls(), ":", color),
                  {}};
    for (const wish& each : all)
      part.members.push_back(book.members()[static_cast<std::size_t>(each.rank)]);
    return make_part(std::move(part));
  }

  call_state state_;
  host_runner runner_{state_};
  bool closed_ = false;
  std::uint64_t shrinks_ = 0;
  // Last, so that their threads stop before the rest goes.
  courier parcels_{state_};
  call_queue queue_;
};

}  // namespace coll::detail
