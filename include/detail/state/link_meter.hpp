#pragma once

#include <atomic>
#include <cstdint>

namespace coll::detail {

/// How many bytes have gone each way on one end of a link without shared memory. The link's user
/// writes it and the monitor reads it, which is how a cut link is told from a late peer.
struct link_meter {
  std::uint64_t communicator = 0;
  std::uint64_t channel = 0;
  int peer = 0;  ///< In the job's numbers.

  /// The bytes that the link has taken, and one more while it refuses to take any further.
  std::atomic<std::uint64_t> offered{};
  std::atomic<std::uint64_t> received{};
  std::atomic<std::uint64_t> empty_reads{};
  std::atomic<bool> is_needed{true};  ///< As any_link::set_needed().
};

}  // namespace coll::detail
