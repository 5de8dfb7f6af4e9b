#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// Building messages without the iostreams.
namespace coll::detail {

using seconds = std::chrono::duration<double>;

inline std::string_view as_text(std::string_view text) { return text; }

std::string as_text(std::integral auto number) { return std::to_string(number); }

inline std::string as_text(seconds time) {
  std::array<char, 32> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%g s", time.count());
  return {digits.data(), static_cast<std::size_t>(length)};
}

[[gnu::noinline]] inline std::string join(std::initializer_list<std::string_view> pieces) {
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

template <class... Pieces>
std::string concat(const Pieces&... pieces) {
  return join({as_text(pieces)...});
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

/// "rank 3", or "ranks 0-2, 7", for a sorted list. A ragged one is cut short.
inline std::string name_ranks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  constexpr std::size_t longest = 48;
  for (std::size_t first = 0; first < ranks.size();) {
    if (text.size() > longest) return concat(text, " and ", ranks.size() - first, " more");
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += concat(first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += concat("-", ranks[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace coll::detail
