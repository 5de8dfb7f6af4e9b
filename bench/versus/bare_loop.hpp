#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <detail/base/copy.hpp>
#include <detail/base/cpu.hpp>
#include <detail/reduce/reduce_loops.hpp>
#include <detail/schedule/thresholds.hpp>

#include "window.hpp"

namespace versus {

/// A float sum between two processes with no checks, no deadline and nothing general: about the
/// least that the job can cost. A rank always writes to the buffer that it has just read.
class bare_loop {
 public:
  explicit bare_loop(int rank) : me_(static_cast<std::size_t>(rank)), held_(me_) {}

  /// Whole chunks change hands.
  void one_shot(std::span<const float> in, std::span<float> out) {
    const std::size_t chunk = chunk_of(in);
    for (std::size_t done = 0; done < in.size(); done += chunk) {
      const std::size_t count = std::min(chunk, in.size() - done);
      std::memcpy(outgoing(count), &in[done], count * sizeof(float));
      add(&in[done], swap(count), &out[done], &out[done], count);
    }
  }

  /// Each rank adds half of a chunk, in the buffer that it came in, and hands that back.
  void two_shot(std::span<const float> in, std::span<float> out, bool streams) {
    const auto keep = [streams](float* to, const float* from, std::size_t count) {
      (streams ? coll::detail::stream_bytes : coll::detail::copy_bytes)(
          reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
          count * sizeof(float));
    };
    const std::size_t chunk = chunk_of(in);
    for (std::size_t done = 0; done < in.size(); done += 2 * chunk) {
      const std::size_t count = std::min(2 * chunk, in.size() - done);
      const std::size_t starts[] = {done, done + count / 2};
      const std::size_t lengths[] = {count / 2, count - count / 2};
      const std::size_t own = starts[me_], other = starts[1 - me_];
      std::memcpy(outgoing(chunk), &in[other], lengths[1 - me_] * sizeof(float));
      float* const sums = swap(chunk);
      if (!streams) add(&in[own], sums, sums, &out[own], lengths[me_]);
      for (std::size_t at = 0; streams && at < lengths[me_]; at += block) {
        const std::size_t length = std::min(block, lengths[me_] - at);
        add(&in[own + at], sums + at, sums + at, sums + at, length);
        keep(&out[own + at], sums + at, length);
      }
      keep(&out[other], swap(chunk), lengths[1 - me_]);
    }
    if (streams) coll::detail::finish_streaming();
  }

 private:
  static constexpr std::size_t block = 1024;
  static constexpr std::size_t few = 14;

  struct alignas(128) line {
    std::atomic<std::uint64_t> turn;
    float values[few];
  };

  struct shared {
    line lines[2][2];
    alignas(4096) float buffers[2][coll::detail::message_capacity / sizeof(float)];
  };

  static std::size_t chunk_of(std::span<const float> in) {
    return coll::detail::chunk_in_memory(in.size_bytes(), 1) / sizeof(float);
  }

  static void add(const float* a, const float* b, float* sums, float* copy, std::size_t count) {
    const auto sum = [a, b](std::size_t i) { return a[i] + b[i]; };
    if (count > few) return coll::detail::generate(sums, copy, count, sum, a, b);
    for (std::size_t i = 0; i < count; ++i) sums[i] = copy[i] = sum(i);
  }

  float* outgoing(std::size_t count) {
    return count <= few ? shared_->lines[me_][turn_ % 2].values : shared_->buffers[held_];
  }

  /// Returns what the other rank wrote.
  float* swap(std::size_t count) {
    line& theirs = shared_->lines[1 - me_][turn_ % 2];
    shared_->lines[me_][turn_ % 2].turn.store(turn_ + 1, std::memory_order_release);
    ++turn_;
    while (theirs.turn.load(std::memory_order_acquire) != turn_) coll::detail::pause_processor();
    if (count <= few) return theirs.values;
    held_ = 1 - held_;
    return shared_->buffers[held_];
  }

  std::size_t me_;
  std::size_t held_;
  std::uint64_t turn_ = 0;
  window<shared> shared_;
};

}  // namespace versus
