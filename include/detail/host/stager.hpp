#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "../channel/peer_channels.hpp"
#include "schedule_cache.hpp"
#include "transfer.hpp"

namespace coll::detail {

/// Stands before `host_transfer` for a slice that another follows. If it ends by receiving from a
/// peer to which the next begins by sending, the two copies are made in one pass; see
/// shm_queue::try_read_and_stage().
class stager {
 public:
  using steps = std::span<const schedule_word>;

  stager(peer_channels& peers, host_transfer& transfer) : peers_(peers), transfer_(transfer) {}

  /// The next slice has the steps `next`, and starts `stride` bytes further on.
  [[gnu::noinline]] void play(steps own, steps next, std::size_t stride) {
    const schedule_word* step = last_receives(own);
    transfer_.play(own.data(), step);
    for (; step != end_of(own); step = next_step(step)) {
      channel& peer = *step[1].operand.peer;
      const std::size_t bytes = step->heading.bytes;
      const std::byte* const message = peers_.borrow(peer, bytes);
      const schedule_word* const send = first_send(next, peer);
      if (send == nullptr ||
          !peer.queue.try_read_and_stage(message, {transfer_.address(step[2]), bytes},
                                         {transfer_.address(send[1]) + stride, send->heading.bytes},
                                         transfer_.is_streamed(step[2])))
        transfer_.keep(step[2], message, bytes);
      peers_.confirm(peer);
      peers_.release(peer);
    }
  }

 private:
  static const schedule_word* end_of(steps all) { return all.data() + all.size(); }

  /// The first of the receives that end the slice. None counts if there are zero-copy links, from
  /// which a target must first be reclaimed.
  [[nodiscard]] const schedule_word* last_receives(steps all) const {
    if (peers_.has_zero_copy()) return end_of(all);
    const schedule_word* found = all.data();
    for (const schedule_word* step = all.data(); step != end_of(all); step = next_step(step)) {
      if (step->heading.kind != step_kind::receive) found = next_step(step);
    }
    return found;
  }

  /// The step that first sends to `peer`, if nothing before it can change what it sends; or null.
  /// Slices share no part of the input or the output, but they do share the scratch.
  static const schedule_word* first_send(steps all, const channel& peer) {
    const auto is_peer = [&](const schedule_word& each) {
      return !is_local(each) && each.operand.peer == &peer;
    };
    for (const schedule_word* step = all.data();
         step != end_of(all) && step->heading.kind == step_kind::send; step = next_step(step)) {
      if (std::ranges::any_of(targets_of(step), is_peer))
        return is_scratch(step[1]) ? nullptr : step;
      if (std::ranges::any_of(targets_of(step), is_local)) break;
    }
    return nullptr;
  }

  peer_channels& peers_;
  host_transfer& transfer_;
};

}  // namespace coll::detail
