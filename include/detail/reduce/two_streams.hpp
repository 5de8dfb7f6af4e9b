#pragma once

#include <cstddef>

#include "../base/bits.hpp"

namespace coll::detail {

/// The order in which a loop visits an array of `count` elements: a stretch of the first half, then
/// one of the second, and so on. The processor then prefetches in both. On Zen 3 that makes an
/// all-reduce 10 to 20% faster between cores that share no cache. A short array is one stretch.
template <class T>
class two_streams {
 public:
  explicit two_streams(std::size_t count)
      : count_(count),
        half_(count * sizeof(T) < 16 * kibibyte ? count : round_up(count / 2, stretch)),
        longest_(half_ == count ? count : stretch) {}

  [[nodiscard]] bool is_done() const { return first_ >= count_; }
  [[nodiscard]] std::size_t first() const { return first_; }
  [[nodiscard]] std::size_t length() const { return smaller(longest_, count_ - first_); }

  void advance() {
    if (first_ < half_ && first_ + half_ < count_) {
      first_ += half_;
      return;
    }
    first_ = (first_ < half_ ? first_ : first_ - half_) + longest_;
    if (first_ == half_) first_ = count_;
  }

 private:
  /// A whole number of any loop's rounds.
  static constexpr std::size_t stretch = round_up(512 / sizeof(T), 32);

  std::size_t count_;
  std::size_t half_;
  std::size_t longest_;
  std::size_t first_ = 0;
};

}  // namespace coll::detail
