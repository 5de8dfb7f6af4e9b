#pragma once

/// @file
/// The wildcards of a receive, and what it reports of the message that it found.

#include <cstddef>

namespace coll {

/// A peer that is not there: sending to it and receiving from it do nothing.
inline constexpr int no_rank = -1;

/// The type of `coll::any_source`.
struct any_source_t {
  /// Explicit, so that `{}` is not a wildcard.
  explicit any_source_t() = default;
};

/// The type of `coll::any_tag`.
struct any_tag_t {
  /// Explicit, so that `{}` is not a wildcard.
  explicit any_tag_t() = default;
};

/// In place of the peer of a receive or a probe, matches every sender, as `MPI_ANY_SOURCE` does.
/// It is not an `int`, so that a rank that was computed wrongly is never taken for it.
inline constexpr any_source_t any_source{};

/// In place of the tag of a receive or a probe, matches every tag, as `MPI_ANY_TAG` does. It is not
/// an `int`, since every `int` is a tag.
inline constexpr any_tag_t any_tag{};

/// The message that a receive or a probe found: the counterpart of `MPI_Status`.
///
/// If there was no message, as in a receive from `coll::no_rank`, it has its default values.
struct message_status {
  /// The rank that sent it.
  int source = no_rank;
  /// The tag that the sender gave.
  int tag = 0;
  /// How many elements were sent.
  std::size_t count = 0;
  /// Their length in bytes.
  std::size_t bytes = 0;

  /// Returns whether all the members are equal.
  bool operator==(const message_status&) const = default;
};

}  // namespace coll
