#pragma once

#include <string_view>

#include "../../detail/chooser.hpp"
#include "../policy.hpp"
#include "all_reduce.hpp"

// The buffers are empty, so any all-reduce is a barrier.
namespace coll {

/// Each round doubles the run of ranks that a rank has heard of. ceil(log2 n) steps.
template <>
struct barrier_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";

  COLL_POLICY static void run(primitives auto& p) {
    for (int span = 1; span < p.size(); span *= 2) {
      p.send(p.wrap(p.rank() + span), p.input());
      p.recv(p.wrap(p.rank() - span), p.output());
    }
  }
};

template <>
struct barrier_policy<automatic>
    : detail::chooser<barrier_policy, detail::barrier_tuning, direct, butterfly> {};

}  // namespace coll
