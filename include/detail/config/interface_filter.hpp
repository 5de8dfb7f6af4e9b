#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "../base/text.hpp"

namespace coll::detail {

/// Which network interfaces to use, as NCCL spells it: prefixes with commas between them, after an
/// optional `^` for "all but" and an optional `=` for whole names.
struct interface_filter {
  std::string source;  ///< For example `COLL_INTERFACE="eth"`; empty if any will do.
  bool excludes = false;
  bool exact = false;
  /// It was meant for coll, and so is checked even where the job needs no network.
  bool is_own = false;
  std::vector<std::string> names;

  [[nodiscard]] bool admits(std::string_view interface) const {
    bool listed = false;
    for (const std::string& name : names)
      listed |= exact ? interface == name : interface.starts_with(name);
    return names.empty() || listed != excludes;
  }

  /// It has no names if the text has none.
  static interface_filter parse(std::string_view text) {
    interface_filter found;
    for (; text.starts_with('^') || text.starts_with('='); text = trim(text.substr(1)))
      (text.front() == '^' ? found.excludes : found.exact) = true;
    while (!text.empty()) {
      const std::string_view name = text.substr(0, text.find_first_of(", "));
      if (!trim(name).empty()) found.names.emplace_back(trim(name));
      text.remove_prefix(std::min(text.size(), name.size() + 1));
    }
    return found;
  }
};

}  // namespace coll::detail
