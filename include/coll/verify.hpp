#pragma once

/// @file
/// Proves an algorithm right for any number of ranks, in one process and with no network.

#include <type_traits>

#include "../detail/symbolic/prove.hpp"
#include "policies/automatic_with.hpp"
#include "verification.hpp"

namespace coll {

/// Proves that a policy computes its collective for one shape of call, and counts its steps and
/// bytes.
///
/// It runs every rank's steps on symbols in place of data, both in place and out of place. It
/// proves that:
///
/// - every output holds exactly the right contributions, in rank order if the policy claims
///   `keeps_rank_order`;
/// - no rank leaves a barrier early, no message is left over, and the promises of its `coll::plan`
///   hold;
/// - nothing deadlocks when a link holds two messages.
///
/// Time and memory grow with the square of the ranks.
///
/// @code{.cpp}
/// const coll::verification proof =
///     coll::verify<coll::broadcast_policy<coll::tree>>({.ranks = 12, .root = 5});
/// std::puts(proof.text.c_str());
/// @endcode
///
/// @tparam Policy  A collective's policy, such as `all_reduce_policy<ring>` or one of your own.
/// @param options  The number of ranks, the size, the root and the hosts.
/// @return The first flaw, or else the figures. It converts to `true` if the policy is right.
/// @throws coll::error  `errc::invalid_argument` if there are no ranks, the root is out of range,
///     a list of labels is neither empty nor has one for each rank, or `ordered` is set for a
///     reduction that does not claim `keeps_rank_order`. A flaw in the policy is returned, not
///     thrown.
template <class Policy>
[[nodiscard]] verification verify(const verify_options& options) {
  using collective = typename detail::symbolic::collective_of<Policy>::type;
  static_assert(!std::is_void_v<collective>,
                "coll: verify takes a collective's policy, such as all_reduce_policy<ring>");
  static_assert(std::is_void_v<collective> || detail::defined<Policy>,
                "coll: this algorithm has no policy for this collective");
  if constexpr (!std::is_void_v<collective> && detail::defined<Policy>) {
    return detail::symbolic::prove({collective::rules, Policy::name, detail::keeps_order<Policy>,
                                    detail::plan_of<Policy>, detail::run_policy<Policy>},
                                   options);
  } else {
    return {};
  }
}

/// Proves a policy for a call of 1 MiB with root 0, on this many ranks of one host.
///
/// @tparam Policy  A collective's policy, such as `all_reduce_policy<ring>` or one of your own.
/// @param ranks    The number of ranks.
/// @return The first flaw, or else the figures. It converts to `true` if the policy is right.
/// @throws coll::error  `errc::invalid_argument` if `ranks` is less than 1.
template <class Policy>
[[nodiscard]] verification verify(int ranks) {
  return verify<Policy>({.ranks = ranks});
}

}  // namespace coll
