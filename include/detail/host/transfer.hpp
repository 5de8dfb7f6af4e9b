#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "../base/aligned_buffer.hpp"
#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../channel/peer_channels.hpp"
#include "../schedule/thresholds.hpp"
#include "schedule_cache.hpp"

namespace coll::detail {

/// Carries out a schedule's steps on the calling thread. start() turns a step's operands into
/// addresses, waiting for messages and for room; compute() writes every target; finish() sends
/// the result and gives back what was borrowed.
class host_transfer {
 public:
  /// The most operands on one side of a step.
  static std::size_t most_operands(int ranks) { return static_cast<std::size_t>(ranks) + 8; }

  host_transfer(peer_channels& peers, int ranks)
      : peers_(peers),
        sources_(most_operands(ranks)),
        targets_(sources_.size() + 1),
        ranks_(ranks) {}

  /// Once is enough for each reducer.
  void make_room(const reducer& with) {
    workspace_.grow(with.workspace_bytes);
    task_.workspace = workspace_.data();
    task_.sources = sources_.data();
  }

  /// `divisor` is for `avg`; `streams` says to write the output past the cache.
  void begin_call(const reducer& with, void* op, int divisor, std::byte* scratch, bool streams) {
    with_ = &with;
    task_.op = op;
    task_.divisor = divisor;
    bases_[2] = scratch;
    streams_ = streams;
  }

  /// Says where the slice starts.
  void move_to(std::byte* input, std::byte* output) {
    bases_[0] = input;
    bases_[1] = output;
  }

  void play(const schedule_word* first, const schedule_word* last) {
    peers_.has_zero_copy() ? play_zero_copy(first, last) : play_copying(first, last);
  }

  [[nodiscard]] bool has_operator() const { return with_->fold != nullptr; }
  [[nodiscard]] bool can_combine() const { return with_->combine != nullptr; }
  [[nodiscard]] std::byte* base(space where) const {
    return bases_[static_cast<std::size_t>(where)];
  }
  [[nodiscard]] std::byte* address(const schedule_word& region) const {
    return base(region.operand.where) + region.operand.offset;
  }

  [[nodiscard]] bool is_streamed(const schedule_word& target) const {
    return streams_ && target.operand.where == space::output;
  }

  /// Copies to a region, unless `data` is there already.
  [[gnu::always_inline]] void keep(const schedule_word& target, const std::byte* data,
                                   std::size_t bytes) const {
    if (address(target) == data) return;
    if (is_streamed(target)) return stream_bytes(address(target), data, bytes);
    copy_bytes(address(target), data, bytes);
  }

  /// For a step whose regions come in pieces: `locate(point)` moves to the next, calls
  /// `point(index, address)` for each region, with sources counted first, and returns its length.
  template <class Locate>
  void perform_pieces(const schedule_word* step, int pieces, const Locate& locate) {
    const auto [bytes, sources, targets, kind] = step->heading;
    const side from = sources_of(step), to = targets_of(step);
    const bool streams = std::exchange(streams_, false);
    start(from, to, bytes, nullptr, kind == step_kind::multicast);
    streams_ = streams;
    const bool packs =
        std::ranges::any_of(to, [this](const schedule_word& each) { return is_stream(each); });
    const std::byte* const packed = packs || target_count_ == 0 ? add_spare_target() : nullptr;
    for (int piece = 0; piece < pieces; ++piece) {
      bytes_ = locate([&](std::size_t index, std::byte* data) {
        if (index < sources) {
          sources_[index] = data;
          return;
        }
        const auto target = static_cast<std::size_t>(
            std::ranges::count_if(to.first(index - sources),
                                  [this](const schedule_word& each) { return has_target(each); }));
        targets_[target] = data;
      });
      if (peers_.has_zero_copy()) {
        for (std::size_t i = 0; i < target_count_; ++i) peers_.reclaim({targets_[i], bytes_});
      }
      compute();
      for (std::size_t i = 0; i < source_count_; ++i) sources_[i] += bytes_;
      for (std::size_t i = 0; i < target_count_; ++i) targets_[i] += bytes_;
    }
    finish(from, to, {packed, bytes}, kind == step_kind::multicast, packed != spare_.data());
  }

 private:
  using side = std::span<const schedule_word>;

  /// Copies a stretch of `data` to every target that does not hold it yet.
  void spread(const std::byte* data, std::size_t offset, std::size_t length) const {
    for (std::size_t i = 0; i < target_count_; ++i) {
      if (targets_[i] != data) copy_bytes(targets_[i] + offset, data + offset, length);
    }
    if (streamed_ != nullptr && streamed_ != data)
      stream_bytes(streamed_ + offset, data + offset, length);
  }

  [[nodiscard]] bool is_stream(const schedule_word& each) const {
    return !is_local(each) && !peers_.in_memory(*each.operand.peer);
  }

  /// Peers that read from a stream or the outbox have no place of their own among the targets.
  [[nodiscard]] bool has_target(const schedule_word& each) const {
    return is_local(each) || !(is_stream(each) || each.operand.peer->reads_outbox);
  }

  /// One copy of the code that moves bytes serves both recording and playing.
  [[gnu::noinline]] void play_copying(const schedule_word* first, const schedule_word* last) {
    while (first != last) first = perform(first);
  }

  /// Where some links read a message after it has been sent, a region is reclaimed from them before
  /// it is written.
  [[gnu::noinline]] void play_zero_copy(const schedule_word* first, const schedule_word* last) {
    while (first != last) {
      const auto [bytes, sources, targets, kind] = first->heading;
      const side from = sources_of(first), to = targets_of(first);
      const schedule_word* const step = std::exchange(first, next_step(first));
      if (kind != step_kind::send && (any_in_place(from, bytes) || any_in_place(to, bytes))) {
        perform_in_place(from, to, bytes, kind == step_kind::multicast);
        continue;
      }
      reclaim(from, to, bytes);
      play_copying(step, first);
    }
  }

  [[nodiscard]] bool goes_in_place(const schedule_word& each, std::size_t bytes) const {
    return !is_local(each) && peers_.goes_in_place(*each.operand.peer, bytes);
  }
  [[nodiscard]] bool any_in_place(side operands, std::size_t bytes) const {
    return std::ranges::any_of(operands, [&](auto& each) { return goes_in_place(each, bytes); });
  }

  /// The region that a step only copies, or null.
  [[nodiscard]] std::byte* copied_region(side from) const {
    return from.size() == 1 && is_local(from[0]) ? address(from[0]) : nullptr;
  }

  void reclaim(side from, side to, std::size_t bytes) {
    for (const schedule_word& each : to) {
      if (is_local(each) && address(each) != copied_region(from))
        peers_.reclaim({address(each), bytes});
    }
  }

  /// A step with a message that a zero-copy link moves. The result is sent from a region, or else
  /// from a spare buffer. A fold starts on the first bytes of its messages while the rest arrive.
  void perform_in_place(side from, side to, std::size_t bytes, bool multicasts) {
    std::byte* result = copied_region(from);
    bool is_free = true;
    for (const schedule_word& each : to) {
      if (!is_local(each)) continue;
      if (result == nullptr) result = address(each);
      is_free &= !peers_.is_being_sent({address(each), bytes});
    }
    const bool is_spare = result == nullptr;
    if (is_spare) result = next_spare(bytes);
    // The peer that reads a target may be waiting likewise, so the messages are then taken first.
    const bool overlaps = is_free && from.size() > 1;
    start(from, to, bytes, is_free && from.size() == 1 ? result : nullptr, multicasts, overlaps);
    if (is_spare) targets_[target_count_++] = result;
    if (!is_free) reclaim(from, to, bytes);
    if (!overlaps) compute();
    for (std::size_t done = 0; overlaps && done < bytes;) {
      const std::size_t end = smaller(done + with_->block_bytes, bytes);
      for (const schedule_word& each : from) {
        if (goes_in_place(each, bytes)) peers_.await_start(*each.operand.peer, bytes, end);
      }
      fold(std::exchange(done, end), end);
    }
    finish(from, to, {result, bytes}, multicasts, result != spare_.data());
  }

  /// Returns the word after the step.
  [[gnu::always_inline]] const schedule_word* perform(const schedule_word* step) {
    const auto [bytes, sources, targets, kind] = step->heading;
    const side from = sources_of(step), to = targets_of(step);
    if (kind == step_kind::send) {
      distribute({address(from[0]), bytes}, to);
    } else if (kind == step_kind::receive) {
      keep(to[0], peers_.borrow(*from[0].operand.peer, bytes), bytes);
      peers_.confirm(*from[0].operand.peer);
      from[0].operand.peer->queue.release();
    } else if (kind == step_kind::combine && !streams_) {
      combine(from, to, bytes);
    } else {
      perform_any(from, to, bytes, kind == step_kind::multicast);
    }
    return to.data() + to.size();
  }

  [[gnu::always_inline]] void combine(side from, side to, std::size_t bytes) {
    const bool peer_first = !is_local(from[0]);
    channel& source = *from[peer_first ? 0 : 1].operand.peer;
    channel* const next = is_local(to.back()) ? nullptr : to.back().operand.peer;
    const std::byte* const own = address(from[peer_first ? 1 : 0]);
    const std::byte* const theirs = peers_.borrow(source, bytes);
    std::byte* const copy = next != nullptr ? peers_.reserve(*next, bytes) : address(to[0]);
    const std::byte* const left = peer_first ? theirs : own;
    const std::byte* const right = peer_first ? own : theirs;
    if (to.size() == 2 && bytes > 2 * with_->block_bytes && !is_amd()) {
      combine_in_blocks(left, right, copy, address(to[0]), bytes);
    } else {
      with_->combine(left, right, to.size() == 2 ? address(to[0]) : copy, copy, bytes, task_.op);
    }
    source.queue.release();
    if (next != nullptr) peers_.post(*next, bytes);
  }

  /// Beyond the L1 cache, a copy of each block beats storing each result twice by 15% on Skylake.
  /// On Zen 3 and Zen 5 it loses by 10%.
  [[gnu::noinline]] void combine_in_blocks(const std::byte* left, const std::byte* right,
                                           std::byte* message, std::byte* out,
                                           std::size_t bytes) const {
    for (std::size_t at = 0; at < bytes; at += with_->block_bytes) {
      const std::size_t length = smaller(with_->block_bytes, bytes - at);
      with_->combine(left + at, right + at, message + at, message + at, length, task_.op);
      copy_bytes(out + at, message + at, length);
    }
  }

  /// A step with no sources divides its target, for `avg`.
  [[gnu::noinline]] void perform_any(side from, side to, std::size_t bytes, bool multicasts) {
    if (from.empty()) return divide({address(to[0]), bytes});
    // A message that is only copied can be read from its stream straight into its region.
    const bool lands = from.size() == 1 && !to.empty() && is_local(to[0]);
    start(from, to, bytes, lands ? address(to[0]) : nullptr, multicasts);
    // A loan can be revoked while it is read, so a stream gets it from a copy.
    const bool needs_copy =
        !is_local(from[0]) && from[0].operand.peer->loans.is_borrowing() &&
        std::ranges::any_of(to, [this](const schedule_word& each) { return is_stream(each); });
    const std::byte* const copy = needs_copy ? add_spare_target() : nullptr;
    const std::byte* const result = compute();
    finish(from, to, {needs_copy ? copy : result, bytes}, multicasts, false);
  }

  /// Nothing is borrowed, so each target is served in turn, and the first message leaves as early
  /// as it can.
  [[gnu::always_inline]] void distribute(std::span<const std::byte> data, side targets) {
    for (const schedule_word& each : targets) {
      is_local(each) ? keep(each, data.data(), data.size()) : peers_.send(*each.operand.peer, data);
    }
  }

  [[gnu::noinline]] void divide(std::span<std::byte> sums) {
    sources_[0] = targets_[0] = sums.data();
    source_count_ = target_count_ = 1;
    streamed_ = nullptr;
    bytes_ = sums.size();
    const int divisor = std::exchange(task_.divisor, ranks_);
    fold(0, bytes_);
    task_.divisor = divisor;
  }

  /// With `overlaps`, it does not wait for the messages that go in place.
  [[gnu::always_inline]] void start(side from, side to, std::size_t bytes, std::byte* landing,
                                    bool multicasts, bool overlaps = false) {
    bytes_ = bytes;
    source_count_ = from.size();
    streamed_ = nullptr;
    const std::byte** source = sources_.data();
    for (const schedule_word& each : from) {
      *source++ = is_local(each) ? address(each)
                  : overlaps && goes_in_place(each, bytes)
                      ? peers_.begin_read(*each.operand.peer, bytes)
                      : peers_.take(*each.operand.peer, bytes, landing);
    }
    std::byte** target = targets_.data();
    std::byte* const shared = multicasts ? peers_.reserve_shared() : nullptr;
    bool is_shared = false;
    for (const schedule_word& each : to) {
      if (!is_local(each)) {
        if (is_stream(each)) continue;
        channel& peer = *each.operand.peer;
        *target = multicasts ? peers_.reserve_among_several(peer, bytes, shared)
                             : peers_.reserve(peer, bytes);
        is_shared |= *target == nullptr;
        if (*target != nullptr) ++target;
      } else if (is_streamed(each) && streamed_ == nullptr) {
        streamed_ = address(each);
      } else {
        *target++ = address(each);
      }
    }
    if (is_shared) *target++ = shared;
    target_count_ = static_cast<std::size_t>(target - targets_.data());
  }

  /// Zero-copy links have two more buffers that they may go on reading. The first one they copy.
  std::byte* next_spare(std::size_t bytes) {
    const std::size_t count = peers_.has_zero_copy() && bytes <= message_capacity ? 3 : 1;
    spare_.grow(larger(bytes, count * message_capacity));
    for (std::size_t index = count - 1; index > 0; --index) {
      std::byte* const next = spare_.data() + index * message_capacity;
      if (!peers_.is_being_sent({next, bytes})) return next;
    }
    return spare_.data();
  }

  std::byte* add_spare_target() { return targets_[target_count_++] = next_spare(bytes_); }

  /// Returns where the result is.
  [[gnu::always_inline]] const std::byte* compute() {
    if (source_count_ == 1 || bytes_ == 0) {
      spread(sources_[0], 0, bytes_);
      return sources_[0];
    }
    if (target_count_ == 0) add_spare_target();
    fold(0, bytes_);
    return targets_[0];
  }

  [[gnu::always_inline]] void fold(std::size_t first, std::size_t last) {
    task_.source_count = source_count_;
    task_.out = targets_[0];
    for (task_.offset = first; task_.offset < last; task_.offset += task_.bytes) {
      task_.bytes = smaller(with_->block_bytes, last - task_.offset);
      if (source_count_ == 2 && with_->combine != nullptr) {
        std::byte* const out = task_.out + task_.offset;
        with_->combine(sources_[0] + task_.offset, sources_[1] + task_.offset, out, out,
                       task_.bytes, task_.op);
      } else {
        with_->fold(task_);
      }
      spread(task_.out, task_.offset, task_.bytes);
    }
  }

  [[gnu::always_inline]] void finish(side from, side to, std::span<const std::byte> data,
                                     bool multicasts, bool is_kept) {
    const std::size_t bytes = data.size();
    for (const schedule_word& each : from) {
      if (!is_local(each)) peers_.confirm(*each.operand.peer);
    }
    // Streams go first, since `data` may lie in a shared-memory queue; then releases, so that each
    // reply carries the credit for what it answers.
    for (const schedule_word& each : to) {
      if (is_stream(each)) peers_.write(*each.operand.peer, data, is_kept);
    }
    for (const schedule_word& each : from) {
      if (!is_local(each)) peers_.release(*each.operand.peer);
    }
    for (const schedule_word& each : to) {
      if (is_local(each) || is_stream(each)) continue;
      channel& peer = *each.operand.peer;
      multicasts ? peers_.post_among_several(peer, bytes) : peers_.post(peer, bytes);
    }
  }

  peer_channels& peers_;
  const reducer* with_ = nullptr;
  fold_task task_{};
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
