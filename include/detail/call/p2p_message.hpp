#pragma once

#include <cstddef>
#include <cstdint>

#include "../../coll/message_status.hpp"
#include "../state/signature.hpp"

namespace coll::detail {

inline constexpr call_kind probe_kind{.collective = "probe", .counted = counting::tagged};

/// One direction of a point-to-point call. Its digest is its tag, as 32 bits, and any `p2p_flag`s.
struct p2p_message {
  call made{.root = no_rank};
  std::byte* data = nullptr;

  explicit operator bool() const { return peer() != no_rank; }

  [[nodiscard]] int peer() const { return made.root; }
  [[nodiscard]] int tag() const { return static_cast<int>(made.digest); }
  [[nodiscard]] bool has(std::uint64_t flags) const { return (made.digest & flags) != 0; }
  /// What a send and its receive share: the tag, and whether it is the library's own.
  [[nodiscard]] std::uint64_t key() const {
    return made.digest & (p2p_flag::internal | UINT32_MAX);
  }
  [[nodiscard]] std::size_t bytes() const { return made.count * made.kind->element_size; }
  /// The same for a send and the receive that may match it.
  [[nodiscard]] std::uint32_t type() const { return static_cast<std::uint32_t>(made.kind->hash); }
};

/// A send or a receive, as `kind` says, of `count` elements.
constexpr p2p_message make_transfer(const call_kind& kind, std::byte* data, std::size_t count,
                                    int peer, int tag, call_site where) {
  return {{.kind = &kind,
           .count = count,
           .digest = static_cast<std::uint32_t>(tag),
           .root = peer,
           .line = where.line,
           .file = where.file},
          data};
}

/// The senders that a receive matches: one rank, or all.
struct source_filter {
  constexpr source_filter(int rank) : peer(rank) {}
  constexpr source_filter(any_source_t /*all*/) : peer(any_peer), flags(p2p_flag::any_source) {}

  int peer;
  std::uint64_t flags = 0;
};

/// The tags that a receive matches: one, or all.
struct tag_filter {
  constexpr tag_filter(int tag) : digest(static_cast<std::uint32_t>(tag)) {}
  constexpr tag_filter(any_tag_t /*all*/) : digest(p2p_flag::any_tag) {}

  std::uint64_t digest;
};

/// Turns a receive into one that takes any message from `source` with `tag` that fits its buffer.
constexpr p2p_message receive_matching(p2p_message receive, source_filter source, tag_filter tag) {
  receive.made.root = source.peer;
  receive.made.digest = tag.digest | source.flags | p2p_flag::up_to;
  return receive;
}

/// A receive that only reports the message, and leaves it to a later one.
constexpr p2p_message probe_matching(source_filter source, tag_filter tag, call_site where) {
  return {{.kind = &probe_kind,
           .digest = tag.digest | source.flags | p2p_flag::probe,
           .root = source.peer,
           .line = where.line,
           .file = where.file}};
}

}  // namespace coll::detail
