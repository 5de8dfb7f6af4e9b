#pragma once

#include <string_view>

#include <coll/policy.hpp>

/// An algorithm that is sure to win a race: it does no work.
struct idle {};

template <>
struct coll::all_reduce_policy<idle> {
  static constexpr std::string_view name = "idle \"racer\"";
  static constexpr bool keeps_rank_order = true;

  static void run(primitives auto& /*p*/) {}
};
