#include "report.hpp"

#include <cstdio>
#include <vector>

namespace coll::mpi {

void print_report() {
  int rank = 0;
  int ranks = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<std::int64_t> own;
  for (const function* each : all_functions()) {
    for (const function::tally& total : each->tallies)
      own.insert(own.end(), {total.calls.load(), total.nanoseconds.load()});
  }
  std::vector<std::int64_t> sums(own.size());
  PMPI_Reduce(own.data(), sums.data(), static_cast<int>(own.size()), MPI_INT64_T, MPI_SUM, 0,
              MPI_COMM_WORLD);
  if (rank != 0) return;

  std::fprintf(stderr,
               "coll: the collectives of %d ranks, with calls and seconds summed over ranks\n",
               ranks);
  std::fprintf(stderr, "  %-26s %12s %12s  %s\n", "function", "calls", "seconds", "outcome");
  const auto print = [](const char* name, std::int64_t calls, std::int64_t nanoseconds,
                        std::string_view text) {
    std::fprintf(stderr, "  %-26s %12lld %12.6f  %.*s\n", name, static_cast<long long>(calls),
                 static_cast<double>(nanoseconds) / 1e9, static_cast<int>(text.size()),
                 text.data());
  };
  std::array<std::array<std::int64_t, 2>, 2> totals{};
  const std::int64_t* next = sums.data();
  for (const function* each : all_functions()) {
    for (std::size_t result = 0; result < outcome_texts.size(); ++result, next += 2) {
      if (next[0] != 0) print(each->name, next[0], next[1], outcome_texts[result]);
      auto& total = totals[is_served(static_cast<outcome>(result)) ? 0 : 1];
      total = {total[0] + next[0], total[1] + next[1]};
    }
  }
  print("all", totals[0][0], totals[0][1], "served");
  print("all", totals[1][0], totals[1][1], "passed on");
}

}  // namespace coll::mpi
