#pragma once

#include <source_location>

#include "communicator.hpp"
#include "policies/broadcast.hpp"

namespace coll {

/// Gives every rank the root's `data`: a buffer, of the same size on all ranks, or one object.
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
