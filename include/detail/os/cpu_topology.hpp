#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../base/location.hpp"
#include "../base/parsing.hpp"
#include "../base/text.hpp"
#include "file.hpp"

// Which NUMA node and which last-level cache a rank is bound to, from sysfs.
namespace coll::detail {

/// The numbers in a file such as "0-3,8-11"; none if it cannot be read.
inline std::vector<int> read_number_list(const std::string& path) {
  constexpr int highest = 1 << 16;
  const std::string text = read_system_file(path);
  std::vector<int> numbers;
  for (std::string_view rest = trim(text); !rest.empty();) {
    const std::string_view range = rest.substr(0, rest.find(','));
    rest.remove_prefix(smaller(range.size() + 1, rest.size()));
    const int first = parse_integer<int>(range.substr(0, range.find('-'))).value_or(highest);
    const int last = parse_integer<int>(range.substr(range.find('-') + 1)).value_or(-1);
    for (int number = first; number <= last && number < highest; ++number)
      numbers.push_back(number);
  }
  return numbers;
}

/// `mask` is as affinity_mask() gives it. A cache's label is its lowest processor.
inline location locate_cores(std::string mask, const std::string& sysfs) {
  const std::size_t first_byte = mask.find_first_not_of('\0');
  if (first_byte == std::string::npos) return {};
  const auto holds_all = [&mask](const std::vector<int>& cores) {
    std::string others = mask;
    for (const int core : cores) {
      const auto byte = static_cast<std::size_t>(core / 8);
      if (byte < others.size()) others[byte] = static_cast<char>(others[byte] & ~(1 << core % 8));
    }
    return others.find_first_not_of('\0') == std::string::npos;
  };
  location found;
  for (const int node : read_number_list(sysfs + "/node/online")) {
    if (holds_all(read_number_list(concat(sysfs, "/node/node", node, "/cpulist"))))
      found.numa_node = node;
  }
  const int core = 8 * static_cast<int>(first_byte) +
                   __builtin_ctz(static_cast<unsigned char>(mask[first_byte]));
  // The last level has the highest index.
  for (int index = 0;; ++index) {
    const std::vector<int> sharers = read_number_list(
        concat(sysfs, "/cpu/cpu", core, "/cache/index", index, "/shared_cpu_list"));
    if (sharers.empty()) return found;
    found.cache = holds_all(sharers) ? sharers.front() : -1;
  }
}

}  // namespace coll::detail
