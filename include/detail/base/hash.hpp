#pragma once

#include <cstdint>
#include <string_view>

#include "../../coll/annotations.hpp"

// A hash that is the same with every compiler, so that ranks can compare its values.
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

}  // namespace coll::detail
