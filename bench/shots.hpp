#pragma once

#include <coll/collectives.hpp>
#include <string_view>

/// The one-shot or the two-shot form of `direct`, whatever the size.
template <int Count>
struct shots {};

template <int Count>
struct coll::all_reduce_policy<shots<Count>> {
  static constexpr std::string_view name = "shots";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = Count == 2}; }

  COLL_POLICY static void run(primitives auto& p) {
    Count == 1 ? detail::all_reduce_in_one_shot(p) : detail::all_reduce_in_two_shots(p);
  }
};
