#pragma once

/// @file
/// The tags that name algorithms, for `comm.with(tag)` or as a template argument of a call.

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

/// Selects the algorithms in which each rank sends to the next, or in an all-to-all to one partner
/// at a time. They take the most steps and send the fewest bytes, so they suit long buffers. Except
/// in scans and all-to-alls, the ring goes host by host, however the ranks are numbered.
struct ring {};

/// Selects the algorithms that go up or down a binomial tree. They take a logarithmic number of
/// steps and keep the rank order, so they suit short buffers on many ranks.
struct tree {};

/// Selects the algorithms in which data goes straight to the ranks that need it, in one or two
/// steps. A rank opens a link to every other, so they suit few ranks. Reductions have the bits of a
/// serial loop over the ranks, and round narrow floats once.
struct direct {};

/// Selects the algorithms in which ranks exchange with partners 1, 2, 4 and so on away: recursive
/// doubling, recursive halving and Bruck's. They take a logarithmic number of steps.
struct butterfly {};

/// Selects an all-reduce that takes a logarithmic number of steps and sends the fewest bytes on any
/// number of ranks, not only on a power of two. It needs a commutative operator.
struct circulant {};

/// Selects a pipelined `broadcast` or `reduce` in which each half of the buffer has a binary tree
/// of its own. A rank sends the buffer once, and the steps are logarithmic, so it suits long
/// buffers on many hosts. A reduction needs a commutative operator.
struct two_trees {};

/// Selects `direct` at each level of a host: within each shared cache, between the caches of a NUMA
/// node, and between the nodes. It suits hosts with many ranks, which must be bound to cores.
///
/// It serves `all_reduce`, `reduce`, `broadcast` and `barrier`, and keeps the rank order.
struct numa {};

/// Lets the library select an algorithm, which is the default. It takes the one that a cost model
/// expects to be fastest. The choice depends only on the call, on where the ranks are and on the
/// tuning table, so all ranks make the same one. It takes any operator, and may change between
/// releases. Within a host it reduces 16-bit and 8-bit floats with `coll::direct`, which rounds
/// once.
struct automatic {};

/// Like `coll::automatic`, but it also chooses from algorithms of your own.
///
/// One of them is chosen where a tuning table names it, or where the cost that its `cost_for`
/// states is the lowest. Each collective takes those that have a policy for it.
///
/// @code{.cpp}
/// coll::all_reduce(comm.with(coll::automatic_with<torus, star>{}), in, out);
/// @endcode
///
/// @tparam Algos  Tags of your own, whose names differ from one another and from the built-in ones.
template <class... Algos>
struct automatic_with {};

/// Selects one algorithm within each host and another between the hosts, so that a host sends only
/// what one rank would.
///
/// It serves `all_reduce`, `reduce`, `reduce_scatter`, `broadcast`, `all_gather` and `barrier`.
/// Hosts may differ in size, and their ranks may interleave. It keeps the rank order if both parts
/// do.
///
/// @tparam Local   The algorithm among the ranks of a host, such as `coll::tree`.
/// @tparam Across  The algorithm among the leaders, which are the lowest rank of each host.
template <class Local, class Across>
struct hierarchical {};

/// Selects one algorithm within each host and another between the hosts, and shares the second
/// among the ranks of a host. Rank i of every host forms lane i, which carries its own share of
/// the data. A host sends only what one rank would, but no core has to send all of that.
///
/// It serves `all_reduce`, `reduce`, `reduce_scatter`, `broadcast` and `all_gather`, and as
/// `multilane<direct, direct>` also `all_to_all`. Hosts may differ in size, and their ranks may
/// interleave; there are as many lanes as the smallest host has ranks. It keeps the rank order if
/// both parts do.
///
/// @tparam Local   The algorithm among the ranks of a host, such as `coll::direct`.
/// @tparam Across  The algorithm within each lane.
template <class Local, class Across>
struct multilane {};

}  // namespace coll
