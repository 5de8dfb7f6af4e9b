#pragma once

/// @file
/// Broadcast: copies one rank's data to all the others.

#include <source_location>

#include "communicator.hpp"
#include "policies/broadcast.hpp"

namespace coll {

/// Copies the root's `data` into every other rank's `data`.
///
/// The counterparts are `MPI_Bcast` and `ncclBcast`. The root may return before the others have
/// called, so it may learn of a mismatch only in a later call, and by `close()` at the latest.
///
/// @code{.cpp}
/// std::vector<float> weights(1024);  // the same size on every rank
/// coll::broadcast(comm, weights, 0);
/// int epochs = comm.rank() == 0 ? 10 : 0;
/// coll::broadcast(comm, epochs, 0);  // one object
/// @endcode
///
/// @tparam T     The element type, which must be trivially copyable. Deduced if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param data   A contiguous range or, on the host, one object. Every rank must pass the same type
///               and count: a vector is not resized. It must be writable on the root too.
/// @param root   The rank whose data is copied, the same on every rank.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          class Data>
detail::result_on<On> broadcast(On&& on, Data&& data, int root,
                                std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  auto&& range = detail::as_range<decltype(executor), Data, true>(data);
  using given = detail::range_for<Data, decltype(range)>;
  return detail::moving_call<detail::broadcast_call, T, Algo, given, given>(executor, range, range,
                                                                            {.root = root}, where);
}

}  // namespace coll
