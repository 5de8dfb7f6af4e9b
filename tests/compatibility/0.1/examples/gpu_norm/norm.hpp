#pragma once

#include <coll/collectives.hpp>
#include <vector>

struct square {
  COLL_HOST_DEVICE float operator()(float x) const { return x * x; }
};

/// Sums `values` over the ranks; then each takes its own copy of the sum as its share of one long
/// vector, and this returns that vector's norm.
float norm_on_gpu(coll::communicator& comm, const std::vector<float>& values);
