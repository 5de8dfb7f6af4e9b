#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>

#include "annotations.hpp"
#include "region.hpp"

// The vocabulary that algorithms are written in. docs/policies.md is the guide to it.
namespace coll {

/// The built-in algorithms. Any other type becomes one by specializing a collective's policy.
struct ring {};
struct tree {};
struct direct {};
struct butterfly {};
struct automatic {};

/// `Local` within each host, and `Across` between one rank of each.
template <class Local, class Across>
struct hierarchical {};

/// What a policy may know of its call. It is the same on every rank.
struct call_shape {
  int ranks = 1;
  int hosts = 1;  ///< Groups of ranks that reach one another's memory.
  /// Of the whole call, not of the slice: the buffer, or where each rank has a block, the longest
  /// block. It is 0 where only a block's sender and receiver know its length.
  std::size_t bytes = 0;
  bool ordered = false;    ///< The operator must be applied in rank order.
  bool widens = false;     ///< Each fold adds narrow floats in float32, and rounds its result.
  bool on_device = false;  ///< The call runs in a kernel.
  int root = 0;
  int tuned = -1;  ///< For `automatic` alone: what the tuning table has for this call.
};

/// What a policy may promise, through an optional `plan_for(shape)`, to be run better.
struct plan {
  /// No message holds more than one part and no scratch is used, so a slice can be `ranks` times
  /// as large.
  bool sends_single_parts = false;
  /// Every fold takes all ranks' inputs at once, so `avg` can divide before it rounds.
  bool folds_once = false;
};

/// What a policy's `run` is handed. A link holds two messages, so a rank may send twice to a peer
/// before that peer receives; sends to several peers therefore travel together.
template <class P>
concept primitives = requires(P& p, int rank, region local) {
  { p.rank() } -> std::same_as<int>;
  { p.size() } -> std::same_as<int>;
  { p.root() } -> std::same_as<int>;
  { p.wrap(rank) } -> std::same_as<int>;
  { p.shape() } -> std::convertible_to<call_shape>;
  { p.input() } -> std::same_as<region>;
  { p.output() } -> std::same_as<region>;
  { p.scratch() } -> std::same_as<region>;
  { p.init() } -> std::same_as<region>;
  p.send(rank, local);
  p.recv(rank, local);
  p.copy(local, local);
  p.fold(from(rank, local), to(local, rank));
  { p.subgroup(rank, rank, rank) } -> std::same_as<P>;
  { p.host() } -> std::same_as<P>;
  { p.leaders() } -> std::same_as<P>;
  { p.host_of(rank) } -> std::same_as<int>;
  { p.rank_in_host(rank) } -> std::same_as<int>;
  { p.by_host(local) } -> std::same_as<region>;
};

// Specialize one of these with `name` and `run(primitives auto&)` to add an algorithm to its
// collective. Those that reduce also need `keeps_rank_order`.
// clang-format off
template <class Algo> struct all_reduce_policy {};
template <class Algo> struct reduce_policy {};
template <class Algo> struct reduce_scatter_policy {};
template <class Algo> struct inclusive_scan_policy {};
template <class Algo> struct exclusive_scan_policy {};
template <class Algo> struct broadcast_policy {};
template <class Algo> struct all_gather_policy {};
template <class Algo> struct gather_policy {};
template <class Algo> struct scatter_policy {};
template <class Algo> struct all_to_all_policy {};
// In these three, only a block's sender and receiver know its length.
template <class Algo> struct gather_v_policy {};
template <class Algo> struct scatter_v_policy {};
template <class Algo> struct all_to_all_v_policy {};
// These three have their sibling's algorithms, unless they are specialized.
template <class Algo> struct all_gather_v_policy : all_gather_policy<Algo> {};
template <class Algo> struct reduce_scatter_v_policy : reduce_scatter_policy<Algo> {};
template <class Algo> struct barrier_policy : all_reduce_policy<Algo> {};
// clang-format on

namespace detail {

template <class Policy>
concept defined = requires {
  { Policy::name } -> std::convertible_to<std::string_view>;
};

template <class Policy>
concept keeps_order = requires { requires Policy::keeps_rank_order; };

template <class Policy>
inline constexpr bool starts_from_init = false;
template <class Algo>
inline constexpr bool starts_from_init<exclusive_scan_policy<Algo>> = true;

template <class Policy>
constexpr plan plan_of(const call_shape& shape) {
  if constexpr (requires { Policy::plan_for(shape); }) {
    return Policy::plan_for(shape);
  } else {
    return {};
  }
}

/// Policies are never run on one rank.
COLL_DETAIL_EITHER_SIDE
template <class Policy>
COLL_HOST_DEVICE void apply_policy(primitives auto& p) {
  if (p.size() > 1) return Policy::run(p);
  p.copy(starts_from_init<Policy> ? p.init() : p.input(), p.output());
}

}  // namespace detail

/// Runs another policy as a part of this one: among the ranks of `group`, with these regions as its
/// input and output. It does nothing on a rank that is not in the group.
COLL_DETAIL_EITHER_SIDE
template <class Policy>
COLL_HOST_DEVICE void delegate(const primitives auto& group, region input, region output,
                               int root = 0) {
  static_assert(detail::defined<Policy>, "coll: this algorithm has no policy for this collective");
  if (group.rank() < 0) return;
  auto inner = group.rebound(input, output, root);
  detail::apply_policy<Policy>(inner);
}

}  // namespace coll
