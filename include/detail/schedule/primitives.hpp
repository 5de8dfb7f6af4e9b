#pragma once

/// @file
/// The verbs that a policy calls: send, receive, copy and fold, and groups of ranks.

#include <cstddef>
#include <cstdint>

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"
#include "slice.hpp"
#include "topology.hpp"

namespace coll::detail {

/// @cond

/// Some of a communicator's ranks, numbered from 0.
struct group {
  const int* table;  ///< If not null, what `first` and `stride` index.
  int first;
  int stride;
  int size;
  int rank;  ///< -1 if this rank is not among them.

  [[nodiscard]] COLL_HOST_DEVICE int operator[](int member) const {
    const int at = first + member * stride;
    return table != nullptr ? table[at] : at;
  }
};

/// @endcond

/// The `p` that a policy's `run` is given: it describes the call, and makes this rank's steps.
///
/// The members below are released, but the type's name is not: take it as `primitives auto& p`, and
/// keep a group with `auto`. `coll::primitives` has the rules that the steps must keep. A step that
/// names a wrong rank, part or length fails the call with `errc::invalid_argument` or
/// `errc::mismatch`.
///
/// @code{.cpp}
/// // Inside a policy's run: add this rank's input to the previous rank's message, and pass it on.
/// p.fold(from(p.wrap(p.rank() - 1), p.input()), to(p.wrap(p.rank() + 1)));
/// @endcode
///
/// @tparam Backend  What takes the steps, for the host, a GPU or the verifier. Each verb becomes
/// one
///                  transfer, which is all that a backend has to carry out.
template <class Backend>
class verbs {
 public:
  /// Made by the library for each call. A policy never makes one.
  COLL_HOST_DEVICE verbs(Backend& backend, int rank, const call_shape& shape, const frame& call,
                         int parts, bool has_scratch)
      : backend_(&backend),
        shape_(shape),
        group_{nullptr, 0, 1, shape.ranks, rank},
        input_(held(space::input, call.input.holds, parts)),
        output_(held(space::output, call.output.holds, parts)),
        has_init_(call.init != nullptr),
        layers_(!has_scratch ? scratch_layers : int{has_init_}) {}

  /// Returns this rank's number in the group, from 0; or -1 if it is not a member.
  [[nodiscard]] COLL_HOST_DEVICE int rank() const { return group_.rank; }

  /// Returns the number of ranks in the group.
  [[nodiscard]] COLL_HOST_DEVICE int size() const { return shape_.ranks; }

  /// Returns the root. It is 0 if the collective has none, and in a new group.
  [[nodiscard]] COLL_HOST_DEVICE int root() const { return shape_.root; }

  /// Returns a number modulo `size()`, so that `p.wrap(p.rank() - 1)` is the previous rank.
  ///
  /// @param rank  Any number. It may be negative.
  [[nodiscard]] COLL_HOST_DEVICE int wrap(int rank) const { return detail::wrap(rank, size()); }

  /// Returns the rank that is some places from this one in a ring that goes host by host, and so
  /// leaves each host once. On one host it goes by `domains()`. Where their ranks are consecutive,
  /// it is `wrap(rank() + places)`.
  ///
  /// @param places  How far to go. It may be negative.
  [[nodiscard]] COLL_HOST_DEVICE int neighbour(int places) const {
    if (shape_.layout == nullptr || rank() < 0) return wrap(rank() + places);
    return layout().order[wrap(layout().position[rank()] + places)];
  }

  /// Returns what all ranks know of the call. Its ranks, hosts and root are those of the group.
  [[nodiscard]] COLL_HOST_DEVICE const call_shape& shape() const { return shape_; }

  /// Returns the current slice of the input, which is read-only.
  ///
  /// Each collective's policy template, such as `coll::gather_policy`, says which parts a rank has.
  [[nodiscard]] COLL_HOST_DEVICE region input() const { return input_; }

  /// Returns the current slice of the output. In an in-place call it is the input's memory, so read
  /// a part of the input before writing that part of the output.
  [[nodiscard]] COLL_HOST_DEVICE region output() const { return output_; }

  /// Returns a new region for partial results, shaped like the larger of the input and the output.
  ///
  /// Its contents are unspecified, and it lasts until this policy's `run` returns. A policy and
  /// those that it delegates to may hold four at once; a step that uses a fifth fails the call.
  /// There is none under `plan::sends_single_parts`, or in `gather_v`, `scatter_v` and
  /// `all_to_all_v`.
  [[nodiscard]] COLL_HOST_DEVICE region scratch() {
    return layers_ < scratch_layers ? layer(layers_++) : unusable(space::no_scratch);
  }

  /// Returns a read-only region in which every element is this rank's `init`.
  ///
  /// Only an exclusive scan has it, and there it takes the place of one of the four scratch
  /// regions.
  [[nodiscard]] COLL_HOST_DEVICE region init() const {
    region repeated = has_init_ ? layer(0) : unusable(space::absent);
    repeated.place_.read_only = true;
    return repeated;
  }

  /// Sends a region as one message.
  ///
  /// A link holds two messages each way, so a third send may wait until the peer receives.
  ///
  /// @param peer    The receiver, another rank of the group. It must receive in the same `run`.
  /// @param source  What to send. Later steps may overwrite it.
  COLL_HOST_DEVICE void send(int peer, const region& source) { fold(from(source), to(peer)); }

  /// Receives the next message from a rank.
  ///
  /// @param peer    The sender, another rank of the group.
  /// @param target  Where to store the message, which must be exactly as long.
  COLL_HOST_DEVICE void recv(int peer, const region& target) { fold(from(peer), to(target)); }

  /// Copies one region to another on this rank.
  ///
  /// @param source  What to copy.
  /// @param target  As long as `source`, and either apart from it or the very same parts.
  COLL_HOST_DEVICE void copy(const region& source, const region& target) {
    fold(from(source), to(target));
  }

  /// Reduces the sources from left to right with the call's operator, and gives the result to every
  /// target. With one source it copies.
  ///
  /// One fold can receive, reduce, store and send. It must name at least one region, and all its
  /// regions and messages must be equally long. It may wait for all its sources, and for room at
  /// all its targets, before it does anything.
  ///
  /// @param sources  `coll::from(...)`: regions, and ranks whose next message is an operand. A rank
  ///                 may not be named twice on one side, and this rank may not be named at all.
  /// @param targets  `coll::to(...)`: regions to store the result in, and ranks to send it to. Each
  ///                 region is either apart from the fold's other regions, or the very same parts.
  COLL_DETAIL_EITHER_SIDE
  template <class... Sources, class... Targets>
  COLL_HOST_DEVICE void fold(const places<source_side, Sources...>& sources,
                             const places<target_side, Targets...>& targets) const {
    static_assert(
        places<source_side, Sources...>::has_region || places<target_side, Targets...>::has_region,
        "coll: a fold needs a region among its sources or targets, to give its length");
    backend_->transfer(sources, targets, group_);
  }

  /// Selects evenly spaced ranks of this group, such as a row or a column of a grid.
  ///
  /// It sends nothing. The call fails unless all of them are ranks of this group.
  ///
  /// @param first   The lowest rank.
  /// @param count   How many ranks; at least 1.
  /// @param stride  The distance from one to the next; at least 1.
  /// @return A group with these same verbs, whose ranks are numbered from 0 and whose regions are
  ///     divided among them. Its `rank()` is -1 on a rank that is not a member. Unless this group
  ///     is on one host, each member counts as a host of its own.
  [[nodiscard]] COLL_HOST_DEVICE verbs subgroup(int first, int count, int stride = 1) const {
    if (first < 0 || count < 1 || stride < 1 ||
        first + static_cast<long long>(count - 1) * stride >= size()) {
      fold(from(-1), to(output_.parts(0, 0)));  // Fails the call.
      return among({nullptr, 0, 1, 1, -1}, 1);
    }
    const int offset = rank() - first;
    const bool is_member = offset >= 0 && offset % stride == 0 && offset / stride < count;
    return among({group_.table, group_.first + first * group_.stride, stride * group_.stride, count,
                  is_member ? offset / stride : -1},
                 shape_.hosts == 1 ? 1 : count);
  }

  /// Returns the group of the ranks that share memory with this one, in rank order.
  ///
  /// For an operator that needs the rank order, only consecutive ranks count as one host.
  [[nodiscard]] COLL_HOST_DEVICE verbs host() const {
    if (shape_.hosts == 1 || rank() < 0) return *this;
    if (is_flat()) return subgroup(rank(), 1);
    const int own = host_of(rank());
    return among(
        {layout().members, layout().starts[own], 1, host_size(rank()), rank_in_host(rank())}, 1,
        layout().domains[own]);
  }

  /// Returns the group of the hosts' leaders, which are the lowest rank of each host. Its `rank()`
  /// is -1 on the other ranks.
  [[nodiscard]] COLL_HOST_DEVICE verbs leaders() const { return lane_numbered(0); }

  /// Returns this rank's lane: the ranks that have the same number in their hosts, one from each.
  ///
  /// There are `shape().smallest_host` lanes. On a larger host, rank i is not a member, and gets
  /// lane i modulo their number with a `rank()` of -1.
  [[nodiscard]] COLL_HOST_DEVICE verbs lane() const { return lane_numbered(own_lane()); }

  /// Returns the same ranks, with the domains of their host in place of hosts: `host()`,
  /// `leaders()`, `lane()` and `neighbour()` then go by domain.
  ///
  /// The domains are the NUMA nodes that the ranks are bound to, or within one node its last-level
  /// caches, or else runs of ranks if there are over 32. If the group is on several hosts, does not
  /// divide or is on a GPU, this returns it as it is.
  [[nodiscard]] COLL_HOST_DEVICE verbs domains() const {
    verbs same = *this;
    same.shape_ = domain_shape(shape_);
    same.shape_.tuned = -1;
    same.shape_.is_phase = true;
    return same;
  }

  /// Returns the number of a rank's host, which is the number that its leader has in `leaders()`.
  ///
  /// @param rank  A rank of this group.
  [[nodiscard]] COLL_HOST_DEVICE int host_of(int rank) const {
    if (is_flat()) return shape_.hosts == 1 ? 0 : rank;
    return layout().host_of[wrap(rank)];
  }

  /// Returns the number that a rank has in its own `host()`. It is 0 for a leader.
  ///
  /// @param rank  A rank of this group.
  [[nodiscard]] COLL_HOST_DEVICE int rank_in_host(int rank) const {
    if (is_flat()) return shape_.hosts == 1 ? rank : 0;
    return layout().position[wrap(rank)] - layout().starts[host_of(rank)];
  }

  /// Returns how many ranks a rank's host has.
  ///
  /// @param rank  A rank of this group.
  [[nodiscard]] COLL_HOST_DEVICE int host_size(int rank) const {
    if (is_flat()) return shape_.largest_host;
    return layout().starts[host_of(rank) + 1] - layout().starts[host_of(rank)];
  }

  /// Divides a buffer by host, so that the leaders can exchange their hosts' blocks.
  ///
  /// @param whole  A region with all its parts, such as an all-gather's output.
  /// @return The same memory, in which part h holds the parts of host h's ranks.
  [[nodiscard]] COLL_HOST_DEVICE region by_host(const region& whole) const {
    if (is_flat()) return divided(whole, shape_.hosts);
    return renumbered(whole, layout().interleaved ? numbering::by_host : numbering::by_rank,
                      shape_.hosts, layout().starts);
  }

  /// Divides a buffer of blocks by lane, so that a host's ranks can exchange their lanes' blocks.
  ///
  /// @param whole  A region with all its parts, such as an all-gather's output.
  /// @return The same memory, with a part for each rank of `host()`. Part i holds the parts of the
  ///     ranks whose `lane()` is lane i, and is empty if there is no such lane.
  [[nodiscard]] COLL_HOST_DEVICE region by_lane(const region& whole) const {
    if (is_flat()) return divided(whole, shape_.largest_host);
    return renumbered(whole, numbering::by_lane, host_size(rank()), layout().lane_starts);
  }

  /// Selects the blocks of this rank's lane, so that the lane's members can exchange them.
  ///
  /// @param whole  A region with all its parts, such as an all-gather's output.
  /// @return The lane's part of `by_lane(whole)`, in which part h holds what is host h's.
  [[nodiscard]] COLL_HOST_DEVICE region lane_blocks(const region& whole) const {
    const region ours = by_lane(whole).part(own_lane());
    if (is_flat()) return divided(ours, shape_.hosts);
    const int first = own_lane() * shape_.hosts;
    return {ours.place_, shape_.hosts, layout().lane_cuts + first};
  }

  /// Divides a buffer that has no blocks into equal shares, one for each lane.
  ///
  /// @param whole  Any region, such as an all-reduce's output.
  /// @return The same memory, with a part for each rank of `host()`. Part i is lane i's share, and
  ///     is empty if there is no such lane.
  [[nodiscard]] COLL_HOST_DEVICE region lane_shares(const region& whole) const {
    if (is_flat()) return {whole.place_, shape_.largest_host};
    return {whole.place_, host_size(rank()), layout().lane_counts};
  }

  /// Returns this group with other regions and another root. Policies call `coll::delegate`
  /// instead.
  [[nodiscard]] COLL_HOST_DEVICE verbs rebound(const region& input, const region& output,
                                               int root) const {
    verbs inner = *this;
    inner.input_ = divided(input, size());
    inner.output_ = divided(output, size());
    inner.shape_.root = wrap(root);
    inner.shape_.tuned = -1;
    inner.shape_.is_phase = true;
    return inner;
  }

 private:
  [[nodiscard]] COLL_HOST_DEVICE region held(space where, holding holds, int parts) const {
    if (holds == holding::own) return {place::of(where, rank(), rank() + 1), size()};
    return {place::of(holds == holding::all ? where : space::absent, 0, parts), size()};
  }

  [[nodiscard]] COLL_HOST_DEVICE region unusable(space why) const {
    return {place::of(why, 0, 0), size()};
  }

  [[nodiscard]] COLL_HOST_DEVICE region layer(int index) const {
    const int surplus = input_.place_.count() - output_.place_.count();
    region made = surplus > 0 || (surplus == 0 && input_.cuts_ != nullptr) ? input_ : output_;
    made.place_.where = space::scratch;
    made.place_.layer = static_cast<std::uint8_t>(index);
    made.place_.read_only = false;
    return made;
  }

  COLL_HOST_DEVICE static region divided(const region& whole, int ranks) {
    return whole.ranks_ == ranks ? whole : region(whole.place_, ranks);
  }

  /// One host, or a host for each rank. Anything else has a layout().
  [[nodiscard]] COLL_HOST_DEVICE bool is_flat() const { return !has_levels(shape_); }
  [[nodiscard]] COLL_HOST_DEVICE const topology& layout() const { return *shape_.layout; }

  [[nodiscard]] COLL_HOST_DEVICE int own_lane() const {
    return rank() < 0 ? 0 : rank_in_host(rank()) % shape_.smallest_host;
  }

  [[nodiscard]] COLL_HOST_DEVICE verbs lane_numbered(int number) const {
    if (is_flat()) return subgroup(number, shape_.hosts);
    const int place = rank() >= 0 && rank_in_host(rank()) == number ? host_of(rank()) : -1;
    return among({layout().lane_runners, number * shape_.hosts, 1, shape_.hosts, place},
                 shape_.hosts);
  }

  /// Backends know only the communicator's own orders, and not those of a host's domains.
  [[nodiscard]] COLL_HOST_DEVICE region renumbered(const region& whole, numbering how, int count,
                                                   const int* cuts) const {
    place parts = whole.place_;
    if (parts.first != 0 || parts.last != size() || parts.numbered != numbering::by_rank ||
        (how != numbering::by_rank && !layout().is_communicator)) {
      return unusable(space::invalid);
    }
    parts.numbered = how;
    return {parts, count, cuts};
  }

  [[nodiscard]] COLL_HOST_DEVICE verbs among(const group& members, int hosts,
                                             const topology* inside = nullptr) const {
    verbs some = *this;
    some.group_ = members;
    some.shape_ = regrouped(shape_, members.size, hosts, inside);
    return some.rebound(input_, output_, 0);
  }

  Backend* backend_;
  call_shape shape_;
  group group_;
  region input_;
  region output_;
  bool has_init_;
  int layers_;  ///< The scratch regions in use.
};

}  // namespace coll::detail
