#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "../coll/annotations.hpp"
#include "operator_traits.hpp"
#include "types.hpp"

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
  std::uint64_t hash = 0;
};

constexpr call_kind hashed(call_kind kind) {
  kind.hash = mix(mix(mix(mix(0, kind.collective), kind.family), kind.op), kind.algorithm);
  kind.hash = mix(mix(kind.hash, kind.element_size), kind.built_in_op ? 1U : 0U);
  return kind;
}

template <class Collective, class T, class Op, class Policy>
inline constexpr call_kind kind_of = hashed({.collective = Collective::name,
                                             .family = type_family<T>(),
                                             .element_size = sizeof(T),
                                             .op = operator_name<unwrapped<Op>>(),
                                             .algorithm = Policy::name,
                                             .built_in_op = built_in<unwrapped<Op>>,
                                             .commutative = commutes<Op>});

/// A call as its rank made it.
struct call {
  const call_kind* kind = nullptr;
  std::size_t count = 0;
  /// What `automatic` chose. Operators that match can still lead it apart, if only one commutes.
  std::uint32_t schedule = 0;
  std::uint32_t line = 0;
  const char* file = "";

  [[nodiscard]] std::uint64_t hash() const { return mix(kind->hash + schedule, count); }
};

inline std::string type_name(const call_kind& kind) {
  const std::string family(kind.family);
  if (family == "struct") return std::to_string(kind.element_size) + "-byte struct";
  const bool sized =
      family == "int" || family == "uint" || family == "float" || family == "complex";
  return sized ? family + std::to_string(8 * kind.element_size) : family;
}

/// For example "all_reduce<float32, sum, ring>(count=513)".
inline std::string describe(const call& made) {
  const call_kind& kind = *made.kind;
  std::string text(kind.collective);
  if (kind.family.empty()) return text + "()";
  text.append("<").append(type_name(kind)).append(", ");
  if (kind.commutative && !kind.built_in_op) text.append("commutative ");
  text.append(kind.op).append(", ").append(kind.algorithm);
  return text.append(">(count=").append(std::to_string(made.count)).append(")");
}

/// For example "train.cpp:212".
inline std::string locate(const call& made) {
  const std::string_view path = made.file;
  return std::string(path.substr(path.rfind('/') + 1)).append(":") + std::to_string(made.line);
}

}  // namespace coll::detail
