#pragma once

#include <cerrno>
#include <charconv>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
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

/// Reads the decimal number at the start of `text`, and returns the rest. If there is none, or it
/// is out of range, `into` stays as it was and all of `text` is returned.
///
/// This is what std::from_chars does, which for `double` is missing before macOS 26. strtod is
/// given no decimal point, since it would expect the locale's.
inline std::string_view read_number(std::string_view text, double& into) {
  std::string_view rest = text;
  const auto take = [&rest](std::string_view word) {
    const bool is_next = lower_case(rest.substr(0, word.size())) == word;
    if (is_next) rest.remove_prefix(word.size());
    return is_next;
  };
  const auto take_digits = [&rest] {
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
    rest.remove_prefix(digits.size());
    return digits;
  };
  const char* const sign = take("-") ? "-" : "";
  if (const bool is_nan = take("nan"); is_nan || take("infinity") || take("inf")) {
    into = std::strtod(concat(sign, is_nan ? "nan" : "inf").c_str(), nullptr);
    return rest;
  }
  const std::string_view whole = take_digits();
  const std::string_view fraction = take(".") ? take_digits() : "";
  if (whole.empty() && fraction.empty()) return text;
  long long exponent = 0;
  if (const std::string_view before = rest; take("e")) {
    const bool is_negative = !take("+") && take("-");
    const std::string_view digits = take_digits();
    if (digits.empty()) rest = before;
    if (!digits.empty()) exponent = parse_integer<int>(digits).value_or(INT_MAX);
    if (is_negative) exponent = -exponent;
  }
  const std::string plain = concat(sign, whole, fraction, "e", exponent - std::ssize(fraction));
  errno = 0;
  const double value = std::strtod(plain.c_str(), nullptr);
  if (errno != 0) return text;
  into = value;
  return rest;
}

/// "90", "90s", "1.5 min", "500ms", "2h" or "never".
inline std::optional<seconds> parse_duration(std::string_view typed) {
  const std::string text = lower_case(typed);
  if (text == "never") return bit_cast<seconds>(std::uint64_t{0x7FF} << 52);  // Infinity.
  double amount = 0;
  const std::string_view rest = read_number(text, amount);
  if (rest.size() == text.size()) return std::nullopt;
  const std::string_view unit = trim(rest);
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
  std::string_view unit = trim(read_number(text, amount));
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
