#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "../base/copy.hpp"
#include "../channel/buffer_writer.hpp"
#include "../state/shared_heap.hpp"
#include "transfer.hpp"

namespace coll::detail {

/// Stands before `host_transfer` in a call that only moves data. If a step sends from a buffer of
/// the shared heap, the peers on this host read it where it lies.
///
/// A loan lasts until the call ends. Waiting for it any sooner could deadlock a policy that counts
/// on its sends being buffered, so nothing is lent that the call may go on to write.
class lender {
 public:
  lender(const call_state& state, peer_channels& peers, host_transfer& transfer)
      : heap_(*state.owner()->heap()),
        peers_(peers),
        transfer_(transfer),
        may_stream_(!state.facts().crowded && streaming_to_peer_pays()),
        rest_(2 + host_transfer::most_operands(state.facts().size)) {}

  /// For a call that lends nothing.
  void clear() {
    segments_ = {};
    lent_before_ = {};
    copied_ = nullptr;
  }

  /// For a call whose steps are not known yet. A policy never writes its input, unless that is in
  /// its output.
  void begin(const arguments& given, std::size_t element) {
    clear();
    if (!overlap(given.input.data, given.input.size * element, given.output.data,
                 given.output.size * element))
      segments_[0] = find(given.input, element);
  }

  /// For a call whose first slice has these steps, and is where `host_transfer` is. Returns whether
  /// it may lend anything. `streams` says that the call writes its output past the cache.
  bool begin(const arguments& given, std::size_t element, std::span<const schedule_word> steps,
             bool streams) {
    copied_ = nullptr;
    segments_ = {find(given.input, element), find(given.output, element)};
    if (is_active() && overwrites_sent(steps)) begin(given, element);
    if (is_active()) lent_before_ = std::exchange(lent_, {});
    if (streams || !may_stream_) lent_before_ = {};
    return is_active();
  }

  /// After begin(), for a call that streams, and has so many `slices` with these steps. If the
  /// first step both lends and copies, this makes all of its copies now. A line that its owner has
  /// just read is slow for a peer to read: on far cores of Zen 3, an all-gather takes a third
  /// longer.
  void copy_ahead(std::span<const schedule_word> steps, std::size_t slices, std::size_t stride) {
    const schedule_word* const step = steps.data();
    if (steps.empty() || lent_from(step) == nullptr || step->heading.bytes != stride ||
        std::ranges::any_of(targets_of(step), is_scratch))
      return;
    for (const schedule_word& each : targets_of(step)) {
      if (is_local(each)) transfer_.keep(each, transfer_.address(step[1]), slices * stride);
    }
    copied_ = step;
  }

  void play(const schedule_word* first, const schedule_word* last) {
    if (!is_active()) return transfer_.play(first, last);
    for (; first != last; first = next_step(first)) {
      if (const shared_segment* const from = lent_from(first)) {
        lend(first, *from);
      } else if (overwrites_loan(first)) {
        receive_over_loan(first);
      } else {
        transfer_.play(first, next_step(first));
      }
    }
  }

 private:
  static bool is_send(const schedule_word* step) {
    return step->heading.sources == 1 && is_local(step[1]) &&
           !std::ranges::all_of(targets_of(step), is_local);
  }

  [[nodiscard]] const shared_segment* lent_from(const schedule_word* step) const {
    if (!is_send(step) || step->heading.bytes < shortest_loan) return nullptr;
    return segments_[static_cast<std::size_t>(step[1].operand.where)];
  }

  [[nodiscard]] bool is_active() const {
    return segments_[0] != nullptr || segments_[1] != nullptr;
  }

  [[nodiscard]] const shared_segment* find(const arguments::side& buffer,
                                           std::size_t element) const {
    return heap_.find({buffer.data, buffer.size * element});
  }

  /// Whether a step writes to a region of the program's that an earlier one has sent.
  [[nodiscard]] bool overwrites_sent(std::span<const schedule_word> steps) const {
    const schedule_word* const last = steps.data() + steps.size();
    for (const schedule_word* sent = steps.data(); sent != last; sent = next_step(sent)) {
      if (!is_send(sent) || is_scratch(sent[1])) continue;
      for (const schedule_word* later = sent; later != last; later = next_step(later)) {
        if (writes(later, {transfer_.address(sent[1]), sent->heading.bytes})) return true;
      }
    }
    return false;
  }

  /// A region that is copied onto itself is not written.
  [[nodiscard]] bool writes(const schedule_word* step, std::span<const std::byte> memory) const {
    const std::byte* const source = is_local(step[1]) ? transfer_.address(step[1]) : nullptr;
    return std::ranges::any_of(targets_of(step), [&](const schedule_word& each) {
      return is_local(each) && transfer_.address(each) != source &&
             overlap(transfer_.address(each), step->heading.bytes, memory.data(), memory.size());
    });
  }

  [[nodiscard]] bool overwrites_loan(const schedule_word* step) const {
    return step->heading.kind == step_kind::receive && step->heading.bytes >= shortest_loan &&
           writes(step, lent_before_);
  }

  /// The peers that read a loan still have its lines in their caches, as when a broadcast's root
  /// changes.
  void receive_over_loan(const schedule_word* step) {
    channel& from = *step[1].operand.peer;
    const std::size_t bytes = step->heading.bytes;
    std::byte* const target = transfer_.address(step[2]);
    peers_.reclaim({target, bytes});
    writer_.copy(target, {peers_.borrow(from, bytes), bytes});
    peers_.confirm(from);
    peers_.release(from);
  }

  /// The step's other targets then get it as usual.
  void lend(const schedule_word* step, const shared_segment& from) {
    finish_streaming();  // An earlier step may have written the region past the cache.
    const std::span<const std::byte> data(transfer_.address(step[1]), step->heading.bytes);
    const bool follows = lent_.data() + lent_.size() == data.data();
    lent_ = follows ? std::span(lent_.data(), lent_.size() + data.size()) : data;
    std::uint32_t others = 0;
    for (const schedule_word& each : targets_of(step)) {
      if (is_local(each) && step == copied_) continue;
      if (is_local(each) || !peers_.in_memory(*each.operand.peer)) {
        rest_[2 + others++] = each;
      } else {
        peers_.lend(*each.operand.peer, data, from);
      }
    }
    rest_[0].heading = {step->heading.bytes, 1, others & 0xFFFFFFU, step_kind::send};
    rest_[1] = step[1];
    transfer_.play(rest_.data(), rest_.data() + 2 + others);
  }

  const shared_heap& heap_;
  peer_channels& peers_;
  host_transfer& transfer_;
  bool may_stream_;
  buffer_writer writer_;
  std::span<const std::byte> lent_;         ///< The latest run of loans that lie end to end.
  std::span<const std::byte> lent_before_;  ///< That of the call before this one.
  std::array<const shared_segment*, 3> segments_{};  ///< For each space that may be lent.
  const schedule_word* copied_ = nullptr;            ///< The step of copy_ahead().
  std::vector<schedule_word> rest_;
};

}  // namespace coll::detail
