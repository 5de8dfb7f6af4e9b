#pragma once

/// @file
/// The options and the result of `coll::verify`.

#include <cstddef>
#include <string>
#include <vector>

#include "annotations.hpp"  // Which checks the C++ standard.

namespace coll {

/// The call that `coll::verify` checks a policy for.
///
/// A proof holds for one shape of call. A policy that branches on the size, the root or the hosts
/// needs a `verify` for each branch.
struct verify_options {
  /// The number of ranks; at least 1.
  int ranks = 2;
  /// The size of the buffer, or of one block where each rank has a block; 1 MiB by default.
  std::size_t bytes = std::size_t{1} << 20;
  /// The root, for a collective that has one.
  int root = 0;
  /// A label for each rank; ranks with equal labels share a host. If it is empty, they all do.
  std::vector<int> hosts{};
  /// Whether to give the figures for an operator that needs the rank order. A policy that claims
  /// `keeps_rank_order` is proved for both kinds of operator either way.
  bool ordered = false;
  /// Whether the elements are narrow floats, which are reduced in `float`.
  bool widens = false;
  /// Whether the call runs on a GPU.
  bool on_device = false;
  /// Whether to draw the schedule in `verification::svg`.
  bool draw = false;
  /// A label for each rank; ranks of a host with equal labels share a NUMA node. It may be empty.
  std::vector<int> numa_nodes{};
  /// The same for last-level caches.
  std::vector<int> caches{};
};

/// What `coll::verify` found: the first flaw in a policy, or else its cost.
///
/// The figures are for the whole call as one slice.
struct verification {
  /// What one rank sends, and how long it must wait.
  struct traffic {
    /// The length of the longest chain of messages that ends at this rank.
    int steps = 0;
    /// How many peers it sends to or receives from.
    int links = 0;
    /// How many messages it sends.
    std::size_t messages = 0;
    /// How many bytes it sends.
    std::size_t bytes = 0;
    /// How many of those bytes go to other hosts.
    std::size_t bytes_across = 0;
  };

  /// What is wrong, or else the figures, in a few lines for people to read.
  std::string text;
  /// The rank at fault, or -1 if the policy is right.
  int rank = -1;
  /// Which of that rank's sends, receives, copies and folds is at fault, counted from 1; or 0 if no
  /// single one is.
  int step = 0;
  /// The figures of each rank.
  std::vector<traffic> ranks;
  /// The greatest of each figure over the ranks.
  traffic most;
  /// The schedule as an SVG picture, with a line for each rank and an arrow for each message. It is
  /// empty unless `verify_options::draw` was set.
  std::string svg;

  /// Returns whether the policy is right.
  explicit operator bool() const { return rank < 0; }
};

}  // namespace coll
