#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>

#include "../base/copy.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/job.hpp"
#include "byte_stream.hpp"
#include "early_messages.hpp"
#include "outgoing_messages.hpp"
#include "p2p_transfer.hpp"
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
  [[nodiscard]] bool is_in_memory() const { return stream_ && stream_->is_in_memory(); }

  void attach(std::unique_ptr<any_link> link, bool lower, job& owner) {
    link_ = std::move(link);
    stream_ = std::make_unique<byte_stream>(*link_, lower, owner);
    posted_.receives.reserve();  // The first receives may not need it, and a later one would.
  }

  void send(p2p_transfer& item) {
    begin(item);
    sends_.push(item);
  }

  /// Given is_in_memory(): sends a message at once, if it may go whole and nothing is ahead of it.
  /// `is_one_way` says that the caller waits for this send alone.
  bool try_send(const p2p_message& message, bool is_one_way) {
    if (!outgoing_messages::may_go_whole(message, *stream_, is_one_way) || has_frames() ||
        sends_.has_short_offers())
      return false;
    const auto announce = [&] { return p2p_header::announcing(message, kind::whole, 0); };
    const std::span body(message.data, message.bytes());
    if (!is_one_way || body.size() <= shortest_part) return stream_->try_send_short(announce, body);
    const p2p_header head = announce();
    return stream_->try_send(std::as_bytes(std::span(&head, 1)), body, false, true) != 0;
  }

  /// Given is_in_memory(), and that no transfer is unfinished: whether try_take_next() may be used.
  [[nodiscard]] bool can_take_next(const p2p_message& receive) {
    return in_.done == 0 && receive.bytes() <= eager_bytes_in_memory &&
           !receive.has(p2p_flag::any_tag | p2p_flag::probe) && early_.find(receive) == nullptr;
  }

  [[nodiscard]] bool has_frame() const { return stream_->has_message(); }

  /// Given has_frame(): receives it, if it is just what is asked for and its sender finishes it in
  /// time. If not, the receive must be posted. `polls` is as in byte_stream::try_receive_body().
  bool try_take_next(const p2p_message& receive, int polls) {
    const auto& head = stream_->next_head<p2p_header>();
    return head.is() == kind::whole && head.key() == receive.key() && head.type == receive.type() &&
           head.bytes == receive.bytes() &&
           stream_->try_receive_body(sizeof head, {receive.data, receive.bytes()}, polls);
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
    if (!posted_.queue_of(item).remove(item) && !sends_.withdraw(item)) return false;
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
  bool pump(bool reads) {
    while (early_.has_short_offers() && early_.has_room() && !is_held_up_ && !has_ended_) {
      accepting_.push(early_.take_short_offer().fetching);
      ++fetches_;
    }
    const bool wrote = has_output() && write();
    if (!reads || !expects() || !read()) return wrote;
    if (has_output()) write();
    return true;
  }

 private:
  using kind = p2p_header::kind;

  /// Bounds one pump(), so that a long message holds up neither other peers nor other threads.
  static constexpr int most_turns = 4;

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

  [[nodiscard]] bool has_frames() const {
    return out_.item != nullptr || accepting_.front() != nullptr || sends_.has_frames() ||
           owes_end_;
  }
  [[nodiscard]] bool has_output() const { return has_frames() || sends_.is_completing(); }

  /// Whether long messages go both ways in memory. Pieces are then read and written in turn, so
  /// that each is written to the buffer that has just been read.
  [[nodiscard]] bool is_swapping() const {
    return accepted_.front() != nullptr && has_frames() && stream_->is_in_memory();
  }

  /// Whether the peer is likely to be waiting for `out_`, with nothing of its own to send.
  [[nodiscard]] bool is_one_way() const { return accepted_.front() == nullptr && posted_.empty(); }

  /// Whether `out_` is data that is copied in turn with the peer's.
  [[nodiscard]] bool takes_turns() const {
    return out_.item != nullptr && out_.head.is() == kind::data && !out_.item->in_place &&
           is_swapping();
  }

  /// Given has_frames().
  void choose_frame() {
    if (accepting_.front() != nullptr) {
      p2p_transfer& item = accepting_.pop();
      out_ = {p2p_header::of(kind::accept, 0, item.key), {}, 0, &item};
    } else if (sends_.has_frames()) {
      out_ = sends_.next_frame(*stream_);
    } else {
      out_ = {p2p_header::of(kind::end), {}, 0, &end_};
    }
  }

  /// Of the body of `out_`. A message that nobody has accepted takes only one place in the queue,
  /// which later sends may need.
  [[nodiscard]] std::span<const std::byte> next_piece() const {
    const std::span rest =
        out_.body.subspan(out_.done - smaller(out_.done, out_.body_start(*stream_)));
    if (out_.head.is() != kind::data || !stream_->is_in_memory()) return rest;
    const std::size_t all = out_.item->bytes;
    const bool is_streamed = is_one_way() && stream_->is_streamed(all, data_flow::receive);
    return rest.first(even_piece(rest.size(), message_piece(all, is_streamed)));
  }

  bool write() {
    bool moved = false;
    for (; p2p_transfer* const item = sends_.take_complete(*stream_); moved = true) finish(*item);
    for (int turn = 0; turn < (is_swapping() ? 1 : most_turns) && has_frames(); ++turn) {
      if (out_.item == nullptr) choose_frame();
      // A peer that has accepted data reads towards it, so this causes no deadlock.
      if (takes_turns() && stream_->is_ahead()) break;
      std::memcpy(padded_head_.data(), &out_.head, sizeof out_.head);
      const std::span head = std::span(padded_head_).first(out_.body_start(*stream_));
      const std::span unsent = head.subspan(smaller(out_.done, head.size()));
      const std::size_t more =
          stream_->try_send(unsent, next_piece(), out_.item->in_place, is_one_way());
      if (more == 0) break;
      moved = true;
      out_.done += more;
      if (!out_.is_whole(*stream_)) continue;
      if (out_.head.is() == kind::accept) {
        accepted_.push(*out_.item);
      } else if (out_.head.is() == kind::end) {
        owes_end_ = false;
      } else if (sends_.note_written(out_, *stream_)) {
        finish(*out_.item);
      }
      out_.item = nullptr;
    }
    return moved;
  }

  [[nodiscard]] bool expects() const {
    return !fault_ && (in_.item != nullptr || !posted_.empty() || sends_.has_offers() ||
                       accepted_.front() != nullptr || !shared_.any_source.empty());
  }

  bool read() {
    const std::span head = std::as_writable_bytes(std::span(&in_.head, 1));
    bool moved = false;
    for (int turn = 0; turn < (is_swapping() ? 1 : 2 * most_turns) && expects(); ++turn) {
      const bool in_header = is_held_up_ || in_.done < head.size();
      if (!is_held_up_) {
        const std::size_t more =
            in_header ? stream_->try_receive(head.subspan(in_.done), false) : read_body();
        if (more == 0) break;
        in_.done += more;
      }
      if (in_header && in_.done == head.size()) is_held_up_ = !open_frame();
      if (is_held_up_) break;
      moved = true;
      if (fault_ || !in_.is_whole(*stream_)) continue;
      const auto ended = std::exchange(in_, {});
      if (ended.head.is() == kind::data && accepted_.front()->advance(ended.body.size()))
        finish(accepted_.pop());
      if (ended.item != nullptr) finish(*ended.item);
    }
    return moved;
  }

  /// Returns how many bytes it has read, with those of the padding.
  std::size_t read_body() {
    const p2p_transfer* const of = in_.head.is() == kind::data ? accepted_.front() : nullptr;
    const std::size_t start = in_.body_start(*stream_);
    const std::size_t before = smaller(in_.done, start);
    const data_flow flow = is_swapping() ? data_flow::exchange : data_flow::receive;
    return stream_->try_receive(in_.body.subspan(in_.done - before), of != nullptr && of->in_place,
                                of != nullptr && stream_->is_streamed(of->bytes, flow),
                                start - before,
                                takes_turns() ? next_piece() : std::span<const std::byte>());
  }

  /// Finds where the body goes. Returns false if there is no room for it yet.
  bool open_frame() {
    const p2p_header& head = in_.head;
    if (head.is() == kind::accept) {
      require(sends_.note_accepted(head.offer, *stream_));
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
    require(head.is() == kind::offer ||
            (head.is() == kind::whole && head.bytes <= eager_bytes_in_memory));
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

  outgoing_messages sends_;
  posted_receives posted_;    // A receive's way: here, and if its message is offered,
  transfer_queue accepting_;  // here
  transfer_queue accepted_;   // and here.
  early_messages early_;

  std::size_t unfinished_ = 0;
  std::size_t fetches_ = 0;
  p2p_frame<const std::byte> out_;
  std::array<std::byte, cache_line> padded_head_{};  ///< Of `out_`.
  p2p_frame<std::byte> in_;
  bool is_held_up_ = false;  ///< A header has been read, and its body has no place yet.
  bool has_ended_ = false;
  bool owes_end_ = false;
  bool has_heard_end_ = false;
  p2p_transfer end_;  ///< Stands for the `end` frame while that is written.
  std::optional<misfit> fault_;
};

}  // namespace coll::detail
