#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "../coll/region.hpp"
#include "messenger.hpp"

namespace coll::detail {

/// A word of a script: a step's heading, or one of the operands that follow it.
union script_word {
  struct heading_word {
    std::size_t bytes;
    std::uint32_t sources;
    std::uint32_t targets;
  } heading;

  struct operand_word {
    union {
      channel* peer;
      std::size_t offset;  ///< From the start of its space.
    };
    space where;
  } operand;
};

/// A call's steps, checked and with their peers and offsets found.
struct script {
  static constexpr std::size_t capacity = 127;

  std::uint32_t length;
  int divisor;
  std::array<script_word, capacity> words;
};

/// What a policy does depends only on its call's signature, and programs repeat their calls. So
/// the scripts of the latest short calls are kept, and played again without their policies.
class script_cache {
 public:
  [[nodiscard]] const script* find(std::uint64_t key) {
    if (keys_[latest_] != key) [[unlikely]] {
      const auto index = static_cast<std::size_t>(std::ranges::find(keys_, key) - keys_.begin());
      if (index == entries) return nullptr;
      latest_ = index;
    }
    return &scripts_[latest_];
  }

  /// An empty one in place of the oldest. It is not found until keep().
  script& draft(int divisor) {
    keys_[oldest_] = 0;
    scripts_[oldest_].length = 0;
    scripts_[oldest_].divisor = divisor;
    return scripts_[oldest_];
  }

  void keep(std::uint64_t key) {
    keys_[oldest_] = key;
    oldest_ = (oldest_ + 1) % entries;
  }

  /// Never 0. Two policies may have one name, but not one `call_kind`.
  static std::uint64_t key_of(const call& made, std::size_t bytes) {
    return (made.hash() + reinterpret_cast<std::uintptr_t>(made.kind) + (bytes << 40)) << 1 | 1;
  }

 private:
  static constexpr std::size_t entries = 32;

  std::size_t latest_ = 0;
  std::size_t oldest_ = 0;
  std::array<std::uint64_t, entries> keys_{};
  // Not initialised, so that its pages cost nothing until they are used.
  std::unique_ptr<script[]> scripts_ = std::make_unique_for_overwrite<script[]>(entries);
};

}  // namespace coll::detail
