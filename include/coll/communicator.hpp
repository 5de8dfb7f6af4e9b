#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <memory>
#include <source_location>
#include <string_view>
#include <utility>
#include <vector>

#include "../detail/collective_call.hpp"
#include "../detail/host_executor.hpp"
#include "error.hpp"
#include "policies/all_gather.hpp"
#include "policies/barrier.hpp"

namespace coll {

/// A deadline that does not pass.
inline constexpr std::chrono::duration<double> never{std::numeric_limits<double>::infinity()};

namespace detail {

struct access;

struct close_call : barrier_call {
  static constexpr call_rules rules = barrier_call::rules.serving("close");
};

struct split_call : all_gather_call {
  static constexpr call_rules rules = all_gather_call::rules.serving("split");
};

struct split_by_host_call : all_gather_call {
  static constexpr call_rules rules = all_gather_call::rules.serving("split_by_host");
};

[[noreturn, gnu::cold]] inline void refuse_moved_from() {
  throw error(errc::invalid_argument, {}, "coll: this communicator has been moved from");
}

}  // namespace detail

/// One rank's handle on a group of ranks; `connect` and `run` make them. It serves one
/// collective at a time. Destroying it waits for no peer: what it has sent stays deliverable, and
/// only a call that needs more from it throws `peer_lost`.
class communicator {
 public:
  [[nodiscard]] int rank() const { return context().facts.rank; }
  [[nodiscard]] int size() const { return context().facts.size; }

  /// As a call's first argument: this communicator, with another deadline.
  [[nodiscard]] auto within(std::chrono::duration<double> timeout) {
    return detail::host_executor<>(context(), timeout);
  }

  /// As a call's first argument: this communicator, with an algorithm.
  template <class Algo>
  [[nodiscard]] auto with(Algo algorithm) {
    return executor().with(algorithm);
  }

  /// As a call's first argument: the call returns a `request`, and runs in the background.
  [[nodiscard]] auto async() { return executor().async(); }

  /// Collective: a communicator of the ranks that give this `color`, in order of their `key` and
  /// then of their rank here. It may outlive this one, and be used from another thread.
  [[nodiscard]] communicator split(int color, int key = 0,
                                   std::source_location where = std::source_location::current()) {
    return split_as<detail::split_call>(color, key, where);
  }

  /// The same for the ranks that share memory with this one.
  [[nodiscard]] communicator split_by_host(
      std::source_location where = std::source_location::current()) {
    const int host = context().state.hosts(false).view().host_of()[rank()];
    return split_as<detail::split_by_host_call>(host, 0, where);
  }

  /// From any thread: every rank's current and later calls throw `aborted`, with the reason.
  void abort(std::string_view why) {
    context().state.confess(errc::aborted, detail::concat("aborted: ", why));
  }

  /// Collective over the ranks that are left, as a rule after an error: a new communicator of them,
  /// in their order here. All that return agree on its members. It throws `peer_lost` unless they
  /// are a majority of the ranks not known to have exited.
  [[nodiscard]] communicator shrink() {
    const detail::call_state& state = context().state;
    const detail::ledger& book = state.book();
    if (closed_ || book.is_disowned()) state.throw_failure();
    context_->queue.drain();
    detail::identity rest{detail::mix(detail::mix(book.id(), "shrink"), shrinks_),
                          book.name() + "/shrunk",
                          {},
                          state.is_whole()};
    rest.members = state.owner()->find_survivors(book, rest.id, state.facts().timeout);
    ++shrinks_;
    if (std::ranges::count(rest.members, state.owner()->facts().rank) == 0) {
      throw error(errc::peer_lost, {rank()},
                  detail::concat("coll: the others have shrunk without rank ", rank()));
    }
    return communicator(std::make_unique<detail::host_context>(state.owner(), std::move(rest)));
  }

  /// Collective: waits for this rank's requests, throws unless every rank has made the same calls,
  /// and closes the links. Later calls throw `invalid_argument`; a second `close` does nothing.
  void close(std::source_location where = std::source_location::current()) {
    if (closed_) return;
    const detail::host_executor<> on = executor();
    detail::no_operator none;
    on.state().throw_if_failed();
    context_->parcels.drain();
    detail::start<detail::close_call, butterfly, std::byte>(on, {}, none, where);
    closed_ = true;
    if (on.state().is_whole()) on.state().owner()->announce_close(on.state().book().id());
    on.state().book().fail({errc::invalid_argument,
                            {rank()},
                            detail::concat("coll: rank ", rank(), " used a closed communicator")});
    context_->hang_up();
  }

 private:
  friend struct detail::access;

  explicit communicator(std::unique_ptr<detail::host_context> context)
      : context_(std::move(context)) {}

  [[nodiscard]] detail::host_context& context() const {
    if (!context_) [[unlikely]] {
      detail::refuse_moved_from();
    }
    return *context_;
  }

  [[nodiscard]] detail::host_executor<> executor() const {
    return {context(), context().facts.timeout};
  }

  template <class Call>
  communicator split_as(int color, int key, std::source_location where) {
    struct choice {
      int color;
      int key;
      int rank;
    };
    const detail::ledger& book = context().state.book();
    const choice own[] = {{color, key, rank()}};
    std::vector<choice> all(static_cast<std::size_t>(size()));
    detail::moving_call<Call, choice, butterfly, decltype((own)), decltype((all))>(executor(), own,
                                                                                   all, {}, where);
    std::erase_if(all, [color](const choice& each) { return each.color != color; });
    std::ranges::sort(all, {}, [](const choice& each) { return std::pair(each.key, each.rank); });
    detail::identity part{
        detail::mix(detail::mix(book.id(), book.calls()), static_cast<std::uint32_t>(color)),
        detail::concat(book.name(), "/", book.calls(), ":", color),
        {}};
    for (const choice& each : all)
      part.members.push_back(book.members()[static_cast<std::size_t>(each.rank)]);
    return communicator(
        std::make_unique<detail::host_context>(context().state.owner(), std::move(part)));
  }

  std::unique_ptr<detail::host_context> context_;
  bool closed_ = false;
  std::uint64_t shrinks_ = 0;
};

/// A communicator over one transport. It is a `communicator`, so a function that takes one serves
/// every transport and is compiled once.
template <class Transport>
class basic_communicator : public communicator {
 public:
  using transport_type = Transport;

  [[nodiscard]] basic_communicator split(
      int color, int key = 0, std::source_location where = std::source_location::current()) {
    return basic_communicator(communicator::split(color, key, where));
  }

  [[nodiscard]] basic_communicator split_by_host(
      std::source_location where = std::source_location::current()) {
    return basic_communicator(communicator::split_by_host(where));
  }

  [[nodiscard]] basic_communicator shrink() { return basic_communicator(communicator::shrink()); }

 private:
  friend struct detail::access;

  explicit basic_communicator(communicator&& base) : communicator(std::move(base)) {}
};

namespace detail {

/// The library's own way into its public classes.
struct access {
  template <class Transport>
  static basic_communicator<Transport> make_world(std::shared_ptr<job> owner) {
    identity world{0, "world", {}, true};
    for (int rank = 0; rank < owner->facts().size; ++rank) world.members.push_back(rank);
    return basic_communicator<Transport>(
        communicator(std::make_unique<host_context>(std::move(owner), std::move(world))));
  }

  /// A communicator that its members have settled on without a call.
  static communicator make_part(const communicator& whole, identity own) {
    return communicator(
        std::make_unique<host_context>(whole.context().state.owner(), std::move(own)));
  }

  static auto& context(const auto& comm) { return comm.context(); }

  /// Where a call with this first argument runs.
  template <class On>
    requires requires(On& on) { on.executor(); }
  static auto executor(On& on) {
    return on.executor();
  }
};

template <class On>
concept execution_place = requires(On& on) { access::executor(on); };

/// What a call with this first argument returns: nothing, or a request.
template <class On>
using result_on = typename decltype(access::executor(std::declval<On&>()))::result;

}  // namespace detail
}  // namespace coll
