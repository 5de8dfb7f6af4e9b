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
  pattern(const bench_case& what, int rank, int ranks, std::size_t seed)
      : element_size_(what.element_size),
        input_(period * element_size_),
        expected_(period * element_size_) {
    for (std::size_t i = 0; i < period; ++i) {
      double result = value(what.op, i + seed, 0, ranks);
      for (int other = 1; other < ranks; ++other) {
        result = apply(what.op, result, value(what.op, i + seed, other, ranks));
      }
      what.store(value(what.op, i + seed, rank, ranks), &input_[i * element_size_]);
      what.store(what.op == "avg" ? result / ranks : result, &expected_[i * element_size_]);
    }
  }

  void fill(std::span<std::byte> buffer) const {
    for (std::size_t done = 0; done < buffer.size(); done += input_.size()) {
      std::memcpy(&buffer[done], input_.data(), std::min(input_.size(), buffer.size() - done));
    }
  }

  [[nodiscard]] std::size_t count_wrong(std::span<const std::byte> buffer) const {
    std::size_t wrong = 0;
    for (std::size_t done = 0; done < buffer.size(); done += expected_.size()) {
      const std::size_t length = std::min(expected_.size(), buffer.size() - done);
      if (std::memcmp(&buffer[done], expected_.data(), length) == 0) continue;
      for (std::size_t at = 0; at < length; at += element_size_) {
        if (std::memcmp(&buffer[done + at], &expected_[at], element_size_) != 0) ++wrong;
      }
    }
    return wrong;
  }

 private:
  static constexpr std::size_t period = 1021;  // A prime, so that a misplaced chunk shows.

  static double value(std::string_view op, std::size_t index, int rank, int ranks) {
    const std::size_t turn =
        (index + static_cast<std::size_t>(rank)) % static_cast<std::size_t>(ranks);
    const std::size_t noise = (index * 2654435761U + static_cast<std::size_t>(rank) * 40503U) >> 7;
    if (op == "prod") return turn < 5 ? static_cast<double>(1 + noise % 2) : 1;
    if (turn < 5) return static_cast<double>(1 + noise % 24);
    return op == "min" ? 100 : 0;
  }

  static double apply(std::string_view op, double a, double b) {
    if (op == "prod") return a * b;
    if (op == "min") return std::min(a, b);
    if (op == "max") return std::max(a, b);
    return a + b;
  }

  std::size_t element_size_;
  std::vector<std::byte> input_;
  std::vector<std::byte> expected_;
};

}  // namespace bench
