#pragma once

/// @file
/// The built-in algorithms of `coll::barrier`.
///
/// An all-reduce of empty buffers is a barrier, so all but `butterfly` are
/// those of `coll::all_reduce`. There are n ranks.

#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../policy.hpp"
#include "all_reduce.hpp"

namespace coll {

/// The dissemination barrier: in each round a rank signals the rank 1, 2, 4 and so on above it, and
/// waits for the one as far below. Each round doubles the number of ranks that it knows have
/// arrived.
///
/// Cost: ceil(log2 n) steps; each rank sends one empty message in each.
template <>
struct barrier_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::stepwise(shape, detail::sizes_of(shape).log, 0);
  }

  COLL_POLICY static void run(primitives auto& p) {
    for (int span = 1; span < p.size(); span *= 2) {
      p.send(p.wrap(p.rank() + span), p.input());
      p.recv(p.wrap(p.rank() - span), p.output());
    }
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct barrier_policy<automatic> : detail::chooser_among<detail::barrier_call, direct, butterfly,
                                                         numa, hierarchical<numa, butterfly>> {};

}  // namespace coll
