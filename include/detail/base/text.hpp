#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Building messages without the iostreams.
namespace coll::detail {

using seconds = std::chrono::duration<double>;

/// One argument of concat(): text, an integer or a time. It owns nothing, so that a call of
/// concat() compiles to little more than a list of these.
class text_piece {
 public:
  text_piece(std::string_view text) : text_(text) {}
  text_piece(seconds time) : kind_(kind::time), time_(time.count()) {}
  template <std::integral Number>
  text_piece(Number number)
      : kind_(std::is_signed_v<Number> ? kind::integer : kind::natural),
        number_(static_cast<unsigned long long>(number)) {}

  void append_to(std::string& text) const {
    if (kind_ == kind::text) return void(text += text_);
    std::array<char, 32> digits{};
    if (kind_ == kind::time) std::snprintf(digits.data(), digits.size(), "%g s", time_);
    if (kind_ == kind::natural) std::snprintf(digits.data(), digits.size(), "%llu", number_);
    if (kind_ == kind::integer)
      std::snprintf(digits.data(), digits.size(), "%lld", static_cast<long long>(number_));
    text += digits.data();
  }

 private:
  enum class kind { text, integer, natural, time } kind_ = kind::text;
  union {
    std::string_view text_;
    unsigned long long number_;
    double time_;
  };
};

[[gnu::cold, gnu::noinline]] inline std::string join(std::initializer_list<text_piece> pieces) {
  std::string text;
  for (const text_piece& piece : pieces) piece.append_to(text);
  return text;
}

/// Joins text, integers and times into a string.
template <class... Pieces>
std::string concat(const Pieces&... pieces) {
  return join({text_piece(pieces)...});
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

/// "rank 3", or "ranks 0-2, 7", for a sorted list. A long one is cut short.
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
