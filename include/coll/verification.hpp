#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace coll {

/// The call that `verify` runs a policy for. A policy that looks at its shape has a schedule for
/// each answer, and each needs a `verify` of its own.
struct verify_options {
  int ranks = 2;
  std::size_t bytes = std::size_t{1} << 20;  ///< As in `call_shape`.
  int root = 0;
  std::vector<int> hosts{};  ///< A label for each rank's host; empty if there is one host.
  /// Whose figures to give. A policy that claims `keeps_rank_order` is proved for both.
  bool ordered = false;
  bool widens = false;
  bool on_device = false;
  bool draw = false;  ///< Fills in `verification::svg`.
};

/// What `verify` found. The figures are for the whole call as one slice.
struct verification {
  struct traffic {
    int steps = 0;  ///< The longest chain of messages that ends at this rank.
    int links = 0;  ///< The peers that it sends to or receives from.
    std::size_t messages = 0;
    std::size_t bytes = 0;         ///< That it sends.
    std::size_t bytes_across = 0;  ///< Those of them that go to other hosts.
  };

  /// What is wrong, or else the figures, in a few lines.
  std::string text;
  int rank = -1;  ///< At fault; -1 if the policy is right.
  int step = 0;   ///< That rank's verb, counted from 1; 0 if no one verb is at fault.
  std::vector<traffic> ranks;
  traffic most;  ///< The greatest of each figure.
  std::string svg;

  /// Whether the policy is right.
  explicit operator bool() const { return rank < 0; }
};

}  // namespace coll
