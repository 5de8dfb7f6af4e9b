#pragma once

#include <chrono>
#include <limits>
#include <memory>
#include <source_location>
#include <string_view>
#include <utility>

#include "../detail/collective_call.hpp"
#include "../detail/host_executor.hpp"
#include "error.hpp"

namespace coll {

/// A deadline that does not pass.
inline constexpr std::chrono::duration<double> never{std::numeric_limits<double>::infinity()};

namespace detail {

[[noreturn, gnu::cold]] inline void refuse_moved_from() {
  throw error(errc::invalid_argument, {}, "coll: this communicator has been moved from");
}

}  // namespace detail

/// One rank's handle on a group of ranks; `connect` and `run` make them. It serves one
/// collective at a time. Destroying it waits for no peer: what it has sent stays deliverable, and
/// only a call that needs more from it throws `peer_lost`.
class communicator {
 public:
  [[nodiscard]] int rank() const { return context().rank(); }
  [[nodiscard]] int size() const { return context().size(); }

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
    return communicator(context().split(color, key, where));
  }

  /// The same for the ranks that share memory with this one.
  [[nodiscard]] communicator split_by_host(
      std::source_location where = std::source_location::current()) {
    return communicator(context().split_by_host(where));
  }

  /// From any thread: every rank's current and later calls throw `aborted`, with the reason.
  void abort(std::string_view why) { context().abort(why); }

  /// Collective over the ranks that are left, as a rule after an error: a new communicator of them,
  /// in their order here. All that return agree on its members. It throws `peer_lost` unless they
  /// are a majority of the ranks not known to have exited.
  [[nodiscard]] communicator shrink() { return communicator(context().shrink()); }

  /// Collective: waits for this rank's requests, throws unless every rank has made the same calls,
  /// and closes the links. Later calls throw `invalid_argument`; a second `close` does nothing.
  void close(std::source_location where = std::source_location::current()) {
    context().close(where);
  }

 private:
  friend struct detail::access;

  explicit communicator(std::unique_ptr<detail::host_engine> context)
      : context_(std::move(context)) {}

  [[nodiscard]] detail::host_engine& context() const {
    if (!context_) [[unlikely]] {
      detail::refuse_moved_from();
    }
    return *context_;
  }

  [[nodiscard]] detail::host_executor<> executor() const {
    return {context(), context().timeout()};
  }

  std::unique_ptr<detail::host_engine> context_;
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
  static basic_communicator<Transport> make(std::unique_ptr<host_engine> engine) {
    return basic_communicator<Transport>(communicator(std::move(engine)));
  }

  static auto& context(const auto& comm) { return comm.context(); }

  static pending_call* work(const request& started) { return started.work_.get(); }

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
