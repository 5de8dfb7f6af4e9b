#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include "../base/aligned_buffer.hpp"
#include "../base/bits.hpp"
#include "../base/copy.hpp"
#include "../state/job.hpp"

namespace coll::detail {

/// A rank's link to itself, so that a message to oneself is matched like any other.
class loopback_link final : public any_link {
 public:
  std::size_t write(const_span head, const_span body) override {
    if (begin_ == end_) begin_ = end_ = 0;
    const std::size_t before = end_;
    for (const std::span<const std::byte> piece : {head, body}) {
      const std::size_t bytes = smaller(piece.size(), buffer_.size() - end_);
      copy_bytes(buffer_.data() + end_, piece.data(), bytes);
      end_ += bytes;
    }
    return end_ - before;
  }

  std::size_t read(mutable_span head, mutable_span body) override {
    const std::size_t before = begin_;
    for (const std::span<std::byte> piece : {head, body}) {
      const std::size_t bytes = smaller(piece.size(), end_ - begin_);
      copy_bytes(piece.data(), buffer_.data() + begin_, bytes);
      begin_ += bytes;
    }
    return begin_ - before;
  }

  void wait(net::direction /*way*/, std::chrono::microseconds /*limit*/) override {}
  bool closed() override { return false; }
  std::span<std::byte> memory() override { return {}; }

 private:
  aligned_buffer buffer_{64 * kibibyte};
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace coll::detail
