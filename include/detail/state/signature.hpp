#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <source_location>
#include <string>
#include <string_view>

#include "../../coll/annotations.hpp"
#include "../base/hash.hpp"
#include "../base/text.hpp"

namespace coll::detail {

/// What a signature has of a call's sizes.
enum class counting : std::uint8_t {
  none,    ///< There are none, or only pairs of ranks know them.
  single,  ///< A count.
  listed,  ///< The sum of the counts, and a digest of them.
  tagged,  ///< A point-to-point call's count, with its peer as the root and its tag as the digest.
};

/// The peer of a receive from any source, until it has found its message.
inline constexpr int any_peer = -2;

/// What a point-to-point call has in its digest, above its tag.
struct p2p_flag {
  /// The library's own message. Only such a receive matches it, and never for any tag.
  static constexpr std::uint64_t internal = 1ULL << 32;
  static constexpr std::uint64_t any_source = 1ULL << 33;
  static constexpr std::uint64_t any_tag = 1ULL << 34;
  static constexpr std::uint64_t up_to = 1ULL
                                         << 35;  ///< The message may be shorter than the buffer.
  static constexpr std::uint64_t probe = 1ULL << 36;
};

/// The part of a call's signature that is known at compile time. The hash depends on names and
/// sizes alone, so different compilers agree on it.
struct call_kind {
  std::string_view collective{};
  std::string_view type{};
  std::size_t element_size = 0;
  std::string_view op{};
  std::string_view algorithm{};
  bool built_in_op = true;
  bool elementwise = false;
  bool commutative = true;  // Shown, but not hashed: it matters only through the schedule.
  bool rooted = false;
  counting counted = counting::none;
  std::uint64_t hash = 0;
  /// Zeroes the padding of the whole elements in some bytes. Null if they have none.
  void (*clear_padding)(std::byte* elements, std::size_t bytes) = nullptr;

  [[nodiscard]] constexpr bool is_pairwise() const {
    return counted == counting::none && element_size != 0;
  }
};

constexpr call_kind hashed(call_kind kind) {
  kind.hash = mix(mix(mix(mix(0, kind.collective), kind.type), kind.op), kind.algorithm);
  kind.hash = mix(mix(kind.hash, kind.element_size), kind.built_in_op ? 1U : 0U);
  kind.hash = mix(kind.hash, kind.elementwise ? 1U : 0U);
  return kind;
}

/// Where a call is in the source, which need not be C++. The name must outlive the job.
struct call_site {
  constexpr call_site(std::source_location where) : file(where.file_name()), line(where.line()) {}
  constexpr call_site(const char* name, std::uint32_t number) : file(name), line(number) {}

  const char* file;
  std::uint32_t line;
};

/// A call as its rank made it.
struct call {
  const call_kind* kind = nullptr;
  std::size_t count = 0;
  std::uint64_t digest = 0;
  int root = 0;
  std::uint32_t schedule = 0;  ///< See schedule_of().
  std::uint32_t line = 0;
  const char* file = "";

  [[nodiscard]] std::uint64_t hash() const {
    const std::uint64_t small = std::uint64_t{schedule} << 32 | static_cast<std::uint32_t>(root);
    // A round for each, or a difference in one could cancel that in another.
    return mix(mix(mix(kind->hash, digest), small), count);
  }
};

/// For example "all_reduce<float32, sum, ring>(count=513)".
inline std::string describe(const call& made) {
  const call_kind& kind = *made.kind;
  const auto listed = [](std::initializer_list<std::string> items) {
    std::string text;
    for (const std::string& item : items) {
      if (!item.empty()) text.append(text.empty() ? "" : ", ").append(item);
    }
    return text;
  };
  const bool tagged = kind.counted == counting::tagged;
  const auto has = [&](std::uint64_t flag) { return tagged && (made.digest & flag) != 0; };
  const bool is_unmatched = has(p2p_flag::any_source) && made.root == any_peer;
  const std::string tag = has(p2p_flag::any_tag) ? "any" : concat(static_cast<int>(made.digest));
  const std::string types =
      listed({std::string(kind.type),
              concat(kind.commutative && !kind.built_in_op ? "commutative " : "",
                     kind.elementwise ? "elementwise " : "", kind.op),
              std::string(kind.algorithm)});
  const std::string values =
      listed({kind.counted == counting::none || has(p2p_flag::probe)
                  ? ""
                  : concat(has(p2p_flag::up_to) ? "count<=" : "count=", made.count),
              kind.counted == counting::listed ? concat("counts=#", made.digest % 100'000) : "",
              kind.rooted ? concat("root=", made.root) : "",
              tagged ? concat("peer=", is_unmatched ? "any" : concat(made.root)) : "",
              tagged && !has(p2p_flag::internal) ? concat("tag=", tag) : ""});
  return concat(kind.collective, types.empty() ? "" : concat("<", types, ">"), "(", values, ")");
}

/// For example "train.cpp:212". A call through a C interface has only its function's name.
inline std::string locate(const call& made) {
  const std::string_view path = made.file;
  if (made.line == 0) return std::string(path);
  return concat(path.substr(path.rfind('/') + 1), ":", made.line);
}

}  // namespace coll::detail
