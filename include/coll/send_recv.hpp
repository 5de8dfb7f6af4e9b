#pragma once

#include <cstddef>
#include <source_location>

#include "../detail/transfer_call.hpp"
#include "communicator.hpp"

namespace coll {

/// Sends a buffer or one object to `peer`, whose `recv` must have the same tag, type and size.
/// Messages match in order for each peer and tag. It may wait for that `recv`.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::result_on<On> send(On&& on, Data&& data, int peer, int tag = 0,
                           std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      detail::wrap_parcel<detail::sending, T, Data>(executor, data, peer, tag, where), {});
}

/// Receives what `send` sends.
template <class T = detail::deduced, detail::execution_place On, class Data>
detail::result_on<On> recv(On&& on, Data&& data, int peer, int tag = 0,
                           std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      {}, detail::wrap_parcel<detail::receiving, T, Data>(executor, data, peer, tag, where));
}

/// Both at once, so that ranks which all do it cannot deadlock. The buffers must be apart. Either
/// peer may be this rank, or `no_rank`.
template <class T = detail::deduced, detail::execution_place On, class In, class Out>
detail::result_on<On> send_recv(On&& on, In&& in, int to, Out&& out, int from, int tag = 0,
                                std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  return executor.exchange(
      detail::wrap_parcel<detail::sending, T, In>(executor, in, to, tag, where),
      detail::wrap_parcel<detail::receiving, T, Out>(executor, out, from, tag, where));
}

}  // namespace coll
