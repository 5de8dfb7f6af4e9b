// Sorts keys that are spread unevenly over the ranks, so that each rank ends with a sorted run and
// the runs follow one another.
//
//   coll-run -n 4 sample_sort

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <iterator>
#include <random>
#include <vector>

#include <coll/coll.hpp>

namespace {

using keys = std::vector<std::uint64_t>;

keys sample_sort(coll::communicator& comm, keys own) {
  const auto ranks = static_cast<std::size_t>(comm.size());
  std::ranges::sort(own);

  // Each sample stands for as many keys, so a rank with more keys has more say.
  const std::size_t spacing = 1 + coll::all_reduce(comm, own.size()) / (64 * ranks);
  keys sampled;
  for (std::size_t i = spacing / 2; i < own.size(); i += spacing) sampled.push_back(own[i]);
  keys samples = coll::all_gather_v(comm, sampled).data;
  std::ranges::sort(samples);

  std::vector<std::size_t> counts;
  auto start = own.begin();
  for (std::size_t rank = 1; rank <= ranks; ++rank) {
    const std::size_t splitter = rank * samples.size() / ranks;
    const auto end =
        splitter < samples.size() ? std::ranges::lower_bound(own, samples[splitter]) : own.end();
    counts.push_back(static_cast<std::size_t>(end - start));
    start = end;
  }

  keys received = coll::all_to_all_v(comm, own, counts).data;
  std::ranges::sort(received);
  return received;
}

/// Skewed in number and in value; rank 1 has none.
keys keys_of(int rank) {
  std::mt19937_64 random(static_cast<std::uint64_t>(rank));
  keys made(rank == 1 ? 0 : 50'000 * static_cast<std::size_t>(1 + rank % 3));
  for (std::uint64_t& key : made) key = random() >> (rank % 4 * 8);
  return made;
}

}  // namespace

int main() try {
  coll::communicator comm = coll::connect();
  const keys sorted = sample_sort(comm, keys_of(comm.rank()));

  // Rank 0 collects the result and compares it with a serial sort.
  const std::vector<std::size_t> counts = coll::gather(comm, sorted.size(), 0);
  keys all(coll::reduce(comm, sorted.size(), 0).value_or(0));
  coll::gather_v(comm, sorted, all, counts, 0);
  bool right = false;
  if (comm.rank() == 0) {
    keys serial;
    for (int rank = 0; rank < comm.size(); ++rank)
      std::ranges::copy(keys_of(rank), std::back_inserter(serial));
    std::ranges::sort(serial);
    right = all == serial;
    std::printf("%zu keys, at most %zu on a rank: %s\n", all.size(), std::ranges::max(counts),
                right ? "sorted" : "WRONG");
  }
  coll::broadcast(comm, right, 0);
  return right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
