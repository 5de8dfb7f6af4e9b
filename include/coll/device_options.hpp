#pragma once

/// @file
/// The settings of a device communicator, given in code.

#include <optional>

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

/// Settings for a `coll::device_communicator`.
///
/// Every field has an environment variable, and a field that is set wins over it.
///
/// @code{.cpp}
/// coll::device_communicator gpu{comm, {.max_blocks = 8, .trap = true}};
/// @endcode
struct device_options {
  /// The most thread blocks that a call may use (`COLL_GPU_MAX_BLOCKS`), from 1 to 256. Fewer leave
  /// more of the GPU to your own kernels and to other communicators. By default it is an eighth of
  /// what the GPU holds, and at most 32. The lowest of the ranks' values holds for all.
  std::optional<int> max_blocks{};
  /// Whether a kernel whose call has failed traps (`COLL_GPU_TRAP`), so that no later kernel reads
  /// its output. The process cannot use that GPU again. It is false by default.
  std::optional<bool> trap{};
  /// Whether replays of a graph take their turn among the communicator's other calls
  /// (`COLL_GPU_ORDER_GRAPHS`). It is true by default, and adds event nodes to the graph. If it is
  /// false, captured calls are only kernel nodes, and you must order each replay yourself.
  std::optional<bool> order_graphs{};
};

}  // namespace coll
