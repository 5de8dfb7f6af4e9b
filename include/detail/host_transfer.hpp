#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "call_state.hpp"
#include "cpu.hpp"
#include "messenger.hpp"
#include "step_check.hpp"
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
        rank_(state.facts().rank),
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
    check(sources, targets);
    source_count_ = target_count_ = sender_count_ = receiver_count_ = 0;
    streamed_ = nullptr;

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
  }

  /// A whole verb whose one source is a region. Nothing is borrowed, so each target is served in
  /// turn, and the first message leaves as early as it can.
  template <class Sources, class Targets>
  [[gnu::noinline]] void distribute(const Sources& source, const Targets& targets) {
    check(source, targets);
    const std::span data(window_.source(source.items[0]), bytes_);
    targets.each([&](auto is_region, const place& each) {
      if constexpr (is_region) {
        std::byte* const target = window_.target(each);
        if (target != data.data()) copy_bytes(target, data.data(), data.size());
      } else {
        for (int peer = each.first; peer < each.last; ++peer)
          post_.send(post_.channel_to(peer), data);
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
    for (std::size_t i = 0; i < sender_count_; ++i) post_.release(*senders_[i]);
    for (std::size_t i = 0; i < receiver_count_; ++i) {
      if (post_.in_memory(*receivers_[i])) post_.post(*receivers_[i], bytes_);
    }
  }

 private:
  static constexpr std::size_t most_regions = 8;

  template <class Sources, class Targets>
  [[gnu::always_inline]] void check(const Sources& sources, const Targets& targets) {
    const step_check found =
        detail::check_step(sources, targets, window_, rank_, ranks_, longest_message_);
    if (found.fault != step_fault::none) [[unlikely]] {
      refuse(found.fault);
    }
    bytes_ = found.bytes;
  }

  void add_output(const place& target) {
    if (stream_output_ && streamed_ == nullptr) {
      streamed_ = window_.target(target);
    } else {
      targets_[target_count_++] = window_.target(target);
    }
  }

  [[gnu::always_inline]] void add_sender(int peer, std::byte* landing) {
    channel& from = post_.channel_to(peer);
    senders_[sender_count_++] = &from;
    sources_[source_count_++] = post_.take(from, bytes_, landing);
  }

  void add_receiver(int peer) {
    channel& to = post_.channel_to(peer);
    receivers_[receiver_count_++] = &to;
    if (post_.in_memory(to)) targets_[target_count_++] = post_.reserve(to, bytes_);
  }

  [[noreturn, gnu::cold, gnu::noinline]] void refuse(step_fault fault) const {
    state_.refuse(errc::invalid_argument, describe(fault));
  }

  const call_state& state_;
  messenger& post_;
  int rank_;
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
