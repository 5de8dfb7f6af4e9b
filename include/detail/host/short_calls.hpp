#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "schedule_cache.hpp"

// Finds the short paths that the schedule of a call of one slice can take.
namespace coll::detail {

/// If the first step sends part of the input or the output to a peer whose link copies it, moves
/// that from the steps to `draft.first`. Call it before add_blocks_of().
inline void extract_first_message(cached_schedule& draft) {
  schedule_word* const step = draft.words.data();
  if (draft.length == 0 || step->heading.kind != step_kind::send) return;
  const auto source = step[1].operand;
  const std::span targets(step + 2, step->heading.targets);
  const auto to = std::ranges::find(targets, space::peers,
                                    [](const schedule_word& each) { return each.operand.where; });
  if (source.where == space::scratch || to == targets.end() ||
      to->operand.peer->stream.is_long(step->heading.bytes))
    return;
  draft.first = {to->operand.peer, source.offset, step->heading.bytes,
                 source.where == space::output};
  step->heading.targets = (targets.size() - 1) & 0xFFFFFFU;
  schedule_word* const gap = targets.size() == 1 ? step : &*to;
  draft.length = static_cast<std::uint32_t>(std::copy(&*to + 1, step + draft.length, gap) - step);
}

/// After that, for an operator that has a loop for two sources. `may_be_inline` says that the call
/// synchronises the ranks, and that this one may spin.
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

}  // namespace coll::detail
