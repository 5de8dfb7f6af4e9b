#pragma once

#include "../../coll/annotations.hpp"
#include "../base/bits.hpp"

namespace coll::detail {

/// A subtree: consecutive ranks, and the one that speaks for them.
struct branch {
  int rank;
  int first;
  int last;

  COLL_HOST_DEVICE explicit operator bool() const { return first < last; }
};

/// One rank's place in a binomial tree with any root. Ranks pair up in aligned spans of 1, 2, 4 and
/// so on. The root speaks for a span that it is in, and the lowest rank for any other. So a subtree
/// is always consecutive ranks, which keeps their order and their blocks together.
class binomial_tree {
 public:
  COLL_HOST_DEVICE binomial_tree(int rank, int ranks, int root)
      : rank_(rank), ranks_(ranks), root_(root) {
    while (span_ < ranks && around(rank, 2 * span_).rank == rank) span_ *= 2;
  }

  /// This rank's children are at the spans below this.
  [[nodiscard]] COLL_HOST_DEVICE int span() const { return span_; }
  [[nodiscard]] COLL_HOST_DEVICE branch own() const { return around(rank_, span_); }
  /// Not for the root.
  [[nodiscard]] COLL_HOST_DEVICE int parent() const { return around(rank_, 2 * span_).rank; }
  /// It may be empty.
  [[nodiscard]] COLL_HOST_DEVICE branch child(int span) const { return around(rank_ ^ span, span); }

 private:
  [[nodiscard]] COLL_HOST_DEVICE branch around(int rank, int span) const {
    const int first = rank & -span;
    return {(root_ & -span) == first ? root_ : first, first, smaller(first + span, ranks_)};
  }

  int rank_;
  int ranks_;
  int root_;
  int span_ = 1;
};

/// Folds a region with a peer's message. The lower rank's operand goes on the left.
COLL_POLICY void fold_in_order(auto& p, const auto& own, int peer, const auto& result) {
  if (peer < p.rank()) {
    p.fold(from(peer, own), to(result));
  } else {
    p.fold(from(own, peer), to(result));
  }
}

}  // namespace coll::detail
