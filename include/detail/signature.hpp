#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <source_location>
#include <string>
#include <string_view>

#include "../coll/annotations.hpp"
#include "text.hpp"

namespace coll::detail {

/// One-to-one in each argument, so two signatures that differ in a single field never collide.
COLL_HOST_DEVICE constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15U;
  hash = (hash ^ (hash >> 32)) * 0xD6E8FEB86659FD93U;
  return hash ^ (hash >> 32);
}

constexpr std::uint64_t mix(std::uint64_t hash, std::string_view text) {
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return mix(hash, text.size());
}

/// What a signature has of a call's sizes.
enum class counting : std::uint8_t {
  none,    ///< There are none, or only pairs of ranks know them.
  single,  ///< A count.
  listed,  ///< The sum of the counts, and a digest of them.
  tagged,  ///< A point-to-point call's count, with its peer as the root and its tag as the digest.
};

/// The part of a call's signature that is known at compile time. The hash depends on names and
/// sizes alone, so different compilers agree on it.
struct call_kind {
  std::string_view collective{};
  std::string_view family{};
  std::size_t element_size = 0;
  std::string_view op{};
  std::string_view algorithm{};
  bool built_in_op = true;
  bool commutative = true;  // Shown, but not hashed: it matters only through the schedule.
  bool rooted = false;
  counting counted = counting::none;
  std::uint64_t hash = 0;

  [[nodiscard]] constexpr bool is_pairwise() const {
    return counted == counting::none && element_size != 0;
  }
};

constexpr call_kind hashed(call_kind kind) {
  kind.hash = mix(mix(mix(mix(0, kind.collective), kind.family), kind.op), kind.algorithm);
  kind.hash = mix(mix(kind.hash, kind.element_size), kind.built_in_op ? 1U : 0U);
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

inline std::string type_name(const call_kind& kind) {
  const std::string family(kind.family);
  if (family == "struct") return std::to_string(kind.element_size) + "-byte struct";
  if (family.starts_with("indexed")) return concat(kind.element_size, "-byte ", family);
  const bool sized =
      family == "int" || family == "uint" || family == "float" || family == "complex";
  return sized ? family + std::to_string(8 * kind.element_size) : family;
}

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
  const std::string types =
      listed({type_name(kind),
              concat(kind.commutative && !kind.built_in_op ? "commutative " : "", kind.op),
              std::string(kind.algorithm)});
  const std::string values =
      listed({kind.counted == counting::none ? "" : concat("count=", made.count),
              kind.counted == counting::listed ? concat("counts=#", made.digest % 100'000) : "",
              kind.rooted ? concat("root=", made.root) : "",
              tagged ? concat("peer=", made.root, ", tag=", static_cast<int>(made.digest)) : ""});
  return concat(kind.collective, types.empty() ? "" : concat("<", types, ">"), "(", values, ")");
}

/// For example "train.cpp:212".
inline std::string locate(const call& made) {
  const std::string_view path = made.file;
  return std::string(path.substr(path.rfind('/') + 1)).append(":") + std::to_string(made.line);
}

}  // namespace coll::detail
