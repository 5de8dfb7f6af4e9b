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

/// A sum between two processes with no checks, no deadline and nothing general: about the
/// least that the job can cost. A rank always writes to the buffer that it has just read.
class bare_loop {
 public:
  explicit bare_loop(int rank) : me_(static_cast<std::size_t>(rank)), held_(me_) {}

  /// Whole chunks, of that many elements, change hands.
  template <class T>
  void one_shot(std::span<const T> in, std::span<T> out, std::size_t chunk) {
    for (std::size_t done = 0; done < in.size(); done += chunk) {
      const std::size_t count = std::min(chunk, in.size() - done);
      std::memcpy(outgoing(count * sizeof(T)), &in[done], count * sizeof(T));
      add(&in[done], swap<T>(count), &out[done], &out[done], count);
    }
  }

  /// Each rank adds half of a chunk, in the buffer that it came in, and hands that back.
  template <class T>
  void two_shot(std::span<const T> in, std::span<T> out, std::size_t chunk, bool streams) {
    const auto keep = [streams](T* to, const T* from, std::size_t count) {
      (streams ? coll::detail::stream_bytes : coll::detail::copy_bytes)(
          reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
          count * sizeof(T));
    };
    // Of the two chunks that start at `done`.
    const auto half = [chunk](auto all, std::size_t done, std::size_t which) {
      const auto both = all.subspan(done, std::min(2 * chunk, all.size() - done));
      return which == 0 ? both.first(both.size() / 2) : both.subspan(both.size() / 2);
    };
    const bool refills = coll::detail::refilling_pays();
    for (std::size_t done = 0; done < in.size(); done += 2 * chunk) {
      const std::span own = half(in, done, me_), sent = half(in, done, 1 - me_);
      const std::span result = half(out, done, me_), received = half(out, done, 1 - me_);
      if (done == 0 || !refills)
        std::memcpy(shared_->buffers[held_], sent.data(), sent.size_bytes());
      T* const sums = swap<T>(chunk);
      if (!streams) add(own.data(), sums, sums, result.data(), own.size());
      for (std::size_t at = 0; streams && at < own.size(); at += block / sizeof(T)) {
        const std::size_t length = std::min(block / sizeof(T), own.size() - at);
        add(&own[at], sums + at, sums + at, sums + at, length);
        keep(&result[at], sums + at, length);
      }
      const T* const theirs = swap<T>(chunk);
      if (refills && done + 2 * chunk < in.size()) {
        coll::detail::copy_and_refill(std::as_writable_bytes(received), shared_->buffers[held_],
                                      std::as_bytes(half(in, done + 2 * chunk, 1 - me_)), streams);
      } else {
        keep(received.data(), theirs, received.size());
      }
    }
    if (streams) coll::detail::finish_streaming();
  }

 private:
  static constexpr std::size_t block = 4096;
  static constexpr std::size_t in_line = 56;

  struct alignas(128) line {
    std::atomic<std::uint64_t> turn;
    std::byte data[in_line];
  };

  struct shared {
    line lines[2][2];
    alignas(4096) std::byte buffers[2][coll::detail::message_capacity];
  };

  static void add(const float* a, const float* b, float* sums, float* copy, std::size_t count) {
    const auto sum = [a, b](std::size_t i) { return a[i] + b[i]; };
    if (count * sizeof(float) > in_line)
      return coll::detail::generate(sums, copy, count, sum, a, b);
    for (std::size_t i = 0; i < count; ++i) sums[i] = copy[i] = sum(i);
  }

  /// 16-bit floats go through coll's own loops.
  template <class T>
  static void add(const T* a, const T* b, T* sums, T* copy, std::size_t count) {
    coll::sum op;
    coll::detail::combine(a, b, sums, copy, count, op);
  }

  std::byte* outgoing(std::size_t bytes) {
    return bytes <= in_line ? shared_->lines[me_][turn_ % 2].data : shared_->buffers[held_];
  }

  /// Returns what the other rank wrote.
  template <class T>
  T* swap(std::size_t count) {
    line& theirs = shared_->lines[1 - me_][turn_ % 2];
    shared_->lines[me_][turn_ % 2].turn.store(turn_ + 1, std::memory_order_release);
    ++turn_;
    while (theirs.turn.load(std::memory_order_acquire) != turn_) coll::detail::pause_processor();
    if (count * sizeof(T) <= in_line) return reinterpret_cast<T*>(theirs.data);
    held_ = 1 - held_;
    return reinterpret_cast<T*>(shared_->buffers[held_]);
  }

  std::size_t me_;
  std::size_t held_;
  std::uint64_t turn_ = 0;
  window<shared> shared_;
};

}  // namespace versus
