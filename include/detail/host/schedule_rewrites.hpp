#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../schedule/thresholds.hpp"
#include "schedule_cache.hpp"

// Takes out of a recorded schedule what is done more quickly in another way than step by step.
namespace coll::detail {

/// For a call of one slice. If the first step sends part of the input or the output to a peer whose
/// link copies it, moves that from the steps to `draft.first`. Call it before add_blocks_of().
inline void extract_first_message(cached_schedule& draft) {
  schedule_word* const step = draft.words.data();
  if (draft.length == 0 || step->heading.kind != step_kind::send) return;
  const auto source = step[1].operand;
  const std::span targets(step + 2, step->heading.targets);
  const auto to = std::ranges::find_if_not(targets, is_local);
  if (is_scratch(step[1]) || to == targets.end() ||
      to->operand.peer->stream.is_long(step->heading.bytes))
    return;
  draft.first = {to->operand.peer, source.offset, step->heading.bytes,
                 source.where == space::output};
  step->heading.targets = (targets.size() - 1) & 0xFFFFFFU;
  schedule_word* const gap = targets.size() == 1 ? step : &*to;
  draft.length = static_cast<std::uint32_t>(std::copy(&*to + 1, step + draft.length, gap) - step);
}

/// After that, for an operator that has a loop for two sources, or for an empty message.
/// `may_be_inline` says that the call synchronises the ranks, and that this one may spin.
inline void find_pair_reduction(cached_schedule& draft, bool may_be_inline) {
  const schedule_word* const step = draft.words.data();
  if (draft.first.peer == nullptr || draft.length != 4 || step->heading.sources != 2 ||
      step->heading.bytes != draft.first.bytes)
    return;
  const bool is_peer_first = step[1].operand.where == space::peers;
  const auto& theirs = step[is_peer_first ? 1 : 2].operand;
  const auto& own = step[is_peer_first ? 2 : 1].operand;
  const auto& result = step[3].operand;
  const bool fits = draft.first.peer->queue && draft.first.bytes <= shm_queue::inline_bytes;
  if (step->heading.targets == 1 && theirs.where == space::peers &&
      theirs.peer == draft.first.peer && own.where == space::input &&
      result.where == space::output && result.offset == 0)
    draft.pair = {own.offset, is_peer_first, true, may_be_inline && fits};
}

/// For a draft that is complete. If it has several slices, and their first steps make up one copy,
/// moves those to `draft.copy`.
inline void extract_leading_copy(cached_schedule& draft) {
  constexpr std::uint32_t length = 3;
  schedule_word* const lead = draft.words.data();
  schedule_word* const last = lead + draft.lead_length;
  const auto is_copy = [lead](const schedule_word* step) {
    return step->heading.sources == 1 && step->heading.targets == 1 &&
           step[1].operand.where == space::input && step[2].operand.where == space::output &&
           step[1].operand.offset == lead[1].operand.offset &&
           step[2].operand.offset == lead[2].operand.offset;
  };
  if (draft.lead_length == 0 || draft.length == draft.lead_length || !is_copy(lead) ||
      !is_copy(last) || lead->heading.bytes != draft.stride)
    return;
  const std::size_t bytes = draft.lead_slices * draft.stride + last->heading.bytes;
  if (bytes > longest_leading_copy) return;
  draft.copy = {lead[1], lead[2], bytes};
  std::copy(last + length, lead + draft.length, std::copy(lead + length, last, lead));
  draft.lead_length -= length;
  draft.length -= 2 * length;
}

}  // namespace coll::detail
