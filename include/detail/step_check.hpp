#pragma once

#include <cstddef>
#include <string>

#include "../coll/policy.hpp"
#include "verbs.hpp"

// The rules that a policy's steps must keep, on the host and on the device.
namespace coll::detail {

enum class step_fault {
  none,
  no_such_part,
  unequal_lengths,
  writes_input,
  no_such_peer,
  repeated_peer,
  no_source,
  too_long,
};

/// Follows "rank N".
inline std::string describe(step_fault fault) {
  const std::string step = "ran a policy with a step that ";
  switch (fault) {
    case step_fault::no_such_part: return step + "names parts that do not exist";
    case step_fault::unequal_lengths: return step + "joins regions of different lengths";
    case step_fault::writes_input: return step + "writes to the input";
    case step_fault::no_such_peer: return step + "names a rank that is not one of its peers";
    case step_fault::repeated_peer: return step + "names one rank twice on the same side";
    case step_fault::no_source: return step + "has no source";
    default: return step + "sends several parts at once, though its plan says `sends_single_parts`";
  }
}

struct step_check {
  step_fault fault = step_fault::none;
  std::size_t bytes = 0;  ///< Of every operand.
};

template <class Sources, class Targets>
[[gnu::always_inline]] COLL_HOST_DEVICE inline step_check check_step(const Sources& sources,
                                                                     const Targets& targets,
                                                                     const slice& window, int rank,
                                                                     int ranks,
                                                                     std::size_t longest_message) {
  step_check found;
  bool measured = false;
  bool communicates = false;
  const auto require = [&found](bool holds, step_fault otherwise) {
    if (!holds) found.fault = otherwise;
  };
  const auto check_side = [&](const auto& side) {
    side.each([&](auto is_region, const place& each) {
      const bool exists = each.first >= 0 && each.first <= each.last && each.last <= ranks;
      if constexpr (decltype(is_region)::value) {
        const std::size_t length = window.length(each);
        require(!measured || length == found.bytes, step_fault::unequal_lengths);
        require(exists, step_fault::no_such_part);
        found.bytes = length;
        measured = true;
      } else if (each.first < each.last) {
        communicates = true;
        require(exists && (rank < each.first || rank >= each.last), step_fault::no_such_peer);
        side.each([&](auto other_is_region, const place& other) {
          require(decltype(other_is_region)::value || &other <= &each ||
                      larger(each.first, other.first) >= smaller(each.last, other.last),
                  step_fault::repeated_peer);
        });
      }
    });
  };
  check_side(sources);
  check_side(targets);
  bool has_source = false;
  sources.each([&](auto is_region, const place& each) {
    has_source = has_source || decltype(is_region)::value || each.first < each.last;
  });
  targets.each([&](auto, const place& each) {
    require(each.where != space::input, step_fault::writes_input);
  });
  require(has_source, step_fault::no_source);
  if (found.fault == step_fault::none) {
    require(!communicates || found.bytes <= longest_message, step_fault::too_long);
  }
  return found;
}

}  // namespace coll::detail
