#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "../base/location.hpp"
#include "../base/parsing.hpp"

namespace coll::detail {

/// What COLL_TOPOLOGY says: how many consecutive ranks of a host share a NUMA node, and how many a
/// last-level cache. 0 says nothing of that level.
struct stated_topology {
  static constexpr std::string_view allowed =
      "none, or how many ranks share each NUMA node and cache, such as numa=32,cache=8";

  int numa_node = 0;
  int cache = 0;

  static std::optional<stated_topology> parse(std::string_view typed) {
    const std::string text = lower_case(trim(typed));
    stated_topology found;
    if (text == "none") return found;
    for (std::size_t start = 0; start <= text.size();) {
      const std::string_view item =
          std::string_view(text).substr(start, text.find(',', start) - start);
      start += item.size() + 1;
      const std::string_view level = trim(item.substr(0, item.find('=')));
      int& ranks = level == "numa" ? found.numa_node : found.cache;
      if ((level != "numa" && level != "cache") || ranks != 0) return std::nullopt;
      ranks = parse_integer<int>(trim(item.substr(item.find('=') + 1))).value_or(0);
      if (ranks < 1) return std::nullopt;
    }
    return found;
  }

  [[nodiscard]] location place(int host, int rank_in_host) const {
    return {host, numa_node == 0 ? -1 : rank_in_host / numa_node,
            cache == 0 ? -1 : rank_in_host / cache};
  }
};

}  // namespace coll::detail
