#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <memory>
#include <source_location>
#include <string_view>
#include <utility>

#include "../detail/host_executor.hpp"
#include "error.hpp"
#include "policies/all_reduce.hpp"

namespace coll {

/// A deadline that does not pass.
inline constexpr std::chrono::duration<double> never{std::numeric_limits<double>::infinity()};

namespace detail {

struct access;

[[noreturn, gnu::cold]] inline void refuse_moved_from() {
  throw error(errc::invalid_argument, {}, "coll: this communicator has been moved from");
}

}  // namespace detail

/// One rank's handle on a group of ranks; `connect` and `run` make them. It serves one call at a
/// time. Destroying it waits for no peer: what it has sent stays deliverable, and only a call that
/// needs more from it throws `peer_lost`.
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

  /// From any thread: every rank's current and later calls throw `aborted`, with the reason.
  void abort(std::string_view why) {
    context().state.confess(errc::aborted, detail::concat("aborted: ", why));
  }

  /// Collective: throws unless every rank has made the same calls, then closes the links. Later
  /// calls throw `invalid_argument`; a second `close` does nothing.
  void close(std::source_location where = std::source_location::current()) {
    if (closed_) return;
    static constexpr detail::call_kind kind = detail::hashed({.collective = "close"});
    const detail::host_executor<> on = executor();
    const detail::call_scope scope(
        on.state(), {.kind = &kind, .line = where.line(), .file = where.file_name()});
    bit_or nothing;
    on.run<all_reduce_policy<tree>, std::byte>(scope, on.shape(), nullptr, nullptr, nothing);
    closed_ = true;
    on.state().owner()->announce_close();
    context_->post.hang_up();
    on.state().book().fail({errc::invalid_argument,
                            {rank()},
                            detail::concat("coll: rank ", rank(), " used a closed communicator")});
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

  std::unique_ptr<detail::host_context> context_;
  bool closed_ = false;
};

/// A communicator over one transport. It is a `communicator`, so a function that takes one serves
/// every transport and is compiled once.
template <class Transport>
class basic_communicator : public communicator {
 public:
  using transport_type = Transport;

 private:
  friend struct detail::access;

  explicit basic_communicator(communicator&& base) : communicator(std::move(base)) {}
};

namespace detail {

/// The library's own way into its public classes.
struct access {
  template <class Transport>
  static basic_communicator<Transport> make_world(std::shared_ptr<job> owner) {
    return basic_communicator<Transport>(
        communicator(std::make_unique<host_context>(std::move(owner), 0, "world")));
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

}  // namespace detail
}  // namespace coll
