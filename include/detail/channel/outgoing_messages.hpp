#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "../schedule/thresholds.hpp"
#include "byte_stream.hpp"
#include "p2p_transfer.hpp"
#include "padding_filter.hpp"

namespace coll::detail {

/// A frame that is being written or read.
template <class Byte>
struct p2p_frame {
  p2p_header head{};
  std::span<Byte> body;
  std::size_t done = 0;  ///< Of the header, any padding, and the body.
  p2p_transfer* item = nullptr;

  [[nodiscard]] std::size_t body_start(const byte_stream& stream) const {
    return stream.is_in_memory() ? sizeof head : body_offset(sizeof head, body.size());
  }
  [[nodiscard]] bool is_whole(const byte_stream& stream) const {
    return done == body_start(stream) + body.size();
  }
};

/// The sends of a `p2p_channel`, and the frames that they are cut into.
class outgoing_messages {
 public:
  using frame = p2p_frame<const std::byte>;

  [[nodiscard]] bool has_frames() const {
    return unsent_.front() != nullptr || sending_.front() != nullptr;
  }
  [[nodiscard]] bool has_offers() const { return offered_.size() != 0; }
  [[nodiscard]] bool has_short_offers() const { return short_offers_ != 0; }
  [[nodiscard]] bool is_completing() const { return completing_.front() != nullptr; }

  /// Given that no other message is waiting to go: whether this one need not be asked for. A long
  /// one must not wait for room, since it would hold up short ones that have room.
  static bool may_go_whole(const p2p_message& message, byte_stream& stream, bool is_one_way) {
    if (message.bytes() <= eager_bytes_alone) return !stream.is_zero_copy();
    const std::size_t longest = is_one_way ? eager_bytes_in_memory : eager_bytes_in_exchange();
    return message.bytes() <= longest && stream.is_in_memory() &&
           !stream.is_shared({message.data, message.bytes()}) && stream.has_room(message.bytes());
  }

  void push(p2p_transfer& item) {
    unsent_.push(item);
    if (item.bytes <= eager_bytes) unsent_bytes_ += item.bytes;
  }

  /// Returns whether it was here, and had not begun.
  bool withdraw(const p2p_transfer& item) {
    if (!unsent_.remove(item)) return false;
    if (item.bytes <= eager_bytes) unsent_bytes_ -= item.bytes;
    return true;
  }

  /// Given has_frames(). A new message goes before more of a long one.
  frame next_frame(byte_stream& stream) {
    if (unsent_.front() == nullptr) {
      p2p_transfer& item = *sending_.front();
      const std::span body = body_of(item, next_piece(item, stream), stream);
      return {p2p_header::of(kind::data, body.size()), body, 0, &item};
    }
    p2p_transfer& item = unsent_.pop();
    const p2p_header head = p2p_header::announcing(item.what, choose_way(item, stream), ++offers_);
    item.key = head.offer;
    return {head, body_of(item, head.body_bytes(), stream), 0, &item};
  }

  /// The stream has taken all of that frame. Returns whether its send is done.
  bool note_written(const frame& written, const byte_stream& stream) {
    p2p_transfer& item = *written.item;
    if (written.head.is() == kind::offer) offered_.push(item);
    if (written.head.is() != kind::data) return written.head.is() == kind::whole;
    if (!item.advance(written.body.size())) return false;
    sending_.pop();
    if (!item.in_place) return true;
    item.end = stream.sent();
    completing_.push(item);
    return false;
  }

  /// Returns whether there was such an offer.
  bool note_accepted(std::uint32_t offer, byte_stream& stream) {
    p2p_transfer* const item = offered_.extract(offer);
    if (item == nullptr) return false;
    if (item->bytes <= eager_bytes) --short_offers_;
    // A body whose padding has been cleared is a copy, which the next frame replaces.
    item->in_place = (item->what.made.kind->clear_padding == nullptr || stream.is_in_memory()) &&
                     stream.try_register({item->what.data, item->bytes});
    sending_.push(*item);
    return true;
  }

  /// A send that went in place, and that the stream has finished reading; or null.
  p2p_transfer* take_complete(byte_stream& stream) {
    const bool is_complete = is_completing() && completing_.front()->end <= stream.complete();
    return is_complete ? &completing_.pop() : nullptr;
  }

 private:
  using kind = p2p_header::kind;

  /// With more bytes of short sends waiting for the link than this, they are offered.
  static constexpr std::size_t longest_backlog = mebibyte;

  /// An empty message is never offered, since no data would follow.
  kind choose_way(const p2p_transfer& item, byte_stream& stream) {
    if (item.bytes > eager_bytes) {
      const bool is_alone = unsent_.front() == nullptr && short_offers_ == 0;
      return is_alone && may_go_whole(item.what, stream, item.is_one_way) ? kind::whole
                                                                          : kind::offer;
    }
    unsent_bytes_ -= item.bytes;
    if (item.bytes == 0 || (short_offers_ == 0 && unsent_bytes_ <= longest_backlog))
      return kind::whole;
    ++short_offers_;
    return kind::offer;
  }

  static std::size_t next_piece(const p2p_transfer& item, const byte_stream& stream) {
    const call_kind& type = *item.what.made.kind;
    // From a zero-copy link, the receiver fetches one frame at a time.
    std::size_t piece = stream.is_zero_copy() ? mebibyte
                        : stream.is_in_memory()
                            ? even_piece(item.bytes - item.moved, message_capacity)
                            : message_capacity;
    if (type.clear_padding != nullptr) piece = round_up(piece, type.element_size);
    return smaller(piece, item.bytes - item.moved);
  }

  std::span<const std::byte> body_of(const p2p_transfer& item, std::size_t bytes,
                                     const byte_stream& stream) {
    const std::span<const std::byte> body(item.what.data + item.moved, bytes);
    return stream.is_in_memory() ? body : padding_.apply(*item.what.made.kind, body);
  }

  transfer_queue unsent_;               // A send's way: here, and if it is offered,
  keyed_queues<p2p_transfer> offered_;  // here
  transfer_queue sending_;              // and here,
  transfer_queue completing_;           // and here while it is read in place.
  std::size_t unsent_bytes_ = 0;        ///< Of short sends.
  std::size_t short_offers_ = 0;        ///< That the peer has not accepted.
  std::uint32_t offers_ = 0;
  padding_filter padding_;
};

}  // namespace coll::detail
