#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

#include "outcome.hpp"

// What COLL_MPI_REPORT prints.
namespace coll::mpi {

/// One of MPI's collective functions, and this rank's calls of it.
struct function {
  struct tally {
    std::atomic<std::int64_t> calls{};
    std::atomic<std::int64_t> nanoseconds{};
  };

  void count(outcome result, std::chrono::nanoseconds time) {
    tally& total = tallies[static_cast<std::size_t>(result)];
    total.calls.fetch_add(1, std::memory_order_relaxed);
    total.nanoseconds.fetch_add(time.count(), std::memory_order_relaxed);
  }

  const char* name;
  std::array<tally, outcome_texts.size()> tallies{};
};

/// Every function that has an entry point.
std::span<function* const> all_functions();

/// Collective over the world. Rank 0 prints the sums of all ranks' tallies.
void print_report();

}  // namespace coll::mpi
