#pragma once

/// @file
/// The interface for writing an algorithm of your own.
///
/// A policy is one algorithm for one collective: it says who sends which part to whom. To add one,
/// specialize the collective's policy template for a tag of your own:
///
/// @code{.cpp}
/// struct star {};
///
/// template <>
/// struct coll::all_reduce_policy<star> {
///   static constexpr std::string_view name = "star";
///   static constexpr bool keeps_rank_order = true;
///
///   COLL_POLICY static void run(primitives auto& p) {
///     const peers others{1, p.size()};
///     if (p.rank() == 0) return p.fold(from(p.input(), others), to(p.output(), others));
///     p.send(0, p.input());
///     p.recv(0, p.output());
///   }
/// };
/// @endcode
///
/// Then `comm.with(star{})` runs it, and `coll::verify` proves it. Every policy, built-in or not,
/// has these static members:
///
/// - `name` appears in error messages, and must be the same on all ranks.
/// - `keeps_rank_order`, in a policy that reduces, says whether operands are combined in rank
///   order. If not, an operator that is not commutative is a compile error.
/// - `run(p)` makes this rank's steps through `coll::primitives`. It is called for each slice of
///   the buffer, and never on a single rank. Its steps may depend only on `p.rank()`, `p.shape()`
///   and the hosts, because the host replays a repeated call's steps without calling it.
/// - `plan_for(shape)` is optional, and returns a `coll::plan`.
/// - `cost_for(shape)` is optional, and returns a `coll::cost`.
///
/// docs/policies.md is the guide.

#include <concepts>
#include <cstddef>
#include <string_view>

#include "algorithms.hpp"
#include "annotations.hpp"
#include "call_shape.hpp"
#include "region.hpp"

namespace coll {

/// The operations that a policy's `run` is given, as `p`. The host, a GPU's launcher and
/// `coll::verify` each provide them. This is a summary; @ref coll::verbs has the details of each.
///
/// What the call is:
///
/// - `p.rank()`, `p.size()` and `p.root()` return this rank, the number of ranks and the root.
/// - `p.wrap(i)` returns `i` modulo the number of ranks; `i` may be negative.
/// - `p.neighbour(k)` returns the rank k places from this one, in a ring that goes host by host.
/// - `p.shape()` returns the `coll::call_shape`.
///
/// Its memory, each as a `coll::region`:
///
/// - `p.input()` and `p.output()` return the current slice of the buffers. They may be the same
///   memory. The input is read-only.
/// - `p.scratch()` returns a new region, shaped like the larger of those. A policy may hold four.
/// - `p.init()` returns an exclusive scan's `init`, repeated. It is read-only, and counts as one of
///   the four.
///
/// The steps:
///
/// - `p.send(peer, source)` sends a region as one message.
/// - `p.recv(peer, target)` receives the next message from `peer` into a region.
/// - `p.copy(source, target)` copies one region to another.
/// - `p.fold(from(...), to(...))` reduces the sources from left to right with the call's operator,
///   and gives the result to every target. With one source it copies. See `coll::from` and
///   `coll::to`.
///
/// Groups of ranks, for `coll::delegate`. Each has these same operations, with its ranks numbered
/// from 0, and its `rank()` is -1 on a rank that is not in it:
///
/// - `p.subgroup(first, count, stride = 1)` returns `count` ranks, from `first` on and `stride`
///   apart.
/// - `p.host()` returns the ranks of this rank's host.
/// - `p.leaders()` returns the lowest rank of each host.
/// - `p.lane()` returns the ranks that have this rank's number in their hosts.
/// - `p.domains()` returns a host's ranks with its NUMA nodes or shared caches in place of hosts.
/// - `p.host_size(rank)` returns how many ranks a rank's host has.
/// - `p.host_of(rank)` returns the number that a rank's leader has in `p.leaders()`.
/// - `p.rank_in_host(rank)` returns the number that a rank has in its own host.
/// - `p.by_host(whole)` returns a whole buffer as a region with one part for each host, which holds
///   the parts of that host's ranks.
/// - `p.by_lane(whole)`, `p.lane_blocks(whole)` and `p.lane_shares(whole)` divide it by lane.
///
/// The rules:
///
/// - A fold names at least one region. Its regions have the same number of parts, of the same
///   lengths. A target is either apart from each other region of its fold, or the very same parts.
/// - Messages between two ranks arrive in order, and each must be received in the same `run`.
/// - A link holds two messages each way, so a rank may send twice to a peer before that peer
///   receives. A third send may wait.
/// - A fold may wait for all its sources, and for room at all its targets, before it does anything.
/// - Where two ranks compute the same value, both put the lower rank's operand on the left.
///
/// A step that names a wrong rank, part or length fails the call with `errc::invalid_argument` or
/// `errc::mismatch`. A policy that deadlocks fails at the deadline.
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
  { p.neighbour(rank) } -> std::same_as<int>;
  { p.host_size(rank) } -> std::same_as<int>;
  { p.lane() } -> std::same_as<P>;
  { p.domains() } -> std::same_as<P>;
  { p.by_lane(local) } -> std::same_as<region>;
  { p.lane_blocks(local) } -> std::same_as<region>;
  { p.lane_shares(local) } -> std::same_as<region>;
};

// clang-format off
/// Specialize it to add an algorithm to `coll::all_reduce`. The input and the output are the whole
/// slice, and every rank must end with the same bits.
template <class Algo> struct all_reduce_policy {};

/// Specialize it to add an algorithm to `coll::reduce`. The input is the whole slice, and only the
/// root has an output.
template <class Algo> struct reduce_policy {};

/// Specialize it to add an algorithm to `coll::reduce_scatter`. The input has a part for each rank,
/// and the output is this rank's part.
template <class Algo> struct reduce_scatter_policy {};

/// Specialize it to add an algorithm to `coll::inclusive_scan`, and so to `coll::exclusive_scan`
/// too. The input and the output are the whole slice.
template <class Algo> struct inclusive_scan_policy {};

/// Specialize it to give `coll::exclusive_scan` an algorithm of its own. The input and the output
/// are the whole slice, and `p.init()` is the leftmost operand.
template <class Algo> struct exclusive_scan_policy {};

/// Specialize it to add an algorithm to `coll::broadcast`. The output is the data: the root reads
/// it, and the others write it.
template <class Algo> struct broadcast_policy {};

/// Specialize it to add an algorithm to `coll::all_gather`. The input is this rank's part, and the
/// output has a part for each rank.
template <class Algo> struct all_gather_policy {};

/// Specialize it to add an algorithm to `coll::gather`. The input is this rank's part. The output
/// has a part for each rank, and only the root has it.
template <class Algo> struct gather_policy {};

/// Specialize it to add an algorithm to `coll::scatter`. The input has a part for each rank, and
/// only the root has it. The output is this rank's part.
template <class Algo> struct scatter_policy {};

/// Specialize it to add an algorithm to `coll::all_to_all`. Part i of the input is for rank i, and
/// part i of the output is from rank i.
template <class Algo> struct all_to_all_policy {};

/// Specialize it to add an algorithm to `coll::gather_v`. Only a block's sender and receiver know
/// its length, so a message is one part and goes straight to its receiver, and there is no scratch.
template <class Algo> struct gather_v_policy {};

/// Specialize it to add an algorithm to `coll::scatter_v`. Only a block's sender and receiver know
/// its length, so a message is one part and goes straight to its receiver, and there is no scratch.
template <class Algo> struct scatter_v_policy {};

/// Specialize it to add an algorithm to `coll::all_to_all_v`. Only a block's sender and receiver
/// know its length, so a message is one part and goes straight to its receiver, and there is no
/// scratch.
template <class Algo> struct all_to_all_v_policy {};

/// The algorithms of `coll::all_gather_v`: those of `all_gather`, unless it is specialized. Parts
/// differ in length.
template <class Algo> struct all_gather_v_policy : all_gather_policy<Algo> {};

/// The algorithms of `coll::reduce_scatter_v`: those of `reduce_scatter`, unless it is specialized.
/// Parts differ in length.
template <class Algo> struct reduce_scatter_v_policy : reduce_scatter_policy<Algo> {};

/// The algorithms of `coll::barrier`: those of `all_reduce`, unless it is specialized. The input
/// and the output are empty.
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

/// Runs another policy as one phase of this one, among some or all of the ranks.
///
/// Every rank of the group must call it. On a rank outside the group it does nothing, and in a
/// group of one it copies.
///
/// @code{.cpp}
/// // Inside a policy's run: an all-reduce, as a reduce and then a broadcast.
/// coll::delegate<coll::reduce_policy<coll::tree>>(p, p.input(), p.output());
/// coll::delegate<coll::broadcast_policy<coll::tree>>(p, p.output(), p.output());
/// @endcode
///
/// @tparam Policy  Any collective's policy, such as `reduce_policy<tree>`.
/// @param group    `p` itself, or `p.subgroup(...)`, `p.host()`, `p.leaders()` or `p.lane()`.
/// @param input    The inner policy's input. It is divided anew among the group's ranks.
/// @param output   The inner policy's output, likewise.
/// @param root     The inner policy's root, by its number in the group.
COLL_DETAIL_EITHER_SIDE
template <class Policy>
COLL_HOST_DEVICE void delegate(const primitives auto& group, region input, region output,
                               int root = 0) {
  static_assert(detail::defined<Policy>, "coll: this algorithm has no policy for this collective");
  if constexpr (detail::defined<Policy>) {
    if (group.rank() < 0) return;
    auto inner = group.rebound(input, output, root);
    detail::apply_policy<Policy>(inner);
  }
}

}  // namespace coll
