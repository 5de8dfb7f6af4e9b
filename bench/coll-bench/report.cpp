#include "report.hpp"

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

namespace bench {
namespace {

std::size_t bytes_of(const row& result) { return result.count * result.what.element_size; }

/// In GB/s.
double algorithm_bandwidth(const row& result, const measurement& one) {
  return one.microseconds > 0 ? static_cast<double>(bytes_of(result)) / one.microseconds / 1e3 : 0;
}

/// Comparable across rank counts and collectives.
double bus_bandwidth(const row& result, const measurement& one) {
  return algorithm_bandwidth(result, one) * result.bus_factor;
}

void write_file(const std::string& path, const std::string& text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  if (!(file << text << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write \"" + path + "\"");
  }
}

}  // namespace

report::report(const flags& given, int ranks, std::string transport)
    : flags_(given), ranks_(ranks), transport_(std::move(transport)) {
  if (!prints_table()) return;
  // Appending nothing proves the path, and keeps earlier results should this run fail.
  if (!flags_.json.empty()) write_file(flags_.json, "", std::ios::app);
  std::printf("# coll-bench: %d rank%s, transport %s, %zu iterations after %zu warm-up\n", ranks_,
              ranks_ == 1 ? "" : "s", transport_.c_str(), flags_.iterations, flags_.warm_up);
}

void report::print_heading(std::string_view collective) {
  std::printf("#\n# %-49s%24s%32s\n", std::string(collective).c_str(), "out-of-place", "in-place");
  std::printf("#%10s %10s %8s %5s %12s", "size", "count", "type", "redop", "algorithm");
  for (int side = 0; side < 2; ++side) {
    std::printf(" %9s %7s %7s %6s", "time", "algbw", "busbw", "#wrong");
  }
  std::printf("\n#%10s %10s %27s", "(B)", "(elements)", "");
  std::printf(" %9s %7s %7s %6s", "(us)", "(GB/s)", "(GB/s)", "");
  std::printf(" %9s %7s %7s\n", "(us)", "(GB/s)", "(GB/s)");
}

void report::add(const row& result) {
  const bool is_first = rows_.empty() || rows_.back().what.collective != result.what.collective;
  rows_.push_back(result);
  if (!prints_table()) return;
  if (is_first) print_heading(result.what.collective);
  std::string algorithm(result.what.algorithm);
  std::erase(algorithm, ' ');  // Scripts split the columns at spaces.
  std::printf("%11zu %10zu %8s %5s %12s", bytes_of(result), result.count,
              std::string(result.what.type).c_str(), std::string(result.what.op).c_str(),
              algorithm.c_str());
  for (const measurement& one : {result.out_of_place, result.in_place}) {
    std::printf(" %9.2f %7.2f %7.2f %6s", one.microseconds, algorithm_bandwidth(result, one),
                bus_bandwidth(result, one), one.wrong ? std::to_string(*one.wrong).c_str() : "N/A");
  }
  std::printf("\n");
  std::fflush(stdout);
}

void report::finish() {
  std::size_t wrong = 0;
  double mean = 0;
  for (const row& result : rows_) {
    for (const measurement& one : {result.out_of_place, result.in_place}) {
      wrong += one.wrong.value_or(0);
      mean += bus_bandwidth(result, one) / static_cast<double>(2 * rows_.size());
    }
  }
  if (!prints_table()) {
    std::fputs(to_json(wrong, mean).c_str(), stdout);
    return;
  }
  if (flags_.checks > 0) {
    std::printf("# Out of bounds values : %zu %s\n", wrong, wrong == 0 ? "OK" : "FAILED");
  }
  std::printf("# Avg bus bandwidth    : %.3f\n", mean);
  if (!flags_.json.empty()) write_file(flags_.json, to_json(wrong, mean), std::ios::trunc);
}

std::string report::to_json(std::size_t wrong, double mean_bus_bandwidth) const {
  using json = nlohmann::ordered_json;
  json results = json::array();
  for (const row& result : rows_) {
    const auto describe = [&](const measurement& one) {
      return json{{"time_us", one.microseconds},
                  {"algbw_gb_s", algorithm_bandwidth(result, one)},
                  {"busbw_gb_s", bus_bandwidth(result, one)},
                  {"wrong", one.wrong ? json(*one.wrong) : json()}};
    };
    results.push_back({{"collective", result.what.collective},
                       {"bytes", bytes_of(result)},
                       {"count", result.count},
                       {"type", result.what.type},
                       {"op", result.what.op},
                       {"algorithm", result.what.algorithm},
                       {"out_of_place", describe(result.out_of_place)},
                       {"in_place", describe(result.in_place)}});
  }
  const json all{{"ranks", ranks_},
                 {"transport", transport_},
                 {"iterations", flags_.iterations},
                 {"warm_up", flags_.warm_up},
                 {"wrong", flags_.checks > 0 ? json(wrong) : json()},
                 {"mean_busbw_gb_s", mean_bus_bandwidth},
                 {"results", results}};
  return all.dump(2) + "\n";
}

}  // namespace bench
