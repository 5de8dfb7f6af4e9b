#include "tune.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include <coll/collectives.hpp>
#include <detail/config/tuning_file.hpp>
#include <detail/state/call_state.hpp>

#include "cases.hpp"
#include "layout.hpp"

namespace bench {
namespace {

using coll::detail::choice;
using coll::detail::concat;
using coll::detail::tuning_table;

/// An algorithm has to beat the one for the size before by this much, so that noise makes no rules.
constexpr double margin = 1.05;
constexpr int rounds = 7;
constexpr double batch_microseconds = 1000;

class tuner {
 public:
  tuner(coll::communicator& comm, const flags& given)
      : comm_(comm),
        context_(coll::detail::access::context(comm)),
        sizes_(given.sizes()),
        input_(sizes_.back()),
        output_(sizes_.back()) {}

  void tune(std::size_t collective) {
    const coll::detail::tunable& subject = coll::detail::tunables.at(collective);
    const std::string_view name = subject.rules.name;
    const int hosts = context_.state().facts().hosts;
    std::vector<choice> rivals;
    for (const choice each :
         {choice::direct, choice::butterfly, choice::tree, choice::ring, choice::hierarchical}) {
      const bool has_levels = hosts > 1 && hosts < comm_.size();
      if (subject.has(each) && (each != choice::hierarchical || has_levels)) rivals.push_back(each);
    }
    const bench_case what = find_case(name, "float", "sum", "automatic").value_or(bench_case{});
    std::size_t winner = 0;
    for (const std::size_t size : name == "barrier" ? std::vector<std::size_t>{0} : sizes_) {
      const layout where(name, size / sizeof(float), comm_.rank(), comm_.size());
      if (where.elements == 0 && size != 0) continue;
      const std::vector<double> times = race(collective, what, where, rivals);
      const auto fastest = std::ranges::min_element(times);
      if (*fastest * margin < times[winner])
        winner = static_cast<std::size_t>(fastest - times.begin());
      const std::size_t blocks = where.counts.empty() ? 1 : where.counts.size();
      add_rule({collective, rivals[winner], comm_.size(), hosts},
               where.elements / blocks * sizeof(float));
      if (comm_.rank() != 0) continue;
      std::string line;
      for (std::size_t i = 0; i < rivals.size(); ++i) {
        std::array<char, 32> time{};
        std::snprintf(time.data(), time.size(), " %.2f", times[i]);
        line += concat("  ", name_of(rivals[i]), time.data(), i == winner ? "*" : " ");
      }
      std::printf("%-15s %10zu B %s\n", std::string(name).c_str(), size, line.c_str());
      std::fflush(stdout);
    }
    // What wins at a few kilobytes may be the worst for a gigabyte.
    const bool has_rule = !table_.rules.empty() && table_.rules.back().collective == collective;
    if (has_rule && name != "barrier" && sizes_.back() < 16 * coll::detail::mebibyte)
      table_.rules.back().up_to = 2 * last_bytes_;
  }

  /// One rule a line, so that it is easy to edit.
  [[nodiscard]] std::string text() const {
    std::string rules;
    for (const tuning_table::rule& each : table_.rules) {
      nlohmann::ordered_json rule{
          {"collective", coll::detail::tunables.at(each.collective).rules.name},
          {"ranks", each.ranks},
          {"hosts", each.hosts}};
      if (each.up_to != tuning_table::rule{}.up_to) rule["up_to"] = each.up_to;
      rule["algorithm"] = name_of(each.algorithm);
      rules += concat(rules.empty() ? "" : ",", "\n    ", rule.dump());
    }
    return concat("{\n  \"version\": ", coll::detail::tuning_format, ",\n  \"rules\": [", rules,
                  "\n  ]\n}\n");
  }

 private:
  static std::string_view name_of(choice algorithm) {
    return coll::detail::choice_names.at(static_cast<std::size_t>(algorithm));
  }

  /// The border between two algorithms goes midway between the sizes at which each won.
  void add_rule(const tuning_table::rule& next, std::size_t bytes) {
    const double border = std::sqrt(static_cast<double>(std::exchange(last_bytes_, bytes)) *
                                    static_cast<double>(bytes));
    if (!table_.rules.empty() && table_.rules.back().collective == next.collective) {
      if (table_.rules.back().algorithm == next.algorithm) return;
      table_.rules.back().up_to = static_cast<std::size_t>(border);
    }
    table_.rules.push_back(next);
  }

  /// Each rival's median time in microseconds, on the slowest rank. They take turns.
  std::vector<double> race(std::size_t collective, const bench_case& what, const layout& where,
                           const std::vector<choice>& rivals) {
    const float zero = 0;
    const operands at{std::span(input_).first(where.in * sizeof(float)),
                      std::span(output_).first(where.out * sizeof(float)), where.counts,
                      reinterpret_cast<const std::byte*>(&zero)};
    const auto batch = [&](choice algorithm, int calls) {
      context_.retune(
          std::make_shared<const tuning_table>(tuning_table{{{collective, algorithm}}}));
      what.call(comm_, at);
      coll::barrier(comm_.with(coll::butterfly{}));
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) what.call(comm_, at);
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      return coll::all_reduce(comm_.with(coll::butterfly{}), time.count() / calls, coll::max{});
    };
    const int calls = 1 + static_cast<int>(batch_microseconds / (batch(rivals.front(), 1) + 0.1));
    std::vector<std::array<double, rounds>> samples(rivals.size());
    for (std::size_t round = 0; round < rounds; ++round) {
      for (std::size_t i = 0; i < rivals.size(); ++i) samples[i][round] = batch(rivals[i], calls);
    }
    std::vector<double> medians;
    for (std::array<double, rounds>& each : samples) {
      std::ranges::sort(each);
      medians.push_back(each[rounds / 2]);
    }
    return medians;
  }

  coll::communicator& comm_;
  coll::detail::host_engine& context_;
  std::vector<std::size_t> sizes_;
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
  tuning_table table_;
  std::size_t last_bytes_ = 0;
};

/// Returns false, and says why, if it cannot.
bool write_file(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  if (file << text << std::flush) return true;
  std::fprintf(stderr, "coll-bench: cannot write %s: %s\n", path.c_str(), std::strerror(errno));
  return false;
}

/// A table that is there may have been edited by hand, so it is kept beside the new one.
bool replace_file(const std::string& path, const std::string& text) {
  const std::string fresh = path + ".new";
  if (!write_file(fresh, text)) return false;
  if (std::filesystem::exists(path)) {
    std::filesystem::rename(path, path + ".old");
    std::printf("The table that was there is now %s.old\n", path.c_str());
  }
  std::filesystem::rename(fresh, path);
  std::printf("Wrote %s. Set COLL_TUNING to its path, on every rank.\n", path.c_str());
  return true;
}

/// Better to find out before measuring.
bool can_write(const std::string& path) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    std::fprintf(stderr, "coll-bench: cannot write %s: it is not a plain file\n", path.c_str());
    return false;
  }
  return write_file(path + ".new", "") && std::filesystem::remove(path + ".new");
}

}  // namespace

int tune(coll::communicator& comm, const flags& given) {
  std::vector<std::size_t> chosen;
  for (std::size_t i = 0; i < coll::detail::tunables.size(); ++i) {
    if (std::ranges::count(given.collectives, coll::detail::tunables.at(i).rules.name) != 0)
      chosen.push_back(i);
  }
  if (comm.size() == 1) throw std::invalid_argument("--tune needs a job of 2 ranks or more");
  if (chosen.empty()) throw std::invalid_argument("--tune takes neither send_recv nor a _v form");
  const bool is_writer = comm.rank() == 0;
  bool works = !is_writer || can_write(given.tune);
  coll::broadcast(comm.with(coll::direct{}), works, 0);
  if (!works) return 1;

  tuner search(comm, given);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (is_writer) std::printf("# %zu of %zu, in microseconds\n", i + 1, chosen.size());
    search.tune(chosen[i]);
  }
  comm.close();
  return !is_writer || replace_file(given.tune, search.text()) ? 0 : 1;
}

}  // namespace bench
