#pragma once

/// @file
/// The communicator: a group of ranks that make calls together.

#include <chrono>
#include <memory>
#include <source_location>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../detail/call/collective_call.hpp"
#include "../detail/host/executor.hpp"
#include "error.hpp"

namespace coll {
namespace detail {
struct access;
}  // namespace detail

/// A deadline that never passes, for `communicator::within` and the timeouts in `coll::options`.
/// Mismatches and lost ranks are still reported.
inline constexpr std::chrono::duration<double> never{
    detail::bit_cast<double>(0x7FF0000000000000U)};  // Infinity, which -ffast-math will not name.

namespace detail {

[[noreturn, gnu::cold]] inline void refuse_moved_from() {
  throw error(errc::invalid_argument, {}, "coll: this communicator has been moved from");
}

}  // namespace detail

/// One rank's handle on a group of ranks: the counterpart of `MPI_Comm` and `ncclComm_t`.
///
/// `coll::connect`, `coll::run` and `coll::from_mpi` make one. Every call takes a communicator, or
/// an executor made from one, as its first argument:
///
/// | First argument | The call |
/// |---|---|
/// | `comm` | uses host memory, and blocks |
/// | `comm.async()` | uses host memory, runs in the background, and returns a `request` |
/// | `comm.within(deadline)` | has this deadline |
/// | `comm.with(algorithm)` | uses this algorithm |
///
/// An executor has the same `within`, `with` and `async`, so they chain in any order, and it has
/// `rank` and `size`. It is a small value that refers to the communicator and must not outlive it.
/// Its type has no public name: keep one with `auto`.
///
/// @code{.cpp}
/// coll::all_reduce(comm.with(coll::ring{}).within(std::chrono::seconds(5)), data);
/// @endcode
///
/// A communicator can be moved but not copied; using one that has been moved from throws
/// `errc::invalid_argument`. It serves one collective at a time, so give each thread its own
/// `split`. After an error, later calls on it throw the same error; `shrink` makes a new one.
///
/// The destructor is not collective, and waits for no peer. What this rank has sent can still be
/// received, and a call that needs more from it throws `errc::peer_lost`. Requests that have not
/// finished throw `errc::aborted`.
class communicator {
 public:
  /// Returns this rank's number, from 0 to `size() - 1`, as `MPI_Comm_rank` does.
  [[nodiscard]] int rank() const { return context().rank(); }

  /// Returns the number of ranks, as `MPI_Comm_size` does.
  [[nodiscard]] int size() const { return context().size(); }

  /// Gives a call its own deadline, in place of `options::timeout`.
  ///
  /// @param timeout  How long the call may wait, counted from its first wait, before it throws
  ///                 `errc::timeout`; or `coll::never`. It may differ between ranks.
  /// @return An executor, to pass as a call's first argument.
  [[nodiscard]] auto within(std::chrono::duration<double> timeout) {
    return detail::host_executor<>(context(), timeout);
  }

  /// Chooses a collective's algorithm, in place of `coll::automatic`.
  ///
  /// It is the same as giving the call's `Algo` template argument. An algorithm that the collective
  /// does not have is a compile error.
  ///
  /// @param algorithm  A tag such as `coll::ring{}`, or one of your own. Every rank must choose the
  ///                   same.
  /// @return An executor, to pass as a call's first argument.
  template <class Algo>
  [[nodiscard]] auto with(Algo algorithm) {
    return executor().with(algorithm);
  }

  /// Makes a call run in the background and return a `coll::request`, as `MPI_Iallreduce` and
  /// `MPI_Isend` do.
  ///
  /// The call progresses with no further call, on a thread of the communicator's or on one that
  /// waits for it. Collectives run in the order made, and a blocking one first waits for those
  /// before it. The buffers belong to the call until it has finished; counts, `init` and the
  /// operator are copied.
  ///
  /// @return An executor, to pass as a call's first argument.
  [[nodiscard]] auto async() { return executor().async(); }

  /// Divides the ranks into new communicators, one for each color, as `MPI_Comm_split` does.
  ///
  /// It is collective. Every rank gets a communicator: there is no `MPI_UNDEFINED`. The new one may
  /// outlive this one, may be used from another thread, and fails on its own. `split(0)` is the
  /// counterpart of `MPI_Comm_dup`.
  ///
  /// @code{.cpp}
  /// coll::communicator row = comm.split(comm.rank() / 4);
  /// @endcode
  ///
  /// @param color  Any `int`. Ranks that pass the same color end up together.
  /// @param key    Orders the ranks of the new communicator. Equal keys keep their order in this
  ///               one.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @return The communicator of the ranks that passed this color.
  /// @throws coll::error  If the ranks' calls differ, a rank is lost, or the deadline passes.
  [[nodiscard]] communicator split(int color, int key = 0,
                                   std::source_location where = std::source_location::current()) {
    return communicator(context().split(color, key, where));
  }

  /// Divides the ranks into new communicators, one for each host.
  ///
  /// It is collective, and the counterpart of `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`.
  /// Ranks are on one host if they can share memory, even if the transport in use, such as
  /// `net::tcp`, shares none.
  ///
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @return The communicator of the ranks on this rank's host, in their order here.
  /// @throws coll::error  If the ranks' calls differ, a rank is lost, or the deadline passes.
  [[nodiscard]] communicator split_by_host(
      std::source_location where = std::source_location::current()) {
    return communicator(context().split_by_host(where));
  }

  /// Makes every rank's current and later calls on this communicator throw `errc::aborted`.
  ///
  /// Any one rank may call it, from any thread. Unlike `MPI_Abort` it returns, and ends no process.
  ///
  /// @param why  The reason, which every rank's error message quotes.
  void abort(std::string_view why) { context().abort(why); }

  /// Makes a new communicator of the ranks that are left, usually after `errc::peer_lost`.
  ///
  /// It is collective over those ranks, and the counterpart of `MPIX_Comm_shrink`. Ranks that have
  /// died, are silent, or have closed or destroyed this communicator are left out. All ranks that
  /// return have the same members. A rank that dies at the last moment may be among them; then the
  /// next call throws, and they shrink again.
  ///
  /// @code{.cpp}
  /// try {
  ///   coll::all_reduce(comm, in, out);
  /// } catch (const coll::error& failure) {
  ///   if (failure.code() != coll::errc::peer_lost) throw;
  ///   comm = comm.shrink();  // the failed call may have returned on some ranks
  /// }
  /// @endcode
  ///
  /// @return The communicator of the remaining ranks, in their order here.
  /// @throws coll::error  `errc::peer_lost` unless they are a majority of the ranks not known to
  ///     have exited, or if the others have gone on without this rank; `errc::timeout` if a live
  ///     rank has not called it by the deadline.
  [[nodiscard]] communicator shrink() { return communicator(context().shrink()); }

  /// Checks that all ranks have made the same calls, and closes the communicator's links.
  ///
  /// It is collective, and the counterpart of `MPI_Comm_free` or `MPI_Finalize`. It first waits for
  /// this rank's requests. It is optional, but without it a rank whose result did not depend on the
  /// others, such as a broadcast's root, may never learn of a mismatch. Later calls throw
  /// `errc::invalid_argument`, and a second `close` does nothing.
  ///
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  If the communicator has failed, the ranks' calls differ, a rank is lost,
  ///     or the deadline passes.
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

/// A communicator whose type names its transport, as `coll::connect` returns it.
///
/// It is a `coll::communicator` and may be moved into one, so a function that takes a
/// `communicator&` serves every transport and is compiled once.
///
/// @tparam Transport  A model of `net::transport`.
template <class Transport>
class basic_communicator : public communicator {
 public:
  /// The transport that carries this communicator's messages.
  using transport_type = Transport;

  /// @copydoc communicator::split
  [[nodiscard]] basic_communicator split(
      int color, int key = 0, std::source_location where = std::source_location::current()) {
    return basic_communicator(communicator::split(color, key, where));
  }

  /// @copydoc communicator::split_by_host
  [[nodiscard]] basic_communicator split_by_host(
      std::source_location where = std::source_location::current()) {
    return basic_communicator(communicator::split_by_host(where));
  }

  /// @copydoc communicator::shrink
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

/// What a call that reports a message returns: the report, or a request that will have it.
template <class On>
using status_on = std::conditional_t<std::is_void_v<result_on<On>>, message_status, request>;

}  // namespace detail
}  // namespace coll
