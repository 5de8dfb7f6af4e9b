#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "aligned_buffer.hpp"
#include "cpu.hpp"
#include "messenger.hpp"
#include "script.hpp"
#include "tuning.hpp"

namespace coll::detail {

class host_transfer;

/// A call's element type and operator. Only `fold` is compiled for them, with the operator inlined
/// in its loops; the policies and all that moves bytes are shared by every type.
struct reducer {
  /// Folds the step's sources into its result, and spreads that. Null if there is no operator.
  void (*fold)(host_transfer& step, void* op);
  void* op;
};

/// Carries out a script's steps on the calling thread. start() turns a step's operands into
/// addresses, waiting for messages and for room; compute() writes every target; finish() sends
/// the result and gives back what was borrowed.
class host_transfer {
 public:
  /// The most operands on one side of a step.
  static std::size_t most_operands(int ranks) { return static_cast<std::size_t>(ranks) + 8; }

  host_transfer(messenger& post, int ranks)
      : post_(post), sources_(most_operands(ranks)), targets_(sources_.size() + 1), ranks_(ranks) {}

  /// `divisor` is for `avg`.
  void begin_call(reducer with, int divisor, std::byte* input, std::byte* output,
                  std::byte* scratch) {
    fold_ = with.fold;
    op_ = with.op;
    divisor_ = divisor;
    bases_[0] = input;
    bases_[1] = output;
    bases_[2] = scratch;
    streams_ = false;
  }

  /// Whether the output is written past the cache.
  void set_streaming(bool streams) { streams_ = streams; }

  [[nodiscard]] bool has_operator() const { return fold_ != nullptr; }
  [[nodiscard]] std::byte* base(space where) const {
    return bases_[static_cast<std::size_t>(where)];
  }

  /// Returns the word after the step. One with no sources divides its target, for `avg`.
  [[gnu::always_inline]] const script_word* perform(const script_word* step) {
    const auto [bytes, sources, targets] = step->heading;
    const std::span from(step + 1, sources), to(step + 1 + sources, targets);
    if (sources == 1 && from[0].operand.where != space::peers) {
      distribute({address(from[0]), bytes}, to);
    } else if (sources == 0) [[unlikely]] {
      divide({address(to[0]), bytes});
    } else {
      // A message that is only copied can be read from its stream straight into its region.
      const bool lands = sources == 1 && targets != 0 && to[0].operand.where != space::peers;
      start(from, to, bytes, lands ? address(to[0]) : nullptr);
      finish(from, to, compute(), bytes);
    }
    return to.data() + targets;
  }

  /// For a step whose regions come in pieces: `locate(point)` moves to the next, calls
  /// `point(index, address)` for each region, with sources counted first, and returns its length.
  template <class Locate>
  void perform_pieces(const script_word* step, int pieces, const Locate& locate) {
    const auto [bytes, sources, targets] = step->heading;
    const std::span from(step + 1, sources), to(step + 1 + sources, targets);
    const bool streams = std::exchange(streams_, false);
    start(from, to, bytes, nullptr);
    streams_ = streams;
    const bool packs =
        std::ranges::any_of(to, [this](const script_word& each) { return is_stream(each); });
    const std::byte* const packed = packs || target_count_ == 0 ? add_spare_target() : nullptr;
    for (int piece = 0; piece < pieces; ++piece) {
      bytes_ = locate([&](std::size_t index, std::byte* data) {
        if (index < sources) {
          sources_[index] = data;
          return;
        }
        // Peers on streams have no place among the targets.
        const auto target = static_cast<std::size_t>(
            std::ranges::count_if(to.first(index - sources),
                                  [this](const script_word& each) { return !is_stream(each); }));
        targets_[target] = data;
      });
      compute();
      for (std::size_t i = 0; i < source_count_; ++i) sources_[i] += bytes_;
      for (std::size_t i = 0; i < target_count_; ++i) targets_[i] += bytes_;
    }
    finish(from, to, packed, bytes);
  }

  // For reducer::fold.

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] int divisor() const { return source_count_ == 1 ? ranks_ : divisor_; }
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
  using side = std::span<const script_word>;

  [[nodiscard]] std::byte* address(const script_word& region) const {
    return base(region.operand.where) + region.operand.offset;
  }

  [[nodiscard]] bool is_streamed(const script_word& target) const {
    return streams_ && target.operand.where == space::output;
  }

  [[nodiscard]] bool is_stream(const script_word& each) const {
    return each.operand.where == space::peers && !post_.in_memory(*each.operand.peer);
  }

  /// Nothing is borrowed, so each target is served in turn, and the first message leaves as early
  /// as it can.
  [[gnu::always_inline]] void distribute(std::span<const std::byte> data, side targets) {
    for (const script_word& each : targets) {
      if (each.operand.where == space::peers) {
        post_.send(*each.operand.peer, data);
      } else if (address(each) != data.data()) {
        (is_streamed(each) ? stream_bytes : copy_bytes)(address(each), data.data(), data.size());
      }
    }
  }

  [[gnu::noinline]] void divide(std::span<std::byte> sums) {
    sources_[0] = targets_[0] = sums.data();
    source_count_ = target_count_ = 1;
    streamed_ = nullptr;
    bytes_ = sums.size();
    fold_(*this, op_);
  }

  [[gnu::always_inline]] void start(side from, side to, std::size_t bytes, std::byte* landing) {
    bytes_ = bytes;
    source_count_ = from.size();
    streamed_ = nullptr;
    const std::byte** source = sources_.data();
    for (const script_word& each : from) {
      *source++ = each.operand.where == space::peers
                      ? post_.take(*each.operand.peer, bytes, landing)
                      : address(each);
    }
    std::byte** target = targets_.data();
    for (const script_word& each : to) {
      if (each.operand.where == space::peers) {
        if (!is_stream(each)) *target++ = post_.reserve(*each.operand.peer, bytes);
      } else if (is_streamed(each) && streamed_ == nullptr) {
        streamed_ = address(each);
      } else {
        *target++ = address(each);
      }
    }
    target_count_ = static_cast<std::size_t>(target - targets_.data());
  }

  std::byte* add_spare_target() {
    spare_.grow(larger(bytes_, message_capacity));
    return targets_[target_count_++] = spare_.data();
  }

  /// Returns where the result is.
  [[gnu::always_inline]] const std::byte* compute() {
    if (source_count_ == 1 || bytes_ == 0) {
      spread(sources_[0], 0, bytes_);
      return sources_[0];
    }
    if (target_count_ == 0) add_spare_target();
    fold_(*this, op_);
    return result();
  }

  [[gnu::always_inline]] void finish(side from, side to, const std::byte* data, std::size_t bytes) {
    // Streams go first, since `data` may lie in a mailbox; then releases, so that each reply
    // carries the credit for what it answers.
    for (const script_word& each : to) {
      if (is_stream(each)) post_.write(*each.operand.peer, {data, bytes});
    }
    for (const script_word& each : from) {
      if (each.operand.where == space::peers) post_.release(*each.operand.peer);
    }
    for (const script_word& each : to) {
      if (each.operand.where == space::peers && !is_stream(each))
        post_.post(*each.operand.peer, bytes);
    }
  }

  messenger& post_;
  decltype(reducer::fold) fold_ = nullptr;
  void* op_ = nullptr;
  int divisor_ = 1;
  bool streams_ = false;
  std::array<std::byte*, 3> bases_{};

  std::size_t bytes_ = 0;
  std::size_t source_count_ = 0;
  std::size_t target_count_ = 0;
  std::byte* streamed_ = nullptr;  ///< A target that is written past the cache.
  // Sized once for the largest step, so that a call allocates nothing.
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
  int ranks_;
  aligned_buffer spare_;  ///< Holds a result that goes only to streams.
  aligned_buffer workspace_;
};

}  // namespace coll::detail
