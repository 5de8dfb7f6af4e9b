#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "../../coll/policy.hpp"

namespace coll::detail {

/// What every `hierarchical` policy has, from the policies that it runs at each level.
template <class LocalPolicy, class AcrossPolicy>
struct two_levels {
 private:
  static constexpr std::string_view pieces[5] = {"hierarchical<", LocalPolicy::name, ", ",
                                                 AcrossPolicy::name, ">"};
  static constexpr auto letters = [] {
    std::array<char, 16 + std::string_view(LocalPolicy::name).size() +
                         std::string_view(AcrossPolicy::name).size()>
        joined{};
    std::size_t next = 0;
    for (const std::string_view piece : pieces) {
      for (const char letter : piece) joined[next++] = letter;
    }
    return joined;
  }();

 public:
  static constexpr std::string_view name{letters.data(), letters.size()};
  /// For an operator that needs the order, a host counts only as far as its ranks are consecutive.
  static constexpr bool keeps_rank_order = keeps_order<LocalPolicy> && keeps_order<AcrossPolicy>;
};

}  // namespace coll::detail
