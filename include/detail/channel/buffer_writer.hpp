#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../base/copy.hpp"
#include "../base/cpu.hpp"

namespace coll::detail {

/// Copies long messages to buffers whose lines the receiver holds in its cache.
///
/// If the two cores share a cache, ordinary stores are the fastest. If not, each line has to cross
/// between the caches twice, and on Zen 3 going through memory is up to 2.5 times as fast. A
/// virtual machine does not say which is so, and may move its cores. So now and then a buffer is
/// written past the cache, and the next time in the ordinary way, and the two times are compared.
class buffer_writer {
 public:
  /// Other cores see the bytes before any later store.
  [[gnu::noinline]] void copy(std::byte* to, std::span<const std::byte> data) {
    if (copies_++ % period == 0) {
      on_trial_ = to;
      streamed_cost_ = timed_copy(to, data, true);
    } else if (to == on_trial_) {
      on_trial_ = nullptr;
      // What goes past the cache is slower to read, so it must be well ahead.
      const bool is_far =
          timed_copy(to, data, false) > larger(streamed_cost_ + streamed_cost_ / 4, most_when_near);
      votes_ = std::clamp(votes_ + (is_far ? 1 : -1), 0, most_votes);
    } else {
      copy(to, data, votes_ > most_votes / 2);
    }
  }

 private:
  static constexpr std::uint32_t period = 61;  ///< A prime, so that trials fall all over a message.
  /// Enough that one trial which is interrupted changes nothing.
  static constexpr int most_votes = 5;
  /// In cycles a KiB. On Zen 3, ordinary stores take 60 to 150 for near cores, and over 270 for far
  /// ones.
  static constexpr std::uint64_t most_when_near = 200;

  static void copy(std::byte* to, std::span<const std::byte> data, bool past_cache) {
    if (!past_cache) return copy_bytes(to, data.data(), data.size());
    stream_bytes(to, data.data(), data.size());
    finish_streaming();
  }

  static std::uint64_t timed_copy(std::byte* to, std::span<const std::byte> data, bool past_cache) {
    const std::uint64_t start = count_cycles();
    copy(to, data, past_cache);
    return (count_cycles() - start) * kibibyte / data.size();
  }

  std::uint32_t copies_ = 0;
  int votes_ = most_votes / 2;
  const std::byte* on_trial_ = nullptr;
  std::uint64_t streamed_cost_ = 0;
};

}  // namespace coll::detail
