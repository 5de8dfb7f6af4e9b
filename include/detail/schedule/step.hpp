#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "../../coll/region.hpp"
#include "primitives.hpp"
#include "slice.hpp"

// One verb of a policy, and the rules that it must keep on every backend.
namespace coll::detail {

enum class step_fault {
  none,
  no_such_part,
  no_such_buffer,
  no_scratch,
  unequal_lengths,
  writes_input,
  no_such_peer,
  repeated_peer,
  no_source,
  no_operator,
  too_long,
};

/// Follows "a step that".
constexpr std::string_view describe(step_fault fault) {
  switch (fault) {
    case step_fault::no_such_part: return "names parts that do not exist";
    case step_fault::no_such_buffer: return "uses a buffer that this rank does not have";
    case step_fault::no_scratch:
      return "uses scratch beyond the 4 regions that there are, or none under `sends_single_parts`";
    case step_fault::unequal_lengths: return "joins regions of different lengths";
    case step_fault::writes_input: return "writes to the input";
    case step_fault::no_such_peer: return "names a rank that is not one of its peers";
    case step_fault::repeated_peer: return "names one rank twice on the same side";
    case step_fault::no_source: return "has no source";
    case step_fault::no_operator: return "folds several sources in a call that has no operator";
    default:
      return "sends more parts at once than its plan's `sends_single_parts` or `most_parts` allows";
  }
}

/// Follows "rank N".
inline std::string describe_policy_fault(step_fault fault) {
  return std::string("ran a policy with a step that ").append(describe(fault));
}

/// One side of a step.
struct place_list {
  const place* items;
  int count;

  template <class Visitor>
  void each(Visitor&& visitor) const {
    for (int i = 0; i < count; ++i) visitor(items[i].is_region(), items[i]);
  }

  /// With each of several ranks counted.
  [[nodiscard]] int size() const {
    int total = 0;
    for (int i = 0; i < count; ++i) total += items[i].is_region() ? 1 : items[i].count();
    return total;
  }
};

/// Parts that lie end to end in every region of a step.
struct piece {
  int at;
  int parts;
  std::size_t bytes;
};

struct step_check {
  step_fault fault;
  int pieces;
  std::size_t bytes;  ///< Of every operand.
  /// Where only a pair knows a block's length, the whole of that length, which the pair's messages
  /// carry. Once the slices have passed it, the step is `spent` and both leave it out.
  std::size_t block_bytes;
  bool spent;
};

/// Any step at all. A message holds its regions' parts end to end.
struct step {
  place_list sources;
  place_list targets;
  group among;

  template <class Visitor>
  void each_region(Visitor&& visitor) const {
    const auto visit = [&](bool is_region, const place& each) {
      if (is_region) visitor(each);
    };
    sources.each(visit);
    targets.each(visit);
  }

  [[nodiscard]] const place& any_region() const {
    const place* found = nullptr;
    each_region([&found](const place& each) { found = &each; });
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): a verb always has a region.
    return *found;
  }

  [[nodiscard]] bool communicates() const {
    int regions = 0;
    each_region([&regions](const place&) { ++regions; });
    return sources.size() + targets.size() > regions;
  }

  /// The rules that need no lengths.
  [[nodiscard]] step_fault check_operands() const {
    const int parts = any_region().count();
    step_fault fault = sources.size() == 0 ? step_fault::no_source : step_fault::none;
    each_region([&](const place& each) {
      if (each.count() != parts) fault = step_fault::unequal_lengths;
    });
    targets.each([&](bool is_region, const place& each) {
      if (is_region && each.read_only) fault = step_fault::writes_input;
    });
    check_side(sources, fault);
    check_side(targets, fault);
    return fault;
  }

  void check_side(const place_list& side, step_fault& fault) const {
    for (const place* each = side.items; each != side.items + side.count; ++each) {
      if (each->where == space::absent) fault = step_fault::no_such_buffer;
      if (each->where == space::no_scratch) fault = step_fault::no_scratch;
      if (each->where == space::invalid) fault = step_fault::no_such_part;
      if (each->is_region() || each->first == each->last) continue;
      if (each->first < 0 || each->last > among.size ||
          (among.rank >= each->first && among.rank < each->last)) {
        fault = step_fault::no_such_peer;
      }
      for (const place* other = side.items; other != each; ++other) {
        if (!other->is_region() &&
            larger(each->first, other->first) < smaller(each->last, other->last)) {
          fault = step_fault::repeated_peer;
        }
      }
    }
  }

  /// The piece that starts at entry `at` of the regions.
  [[nodiscard]] piece piece_at(const slice& window, int at) const {
    const place& lead = any_region();
    int parts = lead.count() - at;
    if (parts > 1)
      each_region([&](const place& each) { parts = smaller(parts, window.run_at(each, at)); });
    return {at, parts, window.find(lead, at, parts).bytes};
  }

  [[nodiscard]] step_check check(const slice& window, bool has_operator) const {
    step_check found{check_operands(), 0, 0, 0, false};
    if (found.fault != step_fault::none) return found;
    const place& lead = any_region();
    int at = 0;
    do {
      const piece next = piece_at(window, at);
      each_region([&](const place& each) {
        if (&each != &lead && window.find(each, at, next.parts).bytes != next.bytes)
          found.fault = step_fault::unequal_lengths;
      });
      at += next.parts;
      found.bytes += next.bytes;
      ++found.pieces;
    } while (at < lead.count());

    if (!has_operator && found.bytes != 0 && sources.size() > 1)
      found.fault = step_fault::no_operator;
    const bool pairs = window.call().cut == cutting::pairs;
    if ((found.bytes > window.cuts().longest_message || (pairs && at > 1)) && communicates())
      found.fault = step_fault::too_long;
    if (pairs) {
      found.block_bytes = window.block_bytes(lead);
      found.spent = window.done() != 0 && found.bytes == 0;
    }
    return found;
  }
};

template <class Sources, class Targets>
step step_of(const Sources& sources, const Targets& targets, const group& among) {
  return step{place_list{sources.items, Sources::count}, place_list{targets.items, Targets::count},
              among};
}

/// What a policy's verbs go to: the host, a GPU's launcher or the prover.
class step_sink {
 public:
  template <class Sources, class Targets>
  void transfer(const Sources& sources, const Targets& targets, const group& among) {
    perform(step_of(sources, targets, among));
  }

 protected:
  ~step_sink() = default;

 private:
  virtual void perform(const step& verb) = 0;
};

template <class Policy>
void run_policy(verbs<step_sink>& p) {
  detail::apply_policy<Policy>(p);
}

}  // namespace coll::detail
