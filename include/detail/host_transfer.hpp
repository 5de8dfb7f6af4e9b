#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "call_state.hpp"
#include "cpu.hpp"
#include "messenger.hpp"
#include "tuning.hpp"
#include "verbs.hpp"

namespace coll::detail {

/// The half of a host verb that needs no element type. start() turns its operands into addresses,
/// waiting for messages and for room; the caller writes result(); spread() copies that to the other
/// targets; finish() sends it and gives back what was borrowed.
class host_transfer {
 public:
  host_transfer(const call_state& state, messenger& post)
      : state_(state),
        post_(post),
        ranks_(state.facts().size),
        sources_(static_cast<std::size_t>(ranks_) + most_regions),
        targets_(sources_.size()),
        senders_(sources_.size()),
        receivers_(sources_.size()) {}

  void begin_call(std::size_t longest_message, bool stream_output) {
    longest_message_ = longest_message;
    stream_output_ = stream_output;
  }

  [[nodiscard]] slice& window() { return window_; }

  template <class Sources, class Targets>
  [[gnu::noinline]] void start(const Sources& sources, const Targets& targets) {
    bytes_ = unknown;
    source_count_ = target_count_ = sender_count_ = receiver_count_ = 0;
    streamed_ = nullptr;
    const auto measure_region = [this](auto is_region, const place& each) {
      if constexpr (is_region) measure(each);
    };
    sources.each(measure_region);
    targets.each(measure_region);

    // A message that is only copied can be read from its stream straight into its region.
    const place& first = targets.items[0];
    std::byte* const landing =
        Sources::is_single && first.where == space::output ? window_.target(first) : nullptr;
    sources.each([&](auto is_region, const place& each) {
      if constexpr (is_region) {
        sources_[source_count_++] = window_.source(each);
      } else {
        for (int peer = each.first; peer < each.last; ++peer) add_sender(peer, landing);
      }
    });
    targets.each([&](auto is_region, const place& each) {
      if constexpr (is_region) {
        add_output(each);
      } else {
        for (int peer = each.first; peer < each.last; ++peer) add_receiver(peer);
      }
    });
    if (source_count_ == 0) [[unlikely]] {
      refuse("has no source");
    }
  }

  /// A whole verb whose one source is a region. Nothing is borrowed, so each target is served in
  /// turn, and the first message leaves as early as it can.
  template <class Targets>
  [[gnu::noinline]] void distribute(const place& source, const Targets& targets) {
    bytes_ = unknown;
    measure(source);
    const std::span data(window_.source(source), bytes_);
    targets.each([&](auto is_region, const place& each) {
      if constexpr (is_region) {
        measure(each);
        std::byte* const target = output_at(each);
        if (target != data.data()) copy_bytes(target, data.data(), data.size());
      } else {
        for (int peer = each.first; peer < each.last; ++peer) {
          check_message_length();
          post_.send(post_.channel_to(peer), data);
        }
      }
    });
  }

  /// All that is left to do after start(), if there is only one source.
  [[gnu::noinline]] void forward() {
    spread(sources_[0], 0, bytes_);
    finish(sources_[0]);
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::span<const std::byte* const> sources() const {
    return {sources_.data(), source_count_};
  }

  /// Where a fold of several sources is to be written.
  std::byte* result() {
    if (target_count_ == 0) [[unlikely]] {
      spare_.grow(larger(bytes_, message_capacity));
      targets_[target_count_++] = spare_.data();
    }
    return targets_[0];
  }

  /// Copies a stretch of `data` to every target that does not hold it yet.
  void spread(const std::byte* data, std::size_t offset, std::size_t length) const {
    for (std::size_t i = 0; i < target_count_; ++i) {
      if (targets_[i] != data) copy_bytes(targets_[i] + offset, data + offset, length);
    }
    if (streamed_ != nullptr && streamed_ != data) {
      stream_bytes(streamed_ + offset, data + offset, length);
    }
  }

  void finish(const std::byte* data) {
    // Streams go first, since `data` may lie in a mailbox; then releases, so that each reply
    // carries the credit for what it answers.
    for (std::size_t i = 0; i < receiver_count_; ++i) {
      if (!post_.in_memory(*receivers_[i])) post_.write(*receivers_[i], {data, bytes_});
    }
    for (std::size_t i = 0; i < sender_count_; ++i) {
      senders_[i]->taken = false;
      post_.release(*senders_[i]);
    }
    for (std::size_t i = 0; i < receiver_count_; ++i) {
      receivers_[i]->targeted = false;
      if (post_.in_memory(*receivers_[i])) post_.post(*receivers_[i], bytes_);
    }
  }

 private:
  static constexpr std::size_t most_regions = 8;
  static constexpr std::size_t unknown = ~std::size_t{0};

  [[gnu::always_inline]] void measure(const place& local) {
    if (local.first < 0 || local.first > local.last || local.last > ranks_) [[unlikely]] {
      refuse("names parts that do not exist");
    }
    const std::size_t length = window_.length(local);
    if (bytes_ != unknown && bytes_ != length) [[unlikely]] {
      refuse("joins regions of different lengths");
    }
    bytes_ = length;
  }

  [[nodiscard]] std::byte* output_at(const place& target) const {
    if (target.where == space::input) [[unlikely]] {
      refuse("writes to the input");
    }
    return window_.target(target);
  }

  void add_output(const place& target) {
    if (stream_output_ && streamed_ == nullptr) {
      streamed_ = output_at(target);
    } else {
      targets_[target_count_++] = output_at(target);
    }
  }

  [[gnu::always_inline]] void add_sender(int peer, std::byte* landing) {
    channel& from = post_.channel_to(peer);
    claim(from.taken);
    senders_[sender_count_++] = &from;
    sources_[source_count_++] = post_.take(from, bytes_, landing);
  }

  void add_receiver(int peer) {
    channel& to = post_.channel_to(peer);
    claim(to.targeted);
    receivers_[receiver_count_++] = &to;
    if (post_.in_memory(to)) targets_[target_count_++] = post_.reserve(to, bytes_);
  }

  void claim(bool& in_use) const {
    if (in_use) [[unlikely]] {
      refuse("names one rank twice on the same side");
    }
    check_message_length();
    in_use = true;
  }

  void check_message_length() const {
    if (bytes_ > longest_message_) [[unlikely]] {
      refuse("sends several parts at once, though its plan says `sends_single_parts`");
    }
  }

  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const char* fault) const {
    state_.refuse(errc::invalid_argument, concat("ran a policy with a step that ", fault));
  }

  const call_state& state_;
  messenger& post_;
  int ranks_;
  std::size_t longest_message_ = 0;
  bool stream_output_ = false;
  slice window_{};

  std::size_t bytes_ = 0;
  std::size_t source_count_ = 0;
  std::size_t target_count_ = 0;
  std::size_t sender_count_ = 0;
  std::size_t receiver_count_ = 0;
  std::byte* streamed_ = nullptr;  ///< A target that is written past the cache.
  // Sized once for the largest transfer, so that a call allocates nothing.
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
  std::vector<channel*> senders_;
  std::vector<channel*> receivers_;
  aligned_buffer spare_;  ///< Holds a result that goes only to streams.
};

}  // namespace coll::detail
