#pragma once

#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "bits.hpp"
#include "text.hpp"

// Numbers, times and sizes, as people type them.
namespace coll::detail {

inline std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const char* const first = text.data();
  const auto [end, failure] = std::from_chars(first, first + text.size(), value);
  if (failure != std::errc{} || end != first + text.size()) return std::nullopt;
  return value;
}

/// "90", "90s", "1.5 min", "500ms", "2h" or "never".
inline std::optional<seconds> parse_duration(std::string_view typed) {
  const std::string text = lower_case(typed);
  if (text == "never") return bit_cast<seconds>(std::uint64_t{0x7FF} << 52);  // Infinity.
  double amount = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), amount);
  if (failure != std::errc{}) return std::nullopt;
  const std::string_view unit = trim(end);
  if (unit.empty() || unit == "s" || unit == "sec") return seconds(amount);
  if (unit == "ms") return seconds(amount / 1000);
  if (unit == "m" || unit == "min") return seconds(amount * 60);
  if (unit == "h") return seconds(amount * 3600);
  return std::nullopt;
}

/// "8", "64K", "64 KiB" or "1.5MB". K, M and G are powers of 1024.
inline std::optional<std::size_t> parse_size(std::string_view typed) {
  const std::string text = lower_case(trim(typed));
  double amount = -1;
  std::string_view unit = trim(std::from_chars(text.data(), text.data() + text.size(), amount).ptr);
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("kmg").find(unit.front());
  if (power != unit.npos) {
    amount *= static_cast<double>(std::size_t{1} << (10 * (power + 1)));
    unit.remove_prefix(unit.ends_with("ib") && unit.size() == 3 ? 2 : 1);
  }
  const bool in_range = amount >= 0 && amount < 0x1p50;
  if (!in_range || (!unit.empty() && unit != "b")) return std::nullopt;
  return static_cast<std::size_t>(amount);
}

}  // namespace coll::detail
