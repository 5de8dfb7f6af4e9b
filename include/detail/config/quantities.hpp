#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "../base/parsing.hpp"
#include "../schedule/cost_model.hpp"

// The cost model's times and bandwidths, as people type them. A unit is required.
namespace coll::detail {

struct quantity {
  /// Returns how many of the model's units one of these is, or 0.
  double (*scale_of)(std::string_view unit);
  std::uint64_t least;
  std::uint64_t most;
  std::string_view allowed;

  [[nodiscard]] std::optional<std::uint64_t> parse(std::string_view typed) const {
    const std::string text(trim(typed));
    double amount = -1;
    const double scale = scale_of(trim(read_number(text, amount)));
    // Not "inf" or "nan", which -ffast-math would let through.
    if (scale == 0 || text.find_first_of("0123456789.") != 0 || amount < 0) return std::nullopt;
    if (amount > static_cast<double>(most) / scale) return std::nullopt;
    const auto value = static_cast<std::uint64_t>(2 * amount * scale + 1) / 2;
    return value >= least ? std::optional(value) : std::nullopt;
  }
};

inline double nanoseconds_in(std::string_view typed) {
  const std::string unit = lower_case(typed);
  if (unit == "us" || unit == "usec" || unit == "\xC2\xB5s" || unit == "\xCE\xBCs") return 1e3;
  return unit == "ns" ? 1 : unit == "ms" ? 1e6 : unit == "s" ? 1e9 : 0;
}

/// Bytes are "B" and bits "b" or "bit". All in lower case, "gb/s" could be either.
inline double megabytes_a_second_in(std::string_view unit) {
  if (unit.ends_with("/s") || unit.ends_with("ps")) {
    unit.remove_suffix(2);
  } else if (!unit.ends_with("bit")) {
    return 0;
  }
  if (unit.size() < 2) return 0;
  const std::size_t power = std::string_view("mgt").find(lower_case(unit).front());
  if (power == unit.npos) return 0;
  const bool is_capital = unit.front() < 'a';
  const std::string_view rest = unit.substr(1);
  if (rest == "iB") return static_cast<double>(std::uint64_t{1} << (20 + 10 * power)) / 1e6;
  const double scale = power == 0 ? 1 : power == 1 ? 1e3 : 1e6;
  if (rest == "B") return scale;
  return lower_case(rest) == "bit" || (rest == "b" && is_capital) ? scale / 8 : 0;
}

inline constexpr quantity short_time{
    nanoseconds_in, 0, cost_model::longest_time,
    R"(a time of at most 1 s with its unit, such as "5us" or "300ns")"};
inline constexpr quantity bandwidth{
    megabytes_a_second_in, 1, cost_model::highest_bandwidth,
    R"(a rate from 1 MB/s to 1000 TB/s that says bytes or bits, such as "12.5GB/s" or "100Gbit/s")"};

}  // namespace coll::detail
