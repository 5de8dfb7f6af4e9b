#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "../../coll/communicator.hpp"
#include "../../coll/policies/all_gather.hpp"
#include "../../coll/policies/barrier.hpp"
#include "../base/int_map.hpp"
#include "../base/rank_groups.hpp"
#include "../call/p2p_checks.hpp"
#include "../state/call_state.hpp"
#include "call_queue.hpp"
#include "p2p_engine.hpp"
#include "runner.hpp"

namespace coll::detail {

/// What a host communicator is made of.
template <class = void>
class host_context final : public host_engine {
 public:
  host_context(std::shared_ptr<job> owner, identity own)
      : state_(std::move(owner), std::move(own)) {
    rank_ = state_.facts().rank;
    size_ = state_.facts().size;
    timeout_ = state_.facts().timeout;
  }

  /// It waits for no peer, so requests that are still running fail.
  ~host_context() override {
    if (queue_->has_unfinished() || !p2p_.is_idle()) {
      state_.report_own_fault(errc::aborted,
                              "destroyed its communicator before its requests had finished");
    }
    queue_->stop();
  }

  [[nodiscard]] std::unique_ptr<host_engine> make_part(identity own) const override {
    return std::unique_ptr<host_engine>(new host_context(state_.owner(), std::move(own)));
  }

  [[nodiscard]] std::unique_ptr<host_engine> duplicate_for(std::string_view purpose) override {
    const call_history& history = state_.history();
    std::unique_ptr<host_engine> made =
        make_part({mix(mix(history.id(), history.calls()), purpose),
                   concat(history.name(), "/", history.calls(), ":", purpose), history.members()});
    state_.share_failure_with(made->state());
    return made;
  }

  [[nodiscard]] call_state& state() override { return state_; }
  [[nodiscard]] std::shared_ptr<memory_source> heap() const override {
    return state_.owner()->heap();
  }
  void retune(std::shared_ptr<const tuning_table> table) override {
    runner_.retune(std::move(table));
  }

  /// A blocking collective takes its turn after the asynchronous ones.
  [[gnu::flatten]] void run(const host_call& call) override {
    if (!call.queued && !queue_->is_idle()) [[unlikely]] {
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
      return request(queue_->push(std::move(call), state_));
    } catch (const std::exception& failure) {
      state_.refuse(errc::resource, concat("could not queue a call: ", failure.what()));
    }
  }

  [[nodiscard]] bool try_take_turn() override { return queue_->try_take_turn(); }
  void end_turn() override { queue_->end_turn(); }

  message_status exchange(const p2p_message& outgoing, const p2p_message& incoming,
                          seconds timeout) override {
    check_messages(state_, outgoing, incoming);
    return p2p_.run_blocking(outgoing, incoming, timeout);
  }

  request start_exchange(const p2p_message& outgoing, const p2p_message& incoming,
                         seconds timeout) override {
    check_messages(state_, outgoing, incoming);
    return p2p_.start(outgoing, incoming, timeout);
  }

  std::optional<message_status> try_probe(const p2p_message& probe) override {
    check_messages(state_, {}, probe);
    return p2p_.try_probe(probe);
  }

  [[noreturn]] void refuse(errc code, std::string_view what, const call* shown) override {
    if (shown != nullptr) state_.refuse(code, what, *shown);
    state_.refuse(code, what);
  }

  std::unique_ptr<host_engine> split(int color, int key, call_site where) override {
    return split_as<split_call>(color, key, where);
  }

  std::unique_ptr<host_engine> split_by_host(call_site where) override {
    return split_as<split_by_host_call>(state_.facts().local_group, 0, where);
  }

  std::unique_ptr<host_engine> shrink() override {
    const call_history& history = state_.history();
    if (closed_ || history.is_disowned()) state_.throw_failure();
    queue_->drain();
    identity rest{mix(mix(history.id(), "shrink"), shrinks_),
                  history.name() + "/shrunk",
                  {},
                  state_.is_whole()};
    rest.members = state_.owner()->find_survivors(history, rest.id, timeout_);
    ++shrinks_;
    if (!contains(rest.members, state_.owner()->facts().rank)) {
      throw error(errc::peer_lost, {rank_},
                  concat("coll: the others have shrunk without rank ", rank_));
    }
    return make_part(std::move(rest));
  }

  void abort(std::string_view why) override {
    state_.report_own_fault(errc::aborted, concat("aborted: ", why));
  }

  void close(call_site where) override {
    if (closed_) return;
    state_.throw_if_failed();
    p2p_.drain();
    no_operator none;
    executor().template run<close_call, butterfly, std::byte>({}, none, where);
    closed_ = true;
    if (state_.trace() != nullptr) state_.trace()->flush();
    state_.owner()->announce_close(state_.history().id(), state_.is_whole());
    state_.history().fail({errc::invalid_argument,
                           {rank_},
                           concat("coll: rank ", rank_, " used a closed communicator")});
    runner_.hang_up();
    p2p_.hang_up();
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
    const traced_call traced(state_.trace(), state_.history());
    runner_.run(call);
  }

  [[gnu::noinline]] void await_queue(seconds timeout) {
    state_.throw_if_failed();
    state_.limit_queue(timeout);
    queue_->drain();
    state_.limit_queue(seconds::max());
  }

  template <class Call>
  std::unique_ptr<host_engine> split_as(int color, int key, call_site where) {
    struct wish {
      int color;
      int key;
      int rank;
    };
    wish own{color, key, rank_};
    std::vector<wish> all(static_cast<std::size_t>(size_));
    const arguments given{{reinterpret_cast<std::byte*>(&own), 1},
                          {reinterpret_cast<std::byte*>(all.data()), all.size()}};
    no_operator none;
    executor().template run<Call, butterfly, wish>(given, none, where);
    int_map<int, std::vector<int>> by_key;
    for (const wish& each : all) {
      if (each.color == color) by_key[each.key].push_back(each.rank);
    }
    const call_history& history = state_.history();
    identity part{mix(mix(history.id(), history.calls()), static_cast<std::uint32_t>(color)),
                  concat(history.name(), "/", history.calls(), ":", color),
                  {}};
    for (const auto& [order, ranks] : by_key) {
      for (const int rank : ranks)
        part.members.push_back(history.members()[static_cast<std::size_t>(rank)]);
    }
    return make_part(std::move(part));
  }

  call_state state_;
  host_runner runner_{state_};
  bool closed_ = false;
  std::uint64_t shrinks_ = 0;
  std::shared_ptr<call_queue> queue_ = std::make_shared<call_queue>();
  p2p_engine p2p_{state_};  // Last, so that its thread stops before the rest goes.
};

}  // namespace coll::detail
