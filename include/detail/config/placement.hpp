#pragma once

#include <string>
#include <vector>

namespace coll::detail {

inline constexpr int most_ranks = 1 << 20;

/// Which rank of which job this is, and who says so.
struct placement {
  int rank = 0;
  int size = 1;
  std::string launcher = "COLL_RANK";
  // For a job that the application sees as a part of a larger one, as PyTorch does a group.
  std::string name = "world";
  std::vector<int> outer_ranks{};  ///< What a trace calls each rank. Empty for their own numbers.
};

}  // namespace coll::detail
