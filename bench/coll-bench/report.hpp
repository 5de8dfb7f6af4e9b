#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cases.hpp"
#include "flags.hpp"

namespace bench {

struct measurement {
  double microseconds = 0;           ///< For one call: the mean on the slowest rank.
  std::optional<std::size_t> wrong;  ///< Elements, over all ranks; empty if unchecked.
};

struct row {
  bench_case what;
  std::size_t count;  ///< Of the larger buffer.
  double bus_factor;
  measurement out_of_place;
  measurement in_place;
};

/// Rank 0's output: a table, row by row, and JSON at the end.
class report {
 public:
  /// Throws if the JSON file cannot be written, before any time is spent.
  report(const flags& given, int ranks, std::string transport);

  void add(const row& result);
  void finish();

 private:
  [[nodiscard]] bool prints_table() const { return flags_.json != "-"; }

  static void print_heading(std::string_view collective);
  [[nodiscard]] std::string to_json(std::size_t wrong, double mean_bus_bandwidth) const;

  const flags& flags_;
  int ranks_;
  std::string transport_;
  std::vector<row> rows_;
};

}  // namespace bench
