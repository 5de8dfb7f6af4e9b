#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "../schedule/collective_rules.hpp"
#include "../schedule/topology.hpp"
#include "contributions.hpp"
#include "program.hpp"

namespace coll::detail::symbolic {

/// Consecutive parts, whose contents are `holds` of the inputs' parts from `origin` on.
struct segment {
  contributions::symbol holds;
  int origin;
  int parts;
};

using content = std::vector<segment>;

/// The call that is being proved.
struct problem {
  call_rules rules;
  call_shape shape;
  topology hosts;
  plan promised;
  int parts;                ///< Of the slice.
  std::size_t block_bytes;  ///< For the figures.
  bool in_place;
  bool in_order;
};

/// Every rank's buffers, with a symbol in each part. Its members throw a `flaw`.
class memory {
 public:
  explicit memory(const problem& posed)
      : posed_(posed), ranks_(posed.shape.ranks), symbols_(ranks_), spaces_(index(ranks_)) {
    for (int rank = 0; rank < ranks_ && posed.in_place; ++rank) {
      const place given = held_parts(posed.rules.input, rank);
      if (is_broadcast() && rank != posed.shape.root) continue;
      for (int part = given.first; part < given.last; ++part)
        cells(rank, given)[index(part)] = {contributions::input_of(rank), part, 0};
    }
  }

  void read(int rank, std::size_t step, const place& local, content& found) {
    const bool is_constant = local.where == space::input ? !posed_.in_place : local.read_only;
    const cell* const stored = is_constant ? nullptr : cells(rank, local).data();
    const contributions::symbol constant =
        local.where == space::input ? contributions::input_of(rank) : contributions::init_of(rank);
    found.clear();
    for (int at = 0; at < local.count(); ++at) {
      const int part = part_at(local, at);
      const cell next = is_constant ? cell{constant, part, 0} : stored[part];
      if (next.holds == contributions::unwritten) {
        throw flaw{
            rank, step,
            concat("reads ", name_space(local), " part ", part, ", which nothing has written")};
      }
      extend(found, {next.holds, next.origin, 1});
    }
  }

  /// `is_own` says that the data is a copy of this rank's input or output.
  void write(int rank, std::size_t step, const place& local, const content& data, bool is_own) {
    if (is_broadcast() && rank == posed_.shape.root && local.where == space::output && !is_own)
      throw flaw{rank, step, "writes to the root's data"};
    std::vector<cell>& stored = cells(rank, local);
    int at = 0;
    for (const segment& each : data) {
      for (int origin = each.origin; origin < each.origin + each.parts; ++origin) {
        const int part = part_at(local, at++);
        if (!fits(rank, part, each.holds, origin)) {
          throw flaw{rank, step,
                     concat("stores data from part ", origin, " in ", name_space(local), " part ",
                            part, ", whose length may differ")};
        }
        stored[index(part)] = {each.holds, origin, static_cast<std::uint32_t>(step)};
      }
    }
  }

  /// Backends go through a step part by part, so a target may share a part with another region only
  /// where both have it at the same place.
  void check_apart(int rank, std::size_t step, const place& target, const place& other) const {
    const auto storage = [this](const place& local) {
      if (local.where == space::scratch) return 2 + local.layer;
      return local.where == space::input && !posed_.in_place ? 1 : 0;
    };
    if (storage(target) != storage(other) || target == other || target.count() < 2) return;
    std::vector<int> position(index(ranks_), -1);
    for (int at = 0; at < other.count(); ++at) position[index(part_at(other, at))] = at;
    for (int at = 0; at < target.count(); ++at) {
      const int found = position[index(part_at(target, at))];
      if (found < 0 || found == at) continue;
      throw flaw{rank, step,
                 concat("writes ", name_space(target), " part ", part_at(target, at),
                        ", which it also uses at another place; go through scratch")};
    }
  }

  /// The sources all have the same number of parts.
  content fold(int rank, std::size_t step, std::span<const content* const> sources) {
    if (!posed_.rules.reduces())
      throw flaw{rank, step, std::string(describe(step_fault::no_operator))};
    struct cursor {
      const segment* at;
      int used;
    };
    std::vector<cursor> cursors;
    for (const content* each : sources) cursors.push_back({each->data(), 0});
    content result;
    std::vector<contributions::symbol> operands(sources.size());
    while (cursors[0].at != sources[0]->data() + sources[0]->size()) {
      const int origin = cursors[0].at->origin + cursors[0].used;
      int parts = ranks_;
      for (std::size_t i = 0; i < cursors.size(); ++i) {
        const auto [at, used] = cursors[i];
        if (at->origin + used != origin) {
          throw flaw{
              rank, step,
              concat("folds data from part ", origin, " with data from part ", at->origin + used)};
        }
        operands[i] = at->holds;
        parts = std::min(parts, at->parts - used);
      }
      for (cursor& each : cursors) {
        each.used += parts;
        if (each.used == each.at->parts) each = {each.at + 1, 0};
      }
      result.push_back({symbols_.fold(operands), origin, parts});
      if (posed_.promised.folds_once && operands.size() != index(ranks_)) {
        throw flaw{rank, step,
                   "folds fewer than all ranks' inputs, though its plan says `folds_once`"};
      }
    }
    return result;
  }

  /// Once every rank has finished.
  void check_outputs() {
    for (int rank = 0; rank < ranks_; ++rank) {
      const place output = held_parts(posed_.rules.output, rank);
      contributions::symbol proved = contributions::unwritten;
      for (int part = output.first; part < output.last; ++part) check_part(rank, part, proved);
    }
  }

 private:
  struct cell {
    contributions::symbol holds;
    int origin;
    std::uint32_t step;  ///< That wrote it.
  };

  static std::size_t index(int number) { return static_cast<std::size_t>(number); }

  static void extend(content& data, segment more) {
    if (!data.empty() && data.back().holds == more.holds &&
        data.back().origin + data.back().parts == more.origin) {
      data.back().parts += more.parts;
    } else {
      data.push_back(more);
    }
  }

  [[nodiscard]] bool is_broadcast() const {
    return posed_.rules.gives == meaning::roots && posed_.rules.cut == cutting::divided;
  }

  [[nodiscard]] int part_at(const place& local, int at) const {
    return local.part_at(at, posed_.hosts.order, ranks_);
  }

  [[nodiscard]] place held_parts(held who, int rank) const {
    const holding holds = holding_of(who, rank == posed_.shape.root);
    if (holds == holding::own) return place::of(space::output, rank, rank + 1);
    return place::of(space::output, 0, holds == holding::all ? posed_.parts : 0);
  }

  /// In place, the input's cells are the output's.
  std::vector<cell>& cells(int rank, const place& local) {
    std::vector<cell>& found =
        spaces_[index(rank)][local.where == space::scratch ? 1U + local.layer : 0U];
    found.resize(index(ranks_));
    return found;
  }

  [[nodiscard]] bool fits(int rank, int part, contributions::symbol holds, int origin) const {
    if (posed_.rules.cut == cutting::blocks && !posed_.rules.uneven) return true;
    if (posed_.rules.gives != meaning::transposed) return origin == part;
    return origin == rank && holds == contributions::input_of(part);
  }

  [[nodiscard]] contributions::expected due(int rank, int part) const {
    switch (posed_.rules.gives) {
      case meaning::reduction: return {0, ranks_};
      case meaning::prefix: return {0, rank + 1};
      case meaning::strict_prefix: return {0, rank, rank};
      case meaning::roots: return {posed_.shape.root, posed_.shape.root + 1};
      default: return {part, part + 1};
    }
  }

  /// `proved` is the last symbol that was right for this rank.
  void check_part(int rank, int part, contributions::symbol& proved) {
    const place output = place::of(space::output, 0, 0);
    const cell found = cells(rank, output)[index(part)];
    const auto wrong = [&](const std::string& how) {
      return flaw{rank, found.step, concat("leaves output part ", part, " so that it ", how)};
    };
    if (found.holds == contributions::unwritten)
      throw flaw{rank, 0, concat("never writes output part ", part)};
    const bool is_shared = posed_.rules.gives == meaning::reduction &&
                           posed_.rules.output == held::everywhere && rank != 0;
    const cell first = is_shared ? cells(0, output)[index(part)] : cell{};
    const bool same_bits =
        is_shared && symbols_.grouping(first.holds) == symbols_.grouping(found.holds);
    if (!same_bits && (found.holds != proved || !posed_.rules.reduces())) {
      const bool is_leaf =
          !posed_.rules.reduces() && found.holds == contributions::input_of(due(rank, part).first);
      const std::string how =
          is_leaf ? "" : symbols_.compare(found.holds, due(rank, part), posed_.in_order);
      if (!how.empty()) throw wrong(how);
      proved = found.holds;
    }
    const int origin = posed_.rules.gives == meaning::transposed ? rank : part;
    if (found.origin != origin)
      throw wrong(concat("holds data from part ", found.origin, ", and not from part ", origin));
    if (is_shared && !same_bits)
      throw wrong("is folded in another order than rank 0's, and the two may differ in their bits");
  }

  const problem& posed_;
  int ranks_;
  contributions symbols_;
  std::vector<std::array<std::vector<cell>, 1 + scratch_layers>> spaces_;
};

}  // namespace coll::detail::symbolic
