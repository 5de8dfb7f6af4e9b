#pragma once

// Proves a policy with no cluster. It needs no other part of the library, and no network.

#include <type_traits>

#include "../detail/symbolic/prover.hpp"
#include "policies/all_gather.hpp"
#include "policies/all_reduce.hpp"
#include "policies/all_to_all.hpp"
#include "policies/barrier.hpp"
#include "policies/reduce_scatter.hpp"
#include "policies/scan.hpp"
#include "verification.hpp"

namespace coll {

/// Runs a policy, such as `all_reduce_policy<ring>`, on symbols in place of data, both in place and
/// out of place. It proves that every output holds exactly the right contributions, in rank order
/// if the policy claims that; that the plan's promises hold; and that nothing deadlocks when links
/// hold two messages. Options that make no sense throw `invalid_argument`.
template <class Policy>
[[nodiscard]] verification verify(const verify_options& options) {
  using collective = typename detail::symbolic::collective_of<Policy>::type;
  static_assert(!std::is_void_v<collective>,
                "coll: verify takes a collective's policy, such as all_reduce_policy<ring>");
  static_assert(std::is_void_v<collective> || detail::defined<Policy>,
                "coll: this algorithm has no policy for this collective");
  if constexpr (!std::is_void_v<collective> && detail::defined<Policy>) {
    const auto run = [](detail::symbolic::primitives& p) { detail::apply_policy<Policy>(p); };
    return detail::symbolic::prove({collective::rules, Policy::name, detail::keeps_order<Policy>,
                                    detail::plan_of<Policy>, run},
                                   options);
  } else {
    return {};
  }
}

template <class Policy>
[[nodiscard]] verification verify(int ranks) {
  return verify<Policy>({.ranks = ranks});
}

}  // namespace coll
