#pragma once

// An algorithm that is not built in. The same lines run on the host, in a kernel and under verify.

#include <cstddef>
#include <string_view>

#include <coll/collectives.hpp>

struct torus {};

/// Lays the ranks out as a grid of w columns and h rows, as square as their number allows. Each row
/// reduces a share to each of its ranks, each column all-reduces its share, and each row gathers.
/// 2(w-1) + 2(h-1) steps, against the ring's 2(wh-1), for the same bytes.
template <>
struct coll::all_reduce_policy<torus> {
  static constexpr std::string_view name = "torus";
  static constexpr bool keeps_rank_order = false;

  /// So that coll::automatic_with<torus> can compare it with the built-in algorithms.
  static constexpr cost cost_for(const call_shape& shape) {
    const int width = width_of(shape.ranks), hops = width - 1 + shape.ranks / width - 1;
    const auto steps = 2 * static_cast<std::size_t>(hops);
    const std::size_t sent =
        2 * (shape.bytes - shape.bytes / static_cast<std::size_t>(shape.ranks));
    cost::level rings{.steps = steps, .messages = steps, .links = 1, .bytes = sent};
    if (shape.hosts == 1) return {.within = rings};
    rings.shared_bytes = sent * static_cast<std::size_t>(shape.largest_host);
    return {.across = rings};
  }

  COLL_HOST_DEVICE static constexpr int width_of(int ranks) {
    int width = 1;
    for (int divisor = 2; divisor * divisor <= ranks; ++divisor) {
      if (ranks % divisor == 0) width = divisor;
    }
    return width;
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), width = width_of(n);
    const auto row = p.subgroup(me - me % width, width);
    const auto column = p.subgroup(me % width, n / width, width);
    const region share = row.output().part(row.rank());

    delegate<reduce_scatter_policy<ring>>(row, p.input(), share);
    delegate<all_reduce_policy<ring>>(column, share, share);
    delegate<all_gather_policy<ring>>(row, share, p.output());
  }
};
