#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include "../schedule/thresholds.hpp"
#include "../state/job.hpp"
#include "byte_stream.hpp"
#include "early_messages.hpp"
#include "p2p_transfer.hpp"
#include "padding_filter.hpp"
#include "posted_receives.hpp"

namespace coll::detail {

/// The point-to-point messages between this rank and one peer. It never waits.
///
/// A short message goes whole. A long one is offered, accepted once its receive has been posted,
/// and then sent straight into that. So no tag waits for another, unless `early_messages` is full.
/// The link is read only while this rank expects something.
///
/// If short sends pile up at the sender, it offers those too. The receiver can then read past them
/// without holding them, and fetches them as far as it has room.
class p2p_channel {
 public:
  /// A send and a receive that matched, and differ in length or type.
  struct misfit {
    const p2p_transfer* receive;
    std::size_t bytes;
    bool same_type;
  };

  p2p_channel(int peer, p2p_shared& shared) : peer_(peer), shared_(shared) {}

  [[nodiscard]] any_link* link() const { return link_.get(); }

  void attach(std::unique_ptr<any_link> link, bool lower) {
    link_ = std::move(link);
    stream_ = std::make_unique<byte_stream>(*link_, lower);
  }

  void send(p2p_transfer& item) {
    begin(item);
    unsent_.push(item);
    if (item.bytes <= eager_bytes) unsent_bytes_ += item.bytes;
  }

  /// Or a probe. If it is for any source, find_early() must have a message for it.
  void receive(p2p_transfer& item) {
    begin(item);
    early_message* const early = early_.find(item.what);
    if (early == nullptr) return posted_.queue_of(item).push(item);
    if (item.what.has(p2p_flag::probe)) return finish_probe(item, early->head);
    if (!fits(item, early->head)) return;
    early_.match(*early);
    if (!early->has_body) {
      accept(item, early->head);
      return early_.release(*early);
    }
    early->receive = &item;
    if (early->fetching.done) deliver(*early);
  }

  const early_message* find_early(const p2p_message& receive) { return early_.find(receive); }

  /// Takes back a receive that has no message, or a send that has not begun. Returns whether it
  /// could.
  bool withdraw(const p2p_transfer& item) {
    if (!posted_.queue_of(item).remove(item)) {
      if (!unsent_.remove(item)) return false;
      if (item.bytes <= eager_bytes) unsent_bytes_ -= item.bytes;
    }
    --unfinished_;
    return true;
  }

  /// Has the peer told that no more messages follow. Shared memory needs no such frame, since
  /// nothing is ever on its way there.
  void end_sending() { owes_end_ = link_->memory().empty(); }

  /// Given that the peer sends no more, and that pump() has since moved nothing: whether it is
  /// certain that all its messages have come. `is_immediate` says that the link has no delay.
  [[nodiscard]] bool has_read_all(bool is_immediate) const {
    return link_ && !is_held_up_ && (is_immediate || has_heard_end_ || !link_->memory().empty());
  }

  [[nodiscard]] bool has_unfinished() const { return unfinished_ != 0; }

  /// Whether the peer has short sends that end only if this channel is pumped, or is owed `end`.
  [[nodiscard]] bool owes_fetches() const {
    return !has_ended_ && (fetches_ != 0 || early_.has_short_offers() || owes_end_);
  }

  [[nodiscard]] unmatched_messages unmatched() const { return early_.summary(); }
  [[nodiscard]] const std::optional<misfit>& fault() const { return fault_; }

  /// As early_messages::note_full(), if that is so.
  void review_limit(clock::time_point now, bool is_blocked) {
    if (!early_.has_room() && (is_held_up_ || early_.has_short_offers()))
      early_.note_full(now, is_blocked);
  }

  /// The link has closed, so there is room for all that is left in it.
  void note_end() { has_ended_ = true; }

  /// The link lets go of the buffers of all transfers.
  void revoke() noexcept {
    if (stream_) stream_->revoke();
  }

  /// Given a link. Returns whether anything moved.
  bool pump() {
    while (early_.has_short_offers() && early_.has_room() && !is_held_up_ && !has_ended_) {
      accepting_.push(early_.take_short_offer().fetching);
      ++fetches_;
    }
    const bool wrote = has_output() && write();
    if (!expects() || !read()) return wrote;
    if (has_output()) write();
    return true;
  }

 private:
  using kind = p2p_header::kind;

  /// Bounds one pump(), so that a long message holds up neither other peers nor other threads.
  static constexpr int most_turns = 4;

  /// With more bytes of short sends waiting for the link than this, they are offered.
  static constexpr std::size_t longest_backlog = mebibyte;

  template <class Byte>
  struct frame_in_progress {
    p2p_header head{};
    std::span<Byte> body;
    std::size_t done = 0;  ///< Of the header and the body.
    p2p_transfer* item = nullptr;
  };

  void begin(p2p_transfer& item) {
    item.prepare(++shared_.serial);
    ++unfinished_;
  }

  void finish(p2p_transfer& item) {
    item.done = true;
    if (!item.is_early) {
      --unfinished_;
      return shared_.finished.push(item);
    }
    early_message& early = *static_cast<early_message::fetch&>(item).message;
    if (early.head.is() == kind::offer) --fetches_;
    if (early.receive != nullptr) deliver(early);
  }

  void deliver(early_message& early) {
    copy_bytes(early.receive->what.data, early.body.data(), early.body.size());
    finish(*early.receive);
    early_.release(early);
  }

  void finish_probe(p2p_transfer& probe, const p2p_header& head) {
    head.resolve(probe, peer_);
    finish(probe);
  }

  bool fits(p2p_transfer& item, const p2p_header& head) {
    const bool same_type = head.type == item.what.type();
    const bool may_be_shorter = item.what.has(p2p_flag::up_to);
    if (!same_type || (may_be_shorter ? head.bytes > item.bytes : head.bytes != item.bytes)) {
      fault_ = {&item, head.bytes, same_type};
    } else if (item.what.has(p2p_flag::up_to | p2p_flag::any_source)) {
      head.resolve(item, peer_);
    }
    return !fault_;
  }

  /// Takes the receive or the probe that a message goes to, which is then this channel's to finish.
  p2p_transfer* claim(posted_queue posted_receives::* queue, const p2p_header& head) {
    p2p_transfer* const item = (posted_.*queue).extract(head.key(), shared_.any_source.*queue);
    if (item != nullptr && item->what.peer() == any_peer) ++unfinished_;
    return item;
  }

  void accept(p2p_transfer& item, const p2p_header& offer) {
    item.key = offer.offer;
    accepting_.push(item);
  }

  /// An empty message is never offered, since no data would follow.
  kind choose_way(const p2p_transfer& item) {
    if (item.bytes > eager_bytes) return kind::offer;
    unsent_bytes_ -= item.bytes;
    if (item.bytes == 0 || (short_offers_ == 0 && unsent_bytes_ <= longest_backlog))
      return kind::whole;
    ++short_offers_;
    return kind::offer;
  }

  [[nodiscard]] std::size_t next_piece(const p2p_transfer& item) const {
    const call_kind& type = *item.what.made.kind;
    std::size_t piece = link_->memory().empty() ? message_capacity : 64 * kibibyte;
    if (stream_->is_zero_copy()) piece = mebibyte;  // The receiver fetches one frame at a time.
    if (type.clear_padding != nullptr) piece = round_up(piece, type.element_size);
    return smaller(piece, item.bytes - item.moved);
  }

  std::span<const std::byte> body_of(const p2p_transfer& item, std::size_t bytes) {
    const std::span<const std::byte> body(item.what.data + item.moved, bytes);
    return link_->memory().empty() ? padding_.apply(*item.what.made.kind, body) : body;
  }

  [[nodiscard]] bool has_frames() const {
    return out_.item != nullptr || accepting_.front() != nullptr || unsent_.front() != nullptr ||
           sending_.front() != nullptr || owes_end_;
  }
  [[nodiscard]] bool has_output() const { return has_frames() || completing_.front() != nullptr; }

  /// Given has_frames(). Short frames go before more of a long message.
  void choose_frame() {
    if (accepting_.front() != nullptr) {
      p2p_transfer& item = accepting_.pop();
      out_ = {p2p_header::of(kind::accept, 0, item.key), {}, 0, &item};
    } else if (unsent_.front() != nullptr) {
      p2p_transfer& item = unsent_.pop();
      const p2p_header head = p2p_header::announcing(item, choose_way(item), ++offers_);
      item.key = head.offer;
      out_ = {head, body_of(item, head.body_bytes()), 0, &item};
    } else if (p2p_transfer* const item = sending_.front()) {
      const std::span body = body_of(*item, next_piece(*item));
      out_ = {p2p_header::of(kind::data, body.size()), body, 0, item};
    } else {
      out_ = {p2p_header::of(kind::end), {}, 0, &end_};
    }
  }

  bool write() {
    bool moved = finish_complete_sends();
    for (int turn = 0; turn < most_turns && has_frames(); ++turn) {
      if (out_.item == nullptr) choose_frame();
      const std::span head = std::as_bytes(std::span(&out_.head, 1));
      const std::size_t of_head = smaller(out_.done, head.size());
      const std::size_t more = stream_->try_send(
          head.subspan(of_head), out_.body.subspan(out_.done - of_head), out_.item->in_place);
      if (more == 0) break;
      moved = true;
      out_.done += more;
      if (out_.done < head.size() + out_.body.size()) continue;
      p2p_transfer& item = *std::exchange(out_.item, nullptr);
      switch (out_.head.is()) {
        case kind::whole: finish(item); break;
        case kind::offer: offered_.push(item); break;
        case kind::accept: accepted_.push(item); break;
        case kind::end: owes_end_ = false; break;
        case kind::data:
          if (advance(item, out_.body.size())) finish_sending(sending_.pop());
          break;
      }
    }
    return moved;
  }

  /// Returns whether that was the last of it.
  static bool advance(p2p_transfer& item, std::size_t bytes) {
    return (item.moved += bytes) == item.bytes;
  }

  /// The link has taken all of it, but may still be reading it.
  void finish_sending(p2p_transfer& item) {
    if (!item.in_place) return finish(item);
    item.end = stream_->sent();
    completing_.push(item);
  }

  bool finish_complete_sends() {
    if (completing_.front() == nullptr) return false;
    const std::uint64_t complete = stream_->complete();
    const bool any = completing_.front()->end <= complete;
    while (completing_.front() != nullptr && completing_.front()->end <= complete)
      finish(completing_.pop());
    return any;
  }

  [[nodiscard]] bool expects() const {
    return !fault_ && (in_.item != nullptr || !posted_.empty() || offered_.size() != 0 ||
                       accepted_.front() != nullptr || !shared_.any_source.empty());
  }

  bool read() {
    const std::span head = std::as_writable_bytes(std::span(&in_.head, 1));
    bool moved = false;
    for (int turn = 0; turn < 2 * most_turns && expects(); ++turn) {
      const bool in_header = is_held_up_ || in_.done < head.size();
      if (!is_held_up_) {
        const std::size_t more = stream_->try_receive(
            in_header ? head.subspan(in_.done) : in_.body.subspan(in_.done - head.size()),
            !in_header && in_.head.is() == kind::data && accepted_.front()->in_place);
        if (more == 0) break;
        in_.done += more;
      }
      if (in_header && in_.done == head.size()) is_held_up_ = !open_frame();
      if (is_held_up_) break;
      moved = true;
      if (fault_ || in_.done < head.size() + in_.body.size()) continue;
      const auto ended = std::exchange(in_, {});
      if (ended.head.is() == kind::data && advance(*accepted_.front(), ended.body.size()))
        finish(accepted_.pop());
      if (ended.item != nullptr) finish(*ended.item);
    }
    return moved;
  }

  /// Finds where the body goes. Returns false if there is no room for it yet.
  bool open_frame() {
    const p2p_header& head = in_.head;
    if (head.is() == kind::accept) {
      p2p_transfer& item = *require(offered_.extract(head.offer));
      if (item.bytes <= eager_bytes) --short_offers_;
      // A body whose padding has been cleared is a copy, which the next frame replaces.
      item.in_place = item.what.made.kind->clear_padding == nullptr &&
                      stream_->try_register({item.what.data, item.bytes});
      sending_.push(item);
    } else if (head.is() == kind::data) {
      p2p_transfer& item = *require(accepted_.front());
      if (item.moved == 0) item.in_place = stream_->try_register({item.what.data, item.bytes});
      require(head.bytes <= item.bytes - item.moved);
      in_.body = {item.what.data + item.moved, head.bytes};
    } else if (head.is() == kind::end) {
      has_heard_end_ = true;
    } else if (p2p_transfer* const item = claim(&posted_receives::receives, head)) {
      if (!fits(*item, head)) return true;
      head.is() == kind::offer ? accept(*item, head) : read_into(*item);
    } else {
      return keep_early(head);
    }
    return true;
  }

  /// For a message that has no receive. Returns false if there is no room for it yet.
  [[gnu::noinline]] bool keep_early(const p2p_header& head) {
    require(head.is() == kind::offer || (head.is() == kind::whole && head.bytes <= eager_bytes));
    while (p2p_transfer* const probe = claim(&posted_receives::probes, head))
      finish_probe(*probe, head);
    if (head.is() == kind::whole && !early_.has_room() && !has_ended_) return false;
    early_message& early = early_.add(head, ++shared_.serial);
    if (head.is() == kind::whole) read_into(early.fetching);
    return true;
  }

  void read_into(p2p_transfer& item) {
    in_.item = &item;
    in_.body = {item.what.data, item.bytes};
  }

  template <class Holds>
  static Holds require(Holds holds) {
    if (!holds) throw std::runtime_error("a malformed point-to-point frame");
    return holds;
  }

  int peer_;
  p2p_shared& shared_;
  std::unique_ptr<any_link> link_;
  std::unique_ptr<byte_stream> stream_;

  transfer_queue unsent_;               // A send's way: here, and if it is offered,
  keyed_queues<p2p_transfer> offered_;  // here
  transfer_queue sending_;              // and here,
  transfer_queue completing_;           // and here while a zero-copy link reads it.
  posted_receives posted_;              // A receive's, likewise.
  transfer_queue accepting_;
  transfer_queue accepted_;
  early_messages early_;

  std::size_t unfinished_ = 0;
  std::size_t unsent_bytes_ = 0;  ///< Of short sends.
  std::size_t short_offers_ = 0;  ///< That this rank has made, and the peer has not accepted.
  std::size_t fetches_ = 0;
  std::uint32_t offers_ = 0;
  padding_filter padding_;
  frame_in_progress<const std::byte> out_;
  frame_in_progress<std::byte> in_;
  bool is_held_up_ = false;  ///< A header has been read, and there is no room for its body.
  bool has_ended_ = false;
  bool owes_end_ = false;
  bool has_heard_end_ = false;
  p2p_transfer end_;  ///< Stands for the `end` frame while that is written.
  std::optional<misfit> fault_;
};

}  // namespace coll::detail
