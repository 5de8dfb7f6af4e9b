#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <vector>

namespace versus {

/// One side of a race.
struct runner {
  std::function<void(int)> repeat;  ///< Makes that many calls.
  std::function<void()> check;      ///< Makes one on fresh input, and throws if it is wrong.
  std::function<void()> between{};  ///< If set, it comes before each call and is not timed.
};

template <class Call>
std::function<void(int)> repeating(Call call) {
  return [call](int calls) mutable {
    for (int i = 0; i < calls; ++i) call();
  };
}

/// Medians: of each side's time in microseconds, and of theirs over ours.
struct result {
  double ours;
  double theirs;
  double ratio;
};

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Microseconds for one call, on the slowest rank.
inline double batch(const runner& side, int calls) {
  using steady = std::chrono::steady_clock;
  side.check();
  steady::duration spent{};
  MPI_Barrier(MPI_COMM_WORLD);
  for (int left = calls; left > 0; left -= side.between ? 1 : calls) {
    if (side.between) side.between();
    const steady::time_point start = steady::now();
    side.repeat(side.between ? 1 : calls);
    spent += steady::now() - start;
  }
  double time = std::chrono::duration<double, std::micro>(spent).count() / calls;
  MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return time;
}

/// Batches of the two alternate, since only paired ratios survive a noisy machine.
inline result race(const runner& ours, const runner& theirs, std::size_t pairs = 15) {
  constexpr double batch_microseconds = 8000;
  const auto calls_for = [](const runner& side) {
    const int few = 2 + static_cast<int>(100 / batch(side, 2));
    return 2 * (1 + static_cast<int>(batch_microseconds / 2 / batch(side, few)));
  };
  const int our_calls = calls_for(ours);
  const int their_calls = calls_for(theirs);
  // Calls that take this long vary little, and would make a sweep take hours.
  if (our_calls == 2 && their_calls == 2) pairs = std::min<std::size_t>(pairs, 5);
  std::vector<double> our_times(pairs);
  std::vector<double> their_times(pairs);
  std::vector<double> ratios(pairs);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    if (pair % 2 == 0) our_times[pair] = batch(ours, our_calls);
    their_times[pair] = batch(theirs, their_calls);
    if (pair % 2 != 0) our_times[pair] = batch(ours, our_calls);
    ratios[pair] = their_times[pair] / our_times[pair];
  }
  return {median(our_times), median(their_times), median(ratios)};
}

}  // namespace versus
