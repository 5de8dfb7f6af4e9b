#pragma once

#include <cstddef>
#include <cstdint>

#include "../coll/policy.hpp"
#include "bits.hpp"
#include "slice.hpp"
#include "topology.hpp"

namespace coll::detail {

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

/// The model of `primitives` that every policy sees. It spells each verb as a transfer, the one
/// thing that a backend (the host, a thread block, the verifier) has to carry out.
template <class Backend>
class verbs {
 public:
  COLL_HOST_DEVICE verbs(Backend& backend, int rank, const call_shape& shape, const topology& hosts,
                         const frame& call, bool has_scratch)
      : backend_(&backend),
        hosts_(&hosts),
        shape_(shape),
        group_{nullptr, 0, 1, shape.ranks, rank},
        input_(held(space::input, call.input.holds)),
        output_(held(space::output, call.output.holds)),
        has_init_(call.init != nullptr),
        layers_(!has_scratch ? scratch_layers : int{has_init_}) {}

  [[nodiscard]] COLL_HOST_DEVICE int rank() const { return group_.rank; }
  [[nodiscard]] COLL_HOST_DEVICE int size() const { return shape_.ranks; }
  [[nodiscard]] COLL_HOST_DEVICE int root() const { return shape_.root; }
  [[nodiscard]] COLL_HOST_DEVICE int wrap(int rank) const { return detail::wrap(rank, size()); }
  [[nodiscard]] COLL_HOST_DEVICE const call_shape& shape() const { return shape_; }
  [[nodiscard]] COLL_HOST_DEVICE region input() const { return input_; }
  [[nodiscard]] COLL_HOST_DEVICE region output() const { return output_; }

  /// A new region, shaped like the larger of the input and the output. It lasts as long as `*this`.
  [[nodiscard]] COLL_HOST_DEVICE region scratch() {
    return layers_ < scratch_layers ? layer(layers_++) : unusable(space::no_scratch);
  }

  /// An exclusive scan's `init`, repeated.
  [[nodiscard]] COLL_HOST_DEVICE region init() const {
    region repeated = has_init_ ? layer(0) : unusable(space::absent);
    repeated.place_.read_only = true;
    return repeated;
  }

  COLL_HOST_DEVICE void send(int peer, const region& source) { fold(from(source), to(peer)); }
  COLL_HOST_DEVICE void recv(int peer, const region& target) { fold(from(peer), to(target)); }
  COLL_HOST_DEVICE void copy(const region& source, const region& target) {
    fold(from(source), to(target));
  }

  COLL_DETAIL_EITHER_SIDE
  template <class... Sources, class... Targets>
  COLL_HOST_DEVICE void fold(const places<source_side, Sources...>& sources,
                             const places<target_side, Targets...>& targets) const {
    static_assert(
        places<source_side, Sources...>::has_region || places<target_side, Targets...>::has_region,
        "coll: a fold needs a region among its sources or targets, to give its length");
    backend_->transfer(sources, targets, group_);
  }

  /// `count` ranks, from `first` on and `stride` apart. rank() is -1 on the others.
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

  /// The ranks of this rank's host.
  [[nodiscard]] COLL_HOST_DEVICE verbs host() const {
    if (shape_.hosts == 1 || rank() < 0) return *this;
    if (is_flat()) return subgroup(rank(), 1);
    const int* const start = hosts_->starts() + host_of(rank());
    return among({hosts_->order(), start[0], 1, start[1] - start[0], rank_in_host(rank())}, 1);
  }

  /// The lowest rank of each host.
  [[nodiscard]] COLL_HOST_DEVICE verbs leaders() const {
    if (is_flat()) return subgroup(0, shape_.hosts);
    const int place = rank_in_host(rank()) == 0 ? host_of(rank()) : -1;
    return among({hosts_->leaders(), 0, 1, shape_.hosts, place}, shape_.hosts);
  }

  /// The number that a rank's leader has in leaders().
  [[nodiscard]] COLL_HOST_DEVICE int host_of(int rank) const {
    if (is_flat()) return shape_.hosts == 1 ? 0 : rank;
    return hosts_->host_of()[wrap(rank)];
  }

  /// The number that a rank has in its host().
  [[nodiscard]] COLL_HOST_DEVICE int rank_in_host(int rank) const {
    if (is_flat()) return shape_.hosts == 1 ? rank : 0;
    return hosts_->position()[wrap(rank)] - hosts_->starts()[host_of(rank)];
  }

  /// The same memory, with one part for each host that holds the parts of its ranks.
  [[nodiscard]] COLL_HOST_DEVICE region by_host(const region& whole) const {
    if (is_flat()) return divided(whole, shape_.hosts);
    place parts = whole.place_;
    if (parts.first != 0 || parts.last != size() || parts.by_host) return unusable(space::invalid);
    parts.by_host = hosts_->interleaved;
    return {parts, shape_.hosts, hosts_->starts()};
  }

  /// For delegate().
  [[nodiscard]] COLL_HOST_DEVICE verbs rebound(const region& input, const region& output,
                                               int root) const {
    verbs inner = *this;
    inner.input_ = divided(input, size());
    inner.output_ = divided(output, size());
    inner.shape_.root = wrap(root);
    inner.shape_.tuned = -1;
    return inner;
  }

 private:
  [[nodiscard]] COLL_HOST_DEVICE region held(space where, holding holds) const {
    if (holds == holding::own) return {place::of(where, rank(), rank() + 1), size()};
    return {place::of(holds == holding::all ? where : space::absent, 0, size()), size()};
  }

  [[nodiscard]] COLL_HOST_DEVICE region unusable(space why) const {
    return {place::of(why, 0, 0), size()};
  }

  [[nodiscard]] COLL_HOST_DEVICE region layer(int index) const {
    region made = input_.place_.count() > output_.place_.count() ? input_ : output_;
    made.place_.where = space::scratch;
    made.place_.layer = static_cast<std::uint8_t>(index);
    made.place_.read_only = false;
    return made;
  }

  COLL_HOST_DEVICE static region divided(const region& whole, int ranks) {
    return whole.ranks_ == ranks ? whole : region(whole.place_, ranks);
  }

  /// One host, or a host for each rank. Only the whole communicator can be anything else.
  [[nodiscard]] COLL_HOST_DEVICE bool is_flat() const {
    return shape_.hosts == 1 || shape_.hosts == size();
  }

  [[nodiscard]] COLL_HOST_DEVICE verbs among(const group& members, int hosts) const {
    verbs some = *this;
    some.group_ = members;
    some.shape_.ranks = members.size;
    some.shape_.hosts = hosts;
    return some.rebound(input_, output_, 0);
  }

  Backend* backend_;
  const topology* hosts_;
  call_shape shape_;
  group group_;
  region input_;
  region output_;
  bool has_init_;
  int layers_;  ///< The scratch regions in use.
};

}  // namespace coll::detail
