#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace bench {

/// One rank's buffers in a collective whose larger buffer has about `total` elements, and what must
/// end up where. The root is rank 0. In the `_v` forms, blocks grow with the rank.
struct layout {
  /// A stretch of the output, which holds the inputs of `first_rank` to `last_rank` from `origin`.
  struct stretch {
    std::size_t start;
    std::size_t count;
    int first_rank;
    int last_rank;
    std::size_t origin;
  };

  layout(std::string_view collective, std::size_t total, int rank, int ranks) : elements(total) {
    const bool uneven = collective.ends_with("_v");
    if (uneven) collective.remove_suffix(2);
    in = out = total;
    if (collective == "all_reduce") {
      bus_factor = 2.0 * (ranks - 1) / ranks;
      expected = {{0, total, 0, ranks, 0}};
    } else if (collective == "reduce") {
      if (rank == 0) expected = {{0, total, 0, ranks, 0}};
    } else if (collective.ends_with("_scan")) {
      expected = {{0, total, 0, rank + (collective == "inclusive_scan" ? 1 : 0), 0}};
    } else if (collective == "broadcast" || collective == "send_recv") {
      const int source = collective == "broadcast" ? 0 : (rank + ranks - 1) % ranks;
      expected = {{0, total, source, source + 1, 0}};
    } else if (collective != "barrier") {
      lay_out_blocks(collective, uneven, rank, ranks);
    }
  }

  std::size_t elements;
  std::size_t in = 0;
  std::size_t out = 0;
  /// Where each starts when they are one buffer.
  std::size_t in_start = 0;
  std::size_t out_start = 0;
  std::vector<std::size_t> counts;
  std::vector<stretch> expected;
  /// What the busiest rank must move at the least, over the size: as in nccl-tests.
  double bus_factor = 1;

 private:
  void lay_out_blocks(std::string_view collective, bool uneven, int rank, int ranks) {
    const auto n = static_cast<std::size_t>(ranks), me = static_cast<std::size_t>(rank);
    const bool swaps = collective == "all_to_all";
    const std::size_t unit = elements / (uneven ? n * (n + 1) / 2 : n);
    const auto count = [&](std::size_t holder, std::size_t block) {
      return uneven ? unit * (1 + (block + (swaps ? holder : 0)) % n) : unit;
    };
    const auto start = [&](std::size_t holder, std::size_t block) {
      std::size_t sum = 0;
      for (std::size_t before = 0; before < block; ++before) sum += count(holder, before);
      return sum;
    };
    for (std::size_t block = 0; block < n; ++block) counts.push_back(count(me, block));
    in = out = elements = start(me, n);
    bus_factor = 1.0 * (ranks - 1) / ranks;
    if (collective.ends_with("scatter")) {
      out = counts[me];
      out_start = start(me, me);
      expected = {{0, out, 0, collective == "scatter" ? 1 : ranks, out_start}};
      return;
    }
    if (!swaps) {
      in = counts[me];
      in_start = start(me, me);
    }
    for (std::size_t block = 0; block < n && (collective != "gather" || rank == 0); ++block) {
      const int source = static_cast<int>(block);
      expected.push_back(
          {start(me, block), counts[block], source, source + 1, swaps ? start(block, me) : 0});
    }
  }
};

}  // namespace bench
