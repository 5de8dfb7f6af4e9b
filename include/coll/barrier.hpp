#pragma once

#include <cstddef>
#include <source_location>

#include "communicator.hpp"
#include "policies/barrier.hpp"

namespace coll {

/// No rank finishes it before all have started it.
template <class Algo = detail::deduced, detail::execution_place On>
detail::result_on<On> barrier(On&& on,
                              std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  using algo = typename detail::pick_algorithm<Algo, typename decltype(executor)::algorithm>::type;
  detail::no_operator none;
  if constexpr (detail::check_policy<barrier_policy<algo>, detail::no_operator>()) {
    return detail::start<detail::barrier_call, algo, std::byte>(executor, {}, none, where);
  } else {
    return detail::result_on<On>();
  }
}

}  // namespace coll
