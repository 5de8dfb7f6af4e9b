#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "cases.hpp"

namespace bench {

/// Inputs whose reduction is exact in every type and in any order, and what a serial loop makes of
/// them. At each index at most five ranks hold anything but the operator's identity.
class pattern {
 public:
  /// The fold of some ranks' inputs; of one rank's, that input.
  pattern(const bench_case& what, int first_rank, int last_rank, int ranks, std::size_t seed,
          bool is_result)
      : element_size_(what.element_size), values_(2 * period * element_size_) {
    for (std::size_t i = 0; i < 2 * period; ++i) {
      double result = identity(what.op);
      for (int rank = first_rank; rank < last_rank; ++rank) {
        result = apply(what.op, result, value(what.op, i % period + seed, rank, ranks));
      }
      what.store(what.op == "avg" && is_result ? result / ranks : result,
                 &values_[i * element_size_]);
    }
  }

  void fill(std::span<std::byte> buffer) const {
    const std::size_t lap = period * element_size_;
    for (std::size_t done = 0; done < buffer.size(); done += lap) {
      std::memcpy(&buffer[done], values_.data(), std::min(lap, buffer.size() - done));
    }
  }

  /// `buffer` should hold the elements from `origin` on.
  [[nodiscard]] std::size_t count_wrong(std::span<const std::byte> buffer,
                                        std::size_t origin) const {
    const std::size_t lap = period * element_size_;
    const std::byte* const expected = &values_[origin % period * element_size_];
    std::size_t wrong = 0;
    for (std::size_t done = 0; done < buffer.size(); done += lap) {
      const std::size_t length = std::min(lap, buffer.size() - done);
      if (std::memcmp(&buffer[done], expected, length) == 0) continue;
      for (std::size_t at = 0; at < length; at += element_size_) {
        if (std::memcmp(&buffer[done + at], expected + at, element_size_) != 0) ++wrong;
      }
    }
    return wrong;
  }

  /// For the values that occur here.
  static double identity(std::string_view op) { return op == "prod" ? 1 : op == "min" ? 100 : 0; }

 private:
  static constexpr std::size_t period = 1021;  // A prime, so that a misplaced chunk shows.

  static double value(std::string_view op, std::size_t index, int rank, int ranks) {
    const std::size_t turn =
        (index + static_cast<std::size_t>(rank)) % static_cast<std::size_t>(ranks);
    const std::size_t noise = (index * 2654435761U + static_cast<std::size_t>(rank) * 40503U) >> 7;
    if (turn >= 5 && op != "none") return identity(op);
    return static_cast<double>(1 + noise % (op == "prod" ? 2 : 24));
  }

  static double apply(std::string_view op, double a, double b) {
    if (op == "prod") return a * b;
    if (op == "min") return std::min(a, b);
    if (op == "max") return std::max(a, b);
    return a + b;
  }

  std::size_t element_size_;
  std::vector<std::byte> values_;  ///< Two periods, so that any one is contiguous.
};

}  // namespace bench
