#pragma once

#include "../../coll/policy.hpp"
#include "../base/bits.hpp"
#include "costs.hpp"

namespace coll::detail {

/// One rank's place in either of two binary trees below a root. Tree 0 is a heap of the other
/// ranks, counted up from the root, and tree 1 the same counted down. Only the first half of a heap
/// has children, so no rank has them in both trees.
class tree_of_two {
 public:
  COLL_HOST_DEVICE tree_of_two(const primitives auto& p, int which)
      : ranks_(p.size()),
        root_(p.root()),
        direction_(which == 0 ? 1 : -1),
        place_(p.wrap(direction_ * (p.rank() - root_))) {}

  /// Not for the root.
  [[nodiscard]] COLL_HOST_DEVICE int parent() const { return rank_at(place_ / 2); }
  /// Each is one rank or none. The root has only a right child.
  [[nodiscard]] COLL_HOST_DEVICE peers left() const { return child(2 * place_); }
  [[nodiscard]] COLL_HOST_DEVICE peers right() const { return child(2 * place_ + 1); }
  [[nodiscard]] COLL_HOST_DEVICE bool forwards() const {
    return place_ != 0 && 2 * place_ < ranks_;
  }

  /// This tree's half of a region.
  [[nodiscard]] COLL_HOST_DEVICE region half_of(const region& whole) const {
    const int middle = (ranks_ + 1) / 2;
    return direction_ == 1 ? whole.parts(0, middle) : whole.parts(middle, ranks_);
  }

  static constexpr plan plan_for(const call_shape& shape) {
    return {.most_parts = 1, .parts = 2, .pipeline_depth = static_cast<int>(sizes_of(shape).log)};
  }

  static constexpr cost cost_for(const call_shape& shape) {
    cost total = pipeline(shape, sizes_of(shape).log, 2);
    if (shape.hosts > 1) return total;
    // Within a host a rank takes one slice at a time, so each waits for the whole depth of a tree.
    total.within.bytes *= total.within.steps;
    total.within.messages *= total.within.steps;
    total.pipelined = false;
    return total;
  }

 private:
  [[nodiscard]] COLL_HOST_DEVICE int rank_at(int place) const {
    return wrap(root_ + direction_ * place, ranks_);
  }
  [[nodiscard]] COLL_HOST_DEVICE peers child(int place) const {
    return place == 0 || place >= ranks_ ? peers{} : peers{rank_at(place), rank_at(place) + 1};
  }

  int ranks_;
  int root_;
  int direction_;
  int place_;  ///< 0 for the root; the children of place i are 2i and 2i + 1.
};

}  // namespace coll::detail
