#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include <coll/collectives.hpp>

// How the tuner times calls. Both functions are collective.
namespace bench {

/// The slowest rank's mean time for `call`, in microseconds, after one call to warm up.
inline double time_calls(coll::communicator& comm, int calls, const std::function<void()>& call) {
  call();
  coll::barrier(comm.with(coll::butterfly{}));
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done < calls; ++done) call();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return coll::all_reduce(comm.with(coll::butterfly{}), time.count() / calls, coll::max{});
}

/// How many calls of that many microseconds make a batch of about a millisecond.
inline int calls_in_batch(double microseconds) {
  return 1 + static_cast<int>(1000 / (microseconds + 0.1));
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace bench
