#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "../coll/policy.hpp"
#include "aligned_buffer.hpp"
#include "call_state.hpp"
#include "cpu.hpp"
#include "messenger.hpp"
#include "slice.hpp"
#include "step.hpp"
#include "tuning.hpp"
#include "verbs.hpp"

namespace coll::detail {

class host_transfer;

/// A call's element type and operator. Only `fold` is compiled for them, with the operator inlined
/// in its loops; the policies and all that moves bytes are shared by every type.
struct reducer {
  /// Folds the step's sources into its result, and spreads that. Null if there is no operator.
  void (*fold)(host_transfer& step, void* op);
  void* op;
  int divisor;  ///< For `avg`.
};

/// Carries out a policy's verbs on the calling thread. start() turns a step's operands into
/// addresses, waiting for messages and for room; compute() writes every target; finish() sends
/// the result and gives back what was borrowed.
class host_transfer {
 public:
  host_transfer(const call_state& state, messenger& post)
      : state_(state),
        post_(post),
        sources_(static_cast<std::size_t>(state.facts().size) + most_regions),
        targets_(sources_.size()),
        senders_(sources_.size()),
        receivers_(sources_.size()) {}

  void begin_call(const reducer& with, bool stream_output) {
    reducer_ = with;
    stream_output_ = stream_output;
  }

  [[nodiscard]] slice& window() { return window_; }

  /// Most steps are of plain regions, and have code of their own for their kinds of operands.
  template <class Sources, class Targets>
  [[gnu::noinline]] void transfer(const Sources& sources, const Targets& targets,
                                  const group& among) {
    if (!measure_plain(sources, targets, among)) [[unlikely]] {
      return transfer_any({{sources.items, sources.count}, {targets.items, targets.count}, among});
    }
    if constexpr (Sources::is_single && Sources::has_region) {
      distribute(window_.plain(sources.items[0]).data, targets, among);
    } else {
      // A message that is only copied can be read from its stream straight into its region.
      const place& first = targets.items[0];
      const bool lands = Sources::is_single && first.is_region();
      start(sources, targets, among, lands ? window_.plain(first).data : nullptr,
            [this](const place& local) { return window_.plain(local).data; });
      finish(compute());
    }
  }

  /// Divides a region that holds sums.
  void divide(const place& sums, int divisor) {
    const stretch whole = window_.find(sums, 0, sums.count());
    sources_[0] = targets_[0] = whole.data;
    source_count_ = target_count_ = 1;
    streamed_ = nullptr;
    bytes_ = whole.bytes;
    const int usual = std::exchange(reducer_.divisor, divisor);
    reducer_.fold(*this, reducer_.op);
    reducer_.divisor = usual;
  }

  // For reducer::fold.

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] int divisor() const { return reducer_.divisor; }
  [[nodiscard]] std::byte* result() const { return targets_[0]; }
  [[nodiscard]] std::span<const std::byte* const> sources() const {
    return {sources_.data(), source_count_};
  }

  [[nodiscard]] std::byte* workspace(std::size_t bytes) {
    workspace_.grow(bytes);
    return workspace_.data();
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

 private:
  static constexpr std::size_t most_regions = 8;

  /// False for any step that is faulty or needs more thought.
  template <class Sources, class Targets>
  [[gnu::always_inline]] bool measure_plain(const Sources& sources, const Targets& targets,
                                            const group& among) {
    bool plain = detail::check_operands(sources, targets, among) == step_fault::none;
    bool measured = false;
    std::size_t bytes = 0;
    const auto measure = [&](auto is_region, const place& each) {
      if constexpr (is_region) {
        plain = plain && window_.is_plain(each);
        const std::size_t length = window_.plain_bytes(each);
        plain = plain && (!measured || length == bytes);
        bytes = length;
        measured = true;
      }
    };
    sources.each(measure);
    targets.each(measure);
    bytes_ = bytes;
    return plain && bytes <= window_.cuts().longest_message &&
           (Sources::is_single || reducer_.fold != nullptr || bytes == 0);
  }

  /// Nothing is borrowed, so each target is served in turn, and the first message leaves as early
  /// as it can.
  template <class Targets>
  [[gnu::always_inline]] void distribute(const std::byte* data, const Targets& targets,
                                         const group& among) {
    targets.each([&](auto is_region, const place& each) {
      if constexpr (is_region) {
        std::byte* const target = window_.plain(each).data;
        if (target != data) (is_streamed(each) ? stream_bytes : copy_bytes)(target, data, bytes_);
      } else {
        for (int peer = each.first; peer < each.last; ++peer) {
          post_.send(post_.channel_to(among[peer]), {data, bytes_});
        }
      }
    });
  }

  [[nodiscard]] bool is_streamed(const place& target) const {
    return stream_output_ && target.where == space::output;
  }

  template <class Sources, class Targets, class Locate>
  [[gnu::always_inline]] void start(const Sources& sources, const Targets& targets,
                                    const group& among, std::byte* landing, const Locate& locate) {
    source_count_ = target_count_ = sender_count_ = receiver_count_ = 0;
    streamed_ = nullptr;
    sources.each([&](auto is_region, const place& each) {
      if (is_region) {
        sources_[source_count_++] = locate(each);
      } else {
        for (int peer = each.first; peer < each.last; ++peer) add_sender(among[peer], landing);
      }
    });
    targets.each([&](auto is_region, const place& each) {
      if (!is_region) {
        for (int peer = each.first; peer < each.last; ++peer) add_receiver(among[peer]);
      } else if (is_streamed(each) && streamed_ == nullptr) {
        streamed_ = locate(each);
      } else {
        targets_[target_count_++] = locate(each);
      }
    });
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

  void add_spare_target() {
    spare_.grow(larger(bytes_, message_capacity));
    targets_[target_count_++] = spare_.data();
  }

  /// Returns where the result is.
  const std::byte* compute() {
    if (source_count_ == 1 || bytes_ == 0) {
      spread(sources_[0], 0, bytes_);
      return sources_[0];
    }
    if (target_count_ == 0) add_spare_target();
    reducer_.fold(*this, reducer_.op);
    return result();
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

  [[gnu::noinline]] void transfer_any(const step& verb) {
    const step_check found = verb.check(window_, reducer_.fold != nullptr);
    if (found.fault != step_fault::none) {
      state_.refuse(errc::invalid_argument, blame_policy(found.fault));
    }
    if (found.spent) return;
    if (window_.call().cut == cutting::pairs) post_.vouch_for(found.block_bytes);
    bytes_ = found.bytes;
    const bool whole = found.pieces == 1;
    const auto locate = [&](const place& local) {
      return window_.find(local, 0, whole ? local.count() : 0).data;
    };
    const place& first = verb.targets.items[0];
    const bool lands = whole && verb.sources.size() == 1 && first.is_region();
    const bool streams = std::exchange(stream_output_, stream_output_ && whole);
    start(verb.sources, verb.targets, verb.among, lands ? locate(first) : nullptr, locate);
    stream_output_ = streams;
    finish(whole ? compute() : compute_pieces(verb));
  }

  /// Returns where the result is, with its pieces end to end, if any stream needs it.
  const std::byte* compute_pieces(const step& verb) {
    const std::size_t total = bytes_;
    for (std::size_t i = 0; i < receiver_count_; ++i) {
      if (post_.in_memory(*receivers_[i])) continue;
      add_spare_target();
      break;
    }
    const bool has_targets = target_count_ != 0;
    for (int at = 0; at < verb.any_region().count() && has_targets;) {
      const piece next = verb.piece_at(window_, at);
      point_regions(verb, next);
      bytes_ = next.bytes;
      compute();
      for (std::size_t i = 0; i < source_count_; ++i) sources_[i] += next.bytes;
      for (std::size_t i = 0; i < target_count_; ++i) targets_[i] += next.bytes;
      at += next.parts;
    }
    bytes_ = total;
    return spare_.data();
  }

  void point_regions(const step& verb, const piece& next) {
    std::size_t index = 0;
    verb.sources.each([&](bool is_region, const place& each) {
      if (is_region) sources_[index] = window_.find(each, next.at, next.parts).data;
      index += is_region ? 1 : static_cast<std::size_t>(each.count());
    });
    index = 0;
    channel* const* receiver = receivers_.data();
    verb.targets.each([&](bool is_region, const place& each) {
      if (is_region) targets_[index++] = window_.find(each, next.at, next.parts).data;
      for (int peer = 0; !is_region && peer < each.count(); ++peer) {
        if (post_.in_memory(**receiver++)) ++index;
      }
    });
  }

  const call_state& state_;
  messenger& post_;
  reducer reducer_{};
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
  aligned_buffer workspace_;
};

}  // namespace coll::detail
