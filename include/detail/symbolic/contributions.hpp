#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "../base/text.hpp"
#include "../state/signature.hpp"

namespace coll::detail::symbolic {

/// The symbols that stand for data: each says whose inputs have been folded, left to right.
class contributions {
 public:
  using symbol = std::uint32_t;
  static constexpr symbol unwritten = 0;

  /// Ranks `first` to `last`, and before them the `init` of rank `init_of` unless that is negative.
  struct expected {
    int first;
    int last;
    int init_of = -1;
  };

  explicit contributions(int ranks) : ranks_(ranks), entries_(1) {
    for (int rank = 0; rank < ranks; ++rank) {
      for (const int source : {rank, init_source(rank)}) {
        entries_.push_back({runs_.size(), 1, 1, mix(1, static_cast<std::uint64_t>(source))});
        runs_.push_back({source, source + 1});
      }
    }
  }

  static symbol input_of(int rank) { return static_cast<symbol>(1 + 2 * rank); }
  static symbol init_of(int rank) { return input_of(rank) + 1; }

  [[nodiscard]] std::size_t count(symbol of) const { return entries_[of].count; }
  /// Equal only for folds of the same operands in the same grouping, which give the same bits.
  [[nodiscard]] std::uint64_t grouping(symbol of) const { return entries_[of].grouping; }

  symbol fold(std::span<const symbol> operands) {
    entry made{runs_.size(), 0, 0, 0};
    for (const symbol operand : operands) {
      const entry from = entries_[operand];
      made.count += from.count;
      made.grouping = mix(made.grouping + 1, from.grouping);
      for (std::size_t i = 0; i < from.runs; ++i) append(made, runs_[from.start + i]);
    }
    if (made.count > 4 * static_cast<std::size_t>(ranks_)) abridge(made);
    entries_.push_back(made);
    return static_cast<symbol>(entries_.size() - 1);
  }

  /// Empty if the symbol is what is wanted; otherwise it follows "the output".
  [[nodiscard]] std::string compare(symbol found, const expected& wanted, bool in_order) const {
    std::vector<run> right;
    if (wanted.init_of >= 0)
      right.push_back({init_source(wanted.init_of), init_source(wanted.init_of) + 1});
    if (wanted.first < wanted.last) right.push_back({wanted.first, wanted.last});
    if (std::ranges::equal(runs_of(found), right)) return {};

    const std::vector<int> times = tally(runs_of(found));
    const std::vector<int> right_times = tally(right);
    std::vector<int> missing;
    std::vector<int> doubled;
    std::vector<int> foreign;
    std::string text;
    const auto add = [&text](const std::string& more) {
      text += (text.empty() ? "" : " and ") + more;
    };
    for (int source = -ranks_ - 1; source < ranks_; ++source) {
      const int seen = times[slot(source)];
      const int due = right_times[slot(source)];
      if (seen == due) continue;
      if (source < 0) {
        add(seen < due ? "lacks init" : due == 0 ? "has another rank's init" : "has init twice");
      } else {
        (seen < due ? missing : due == 0 ? foreign : doubled).push_back(source);
      }
    }
    if (!missing.empty()) add(concat("is missing ", name_ranks(missing)));
    if (!doubled.empty()) add(concat("has ", name_ranks(doubled), " twice or more"));
    if (!foreign.empty()) add(concat("has ", name_ranks(foreign), ", which it should not"));
    if (text.empty() && in_order) add(concat("is out of rank order: ", spell(runs_of(found))));
    return text;
  }

 private:
  struct run {
    int first;
    int last;
    friend bool operator==(const run&, const run&) = default;
  };

  struct entry {
    std::size_t start;  ///< In `runs_`.
    std::size_t runs;
    std::size_t count;
    std::uint64_t grouping;
  };

  /// Below -1, so that it never continues into rank 0.
  static int init_source(int rank) { return -2 - rank; }
  [[nodiscard]] std::size_t slot(int source) const {
    return static_cast<std::size_t>(source) + static_cast<std::size_t>(ranks_) + 1;
  }

  [[nodiscard]] std::span<const run> runs_of(symbol of) const {
    return std::span(runs_).subspan(entries_[of].start, entries_[of].runs);
  }

  void append(entry& to, run more) {
    if (to.runs != 0 && runs_.back().last == more.first) {
      runs_.back().last = more.last;
    } else {
      runs_.push_back(more);
      ++to.runs;
    }
  }

  [[nodiscard]] std::vector<int> tally(std::span<const run> runs) const {
    std::vector<int> times(slot(ranks_));
    for (const run& each : runs) {
      for (int source = each.first; source < each.last; ++source) ++times[slot(source)];
    }
    return times;
  }

  /// A wrong policy can double a symbol at every step. Twice is as wrong as more.
  void abridge(entry& made) {
    const std::vector<int> times = tally(std::span(runs_).subspan(made.start));
    runs_.resize(made.start);
    made.runs = made.count = 0;
    for (int pass = 0; pass < 2; ++pass) {
      for (int source = -ranks_ - 1; source < ranks_; ++source) {
        if (times[slot(source)] <= pass) continue;
        append(made, {source, source + 1});
        ++made.count;
      }
    }
  }

  static std::string spell(std::span<const run> runs) {
    constexpr std::size_t most = 8;
    std::string text;
    for (const run& each : runs.first(std::min(runs.size(), most))) {
      text +=
          concat(text.empty() ? "" : ", ", each.first < 0 ? "init" : concat(each.first),
                 each.first >= 0 && each.last - each.first > 1 ? concat("-", each.last - 1) : "");
    }
    return runs.size() > most ? text + ", ..." : text;
  }

  int ranks_;
  std::vector<entry> entries_;
  std::vector<run> runs_;
};

}  // namespace coll::detail::symbolic
