#pragma once

#include <cstdint>

namespace coll::detail {

/// The buffers that one end of a `shm_queue` owns: up to 15 numbers, each below 16.
class buffer_stack {
 public:
  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] std::uint32_t top() const { return numbers_ & 0xFU; }

  void push(std::uint32_t buffer) {
    numbers_ = (numbers_ << 4) | buffer;
    ++size_;
  }

  std::uint32_t pop() {
    const std::uint32_t buffer = top();
    numbers_ >>= 4;
    --size_;
    return buffer;
  }

  void push_bottom(std::uint32_t buffer) {
    numbers_ &= (std::uint64_t{1} << (4 * size_)) - 1;
    numbers_ |= std::uint64_t{buffer} << (4 * size_++);
  }

  std::uint32_t pop_bottom() { return (numbers_ >> (4 * --size_)) & 0xFU; }

 private:
  std::uint64_t numbers_ = 0;  ///< Four bits each, the top one lowest.
  std::uint32_t size_ = 0;
};

}  // namespace coll::detail
