#pragma once

#include <array>

namespace coll::detail {

/// Where a rank runs, as a label at each level. Ranks of one host with equal labels share that NUMA
/// node or last-level cache. A rank that is not bound to one has -1.
struct location {
  int host = 0;
  int numa_node = -1;
  int cache = -1;

  [[nodiscard]] std::array<int, 3> labels() const { return {host, numa_node, cache}; }
};

}  // namespace coll::detail
