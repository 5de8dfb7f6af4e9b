#include "tune.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <detail/state/call_state.hpp>

#include "cases.hpp"
#include "fit.hpp"
#include "layout.hpp"
#include "table_file.hpp"
#include "timing.hpp"

namespace bench {
namespace {

using coll::detail::algorithm;

/// An algorithm has to beat the one for the size before by this much, so that noise makes no rules.
constexpr double margin = 1.05;
/// One that the model expects to be this many times slower than its choice is not raced.
constexpr std::uint64_t hopeless = 10;
constexpr int rounds = 7;
constexpr double not_raced = std::numeric_limits<double>::max();

class tuner {
 public:
  tuner(coll::communicator& comm, const flags& given, const coll::detail::cost_model& model)
      : comm_(comm),
        shape_(coll::detail::laid_out(
            {.model = &model}, coll::detail::access::context(comm).state().hosts(false).view())),
        sizes_(given.sizes()),
        input_(sizes_.back()),
        output_(sizes_.back()) {}

  void tune(std::size_t collective, const algorithms& rivals) {
    const coll::detail::call_rules& subject = coll::detail::tunables.at(collective).rules;
    const std::string name(subject.name);
    const bench_case what = find_case(name, "float", "sum").value_or(bench_case{});
    const auto built_in = std::ranges::count(rivals, false, &algorithm::is_users);
    std::size_t winner = 0;
    std::size_t built_in_winner = 0;  // For the calls that do not list the user's algorithms.
    last_rules_ = 0;
    for (const std::size_t size : name == "barrier" ? std::vector<std::size_t>{0} : sizes_) {
      const layout where(name, size / sizeof(float), comm_.rank(), comm_.size());
      if (where.elements == 0 && size != 0) continue;
      shape_.bytes = where.elements / std::max<std::size_t>(where.counts.size(), 1) * sizeof(float);
      const algorithm& expected = coll::detail::choose(rivals, shape_, subject);
      const std::vector<double> times = race(what, where, rivals, expected, subject.cut);
      const auto judge = [&](std::size_t& best, std::ptrdiff_t among) {
        const auto fastest = std::min_element(times.begin(), times.begin() + among);
        if (*fastest * margin < times[best])
          best = static_cast<std::size_t>(fastest - times.begin());
      };
      judge(built_in_winner, built_in);
      judge(winner, std::ssize(rivals));
      if (!rivals[winner].is_users) winner = built_in_winner;
      add_rules(collective, rivals[winner], rivals[built_in_winner]);
      if (comm_.rank() != 0) continue;
      std::printf("%-15s %10zu B ", name.c_str(), size);
      for (std::size_t i = 0; i < rivals.size(); ++i) {
        if (times[i] == not_raced) continue;
        std::printf("  %s %.2f", std::string(rivals[i].name).c_str(), times[i]);
        if (rivals[i].cost_for != nullptr)
          std::printf(
              " (%.2f)",
              static_cast<double>(estimate_of(rivals[i], shape_, subject.cut).nanoseconds) / 1000);
        std::printf("%s", i == winner ? "*" : " ");
      }
      std::printf("\n");
      std::fflush(stdout);
    }
    // What wins at a few kilobytes may be the worst for a gigabyte.
    if (name != "barrier" && sizes_.back() < 16 * coll::detail::mebibyte)
      end_rules_at(2 * last_bytes_);
  }

  [[nodiscard]] const std::vector<named_rule>& rules() const { return rules_; }

 private:
  void end_rules_at(std::size_t bytes) {
    for (named_rule& each : std::span(rules_).last(last_rules_)) each.up_to = bytes;
  }

  /// The border between two algorithms goes midway between the sizes at which each won.
  void add_rules(std::size_t collective, const algorithm& winner, const algorithm& built_in) {
    const double border = std::sqrt(static_cast<double>(std::exchange(last_bytes_, shape_.bytes)) *
                                    static_cast<double>(shape_.bytes));
    const std::span last = std::span(rules_).last(last_rules_);
    if (!last.empty() && last.front().algorithm == winner.id &&
        last.back().algorithm == built_in.id)
      return;
    end_rules_at(static_cast<std::size_t>(border));
    last_rules_ = winner.is_users ? 2 : 1;
    for (std::size_t i = 0; i < last_rules_; ++i) {
      const algorithm* const each = i == 0 ? &winner : &built_in;
      rules_.push_back({{.collective = collective,
                         .algorithm = each->id,
                         .ranks = shape_.ranks,
                         .hosts = shape_.hosts,
                         .is_users = each->is_users},
                        each->name});
    }
  }

  /// Each rival's median time in microseconds, on the slowest rank. They take turns.
  std::vector<double> race(const bench_case& what, const layout& where, const algorithms& rivals,
                           const algorithm& expected, coll::detail::cutting cut) {
    const float zero = 0;
    const operands at{std::span(input_).first(where.in * sizeof(float)),
                      std::span(output_).first(where.out * sizeof(float)), where.counts,
                      reinterpret_cast<const std::byte*>(&zero)};
    const auto batch = [&](const algorithm& one, int calls) {
      use_algorithms(comm_, {one});
      return time_calls(comm_, calls, [&] { what.call(comm_, at); });
    };
    const std::uint64_t limit = hopeless * estimate_of(expected, shape_, cut).nanoseconds;
    const int calls = calls_in_batch(batch(expected, 1));
    std::vector<std::vector<double>> samples(rivals.size());
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t i = 0; i < rivals.size(); ++i) {
        const algorithm& one = rivals[i];
        if (one.is_users ||
            (one.competes(shape_) && estimate_of(one, shape_, cut).nanoseconds <= limit))
          samples[i].push_back(batch(one, calls));
      }
    }
    std::vector<double> medians(rivals.size(), not_raced);
    for (std::size_t i = 0; i < rivals.size(); ++i) {
      if (!samples[i].empty()) medians[i] = median(samples[i]);
    }
    return medians;
  }

  coll::communicator& comm_;
  coll::call_shape shape_;
  std::vector<std::size_t> sizes_;
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
  std::vector<named_rule> rules_;
  std::size_t last_rules_ = 0;  ///< How many of them are for the latest size.
  std::size_t last_bytes_ = 0;
};

}  // namespace

int tune(coll::communicator& comm, const flags& given, const algorithm_table& known) {
  using coll::detail::tunables;
  std::vector<std::size_t> chosen;
  for (std::size_t i = 0; i < tunables.size(); ++i) {
    if (std::ranges::count(given.collectives, tunables.at(i).rules.name) != 0) chosen.push_back(i);
  }
  if (comm.size() == 1) throw std::invalid_argument("--tune needs a job of 2 ranks or more");
  if (chosen.empty()) throw std::invalid_argument("--tune takes neither send_recv nor a _v form");
  const bool is_writer = comm.rank() == 0;
  bool works = !is_writer || can_write(given.tune);  // Better to find out before measuring.
  coll::broadcast(comm.with(coll::direct{}), works, 0);
  if (!works) return 1;

  const coll::detail::cost_model model = fit_model(comm);
  if (is_writer) print_model(model);
  tuner search(comm, given, model);
  for (std::size_t i = 0; i < chosen.size() && !given.model_only; ++i) {
    if (is_writer)
      std::printf("# %zu of %zu, in microseconds: measured (and predicted)\n", i + 1,
                  chosen.size());
    search.tune(chosen[i], known.find(tunables.at(chosen[i]).rules.name, "automatic"));
  }
  comm.close();
  return !is_writer || write_table(given.tune, model, search.rules()) ? 0 : 1;
}

}  // namespace bench
