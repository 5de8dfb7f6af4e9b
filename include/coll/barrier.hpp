#pragma once

/// @file
/// Barrier: waits for all ranks.

#include <cstddef>
#include <source_location>

#include "communicator.hpp"
#include "policies/barrier.hpp"

namespace coll {

/// Finishes on no rank until every rank has started it.
///
/// The counterpart is `MPI_Barrier`. On a GPU it holds up the stream, and not the calling thread.
///
/// @code{.cpp}
/// coll::barrier(comm);
/// coll::barrier(comm.within(std::chrono::seconds(5)));  // the error names the late ranks
/// @endcode
///
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If the ranks' calls differ, a rank is lost, or the deadline passes.
template <class Algo = detail::deduced, detail::execution_place On>
detail::result_on<On> barrier(On&& on,
                              std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  using algo = typename detail::pick_algorithm<Algo, typename decltype(executor)::algorithm>::type;
  detail::no_operator none;
  if constexpr (detail::check_policy<barrier_policy<algo>, detail::no_operator, std::byte>()) {
    return detail::start<detail::barrier_call, algo, std::byte>(executor, {}, none, where);
  } else {
    return detail::result_on<On>();
  }
}

}  // namespace coll
