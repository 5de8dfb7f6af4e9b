#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "../base/bits.hpp"
#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../schedule/thresholds.hpp"
#include "buffer_stack.hpp"
#include "buffer_writer.hpp"
#include "shm_end.hpp"

namespace coll::detail {

/// One end of a two-way message queue in memory that two ranks share. It waits only where it says
/// so.
///
/// A message is a cell with a flag, the signature and up to 64 bytes of data. Longer data goes in
/// one of a pool of buffers, whose ownership travels with the message: the receiver uses that
/// buffer for its next send, and so writes to lines that it has just read. When traffic is one-way,
/// it hands back what it holds beyond its window. A sender that has filled its window can still
/// send short data, in an overflow area that goes with the message's cell.
///
/// Data may instead stay in the sender's own memory; see `shm_loans`.
class shm_queue : public shm_end {
 public:
  /// What a message says of a segment of the sender's: where in it the data is, or how long it is.
  struct reference {
    bool is_loan;
    std::uint32_t segment;
    std::uint64_t number;
  };

  shm_queue() = default;

  /// `memory` starts as zeros. Exactly one end is the `lower`. With `is_crowded`, the ends may
  /// share a core. Their many queues then share its cache too, and are 7% faster if each `uses_few`
  /// buffers; but only two long messages are then sure of room, and not a whole window.
  shm_queue(std::span<std::byte> memory, bool lower, bool is_crowded = false, bool uses_few = false)
      : shm_end(memory, lower),
        uses_few_(uses_few),
        streams_(!is_crowded && streaming_to_peer_pays()) {
    for (std::uint32_t i = 0; i < buffers / 2; ++i) owned_.push(lower ? i : i + buffers / 2);
  }

  /// The acquire pairs with the release in publish().
  [[nodiscard]] bool has_message() const {
    return incoming().sequence.load(std::memory_order_acquire) == granting_.consumed() + 1;
  }

  [[nodiscard]] std::uint64_t next_signature() const { return incoming().signature; }

  /// The next message, given has_message(), for a reader that does not know its length. Call it
  /// once, and then discard(). If the message has a reference, `resolve` is called with that, and
  /// returns the address of a loan.
  template <class Resolve>
  std::span<const std::byte> peek(const Resolve& resolve) {
    return locate(smaller<std::size_t>(incoming().bytes, message_capacity), resolve);
  }

  [[nodiscard]] std::span<const std::byte> peek_head() const {
    return std::span(incoming().data).first(head_bytes);
  }

  /// How much of the next message's end may not be read yet. The acquire pairs with the release in
  /// write_in_parts().
  [[nodiscard]] std::size_t unwritten() const {
    return incoming().unwritten.load(std::memory_order_acquire);
  }

  void discard() {
    borrowed_ = std::exchange(peeked_, no_buffer);
    release();
  }

  /// Lends the next message until release(). Returns null if it is not the one expected.
  const std::byte* take(std::uint64_t signature, std::size_t bytes) {
    return take(signature, bytes, [](const reference&) -> const std::byte* { return nullptr; });
  }

  template <class Resolve>
  const std::byte* take(std::uint64_t signature, std::size_t bytes, const Resolve& resolve) {
    if (incoming().signature != signature || incoming().bytes != bytes) return nullptr;
    const std::byte* const data = locate(bytes, resolve).data();
    borrowed_ = std::exchange(peeked_, no_buffer);
    return data;
  }

  void release() {
    // A reply usually follows. If it is long, the peer's polls would take the line back meanwhile.
    if (is_prefetched(incoming().bytes)) outgoing().prefetch_to_write(incoming().bytes);
    if (borrowed_ != no_buffer) {
      cached_ |= 1U << borrowed_;
      owned_.push(std::exchange(borrowed_, no_buffer));
      ++unanswered_;
    }
    while (holds_too_many()) {
      const std::uint32_t oldest = owned_.pop_bottom();
      if (oldest == staged_in_) staged_in_ = no_buffer;
      granting_.hand_back(oldest);
    }
    consume();
    // Where traffic is one-way, the sender has usually written the next already.
    if (!std::exchange(has_sent_last_, false)) __builtin_prefetch(&incoming());
  }

  bool has_room(std::size_t bytes) {
    if (knows_of_room(bytes)) return true;
    accept({theirs().granted.load(std::memory_order_acquire)});
    return knows_of_room(bytes);
  }

  bool has_room_for_loan() { return in_flight() < window || sent_ - released() < window; }

  /// Where to write the next message, given has_room(). While a message is on loan this is that
  /// message's own buffer, so a reply is reduced in place.
  std::byte* reserve(std::size_t bytes) {
    if (bytes <= inline_bytes) return outgoing().place_of(bytes);
    if (!knows_of_buffer() && bytes <= overflow_bytes) [[unlikely]] {
      return reserve_overflow(bytes);
    }
    unanswered_ = 0;
    if (borrowed_ != no_buffer) {
      reserved_ = borrowed_;
      borrowed_ = no_buffer;
    } else {
      reserved_ = owned_.pop();
      reserved_bytes_ = bytes;
    }
    cached_ &= ~(1U << reserved_);
    return address(reserved_);
  }

  /// Copies the next message to where reserve() says.
  void write(std::span<const std::byte> data) {
    if (data.size() > longest_plain_write) return write_long(data);
    copy_bytes(reserve(data.size()), data.data(), data.size());
  }

  /// As write(), but it calls `post` after the first part, so that the peer reads while the rest is
  /// written. The peer must heed unwritten().
  template <class Post>
  [[gnu::noinline]] void write_in_parts(std::span<const std::byte> data, const Post& post) {
    const bool may_stream = streams_ && !has_cached_buffer();
    const std::size_t longest = message_part(data.size(), may_stream);
    cell& own = outgoing();
    std::byte* to = reserve(data.size());
    for (std::span rest = data; !rest.empty();) {
      const std::span part = rest.first(even_piece(rest.size(), longest));
      may_stream ? writer_.copy(to, part) : copy_bytes(to, part.data(), part.size());
      to += part.size();
      rest = rest.subspan(part.size());
      own.unwritten.store(static_cast<std::uint32_t>(rest.size()), std::memory_order_release);
      if (part.data() == data.data()) post();
    }
  }

  /// Copies the message that is being read, which is at `message`, to `to`, and puts `next` in its
  /// place. That must fit one message, and not change until this end next sends; write() then finds
  /// it there. Returns false, having done nothing, where that would not be quicker.
  bool try_read_and_stage(const std::byte* message, std::span<std::byte> to,
                          std::span<const std::byte> next, bool past_cache) {
    const std::uint32_t buffer = borrowed_ != no_buffer ? borrowed_ : peeked_;
    if (smaller(to.size(), next.size()) <= longest_plain_write || buffer == no_buffer ||
        message != address(buffer) || !refilling_pays())
      return false;
    copy_and_refill(to, address(buffer), next, past_cache);
    staged_ = next;
    staged_in_ = buffer;
    return true;
  }

  /// It is also where reserve() puts data of at most `first_line_bytes`.
  [[nodiscard]] std::byte* reserve_head() const { return outgoing().data.data(); }

  /// For a message that is longer than `inline_bytes`, before post(). A loan needs no reserve().
  void add_reference(const reference& to) {
    reserved_ = (to.is_loan ? on_loan : with_offer | reserved_) | to.segment << segment_shift;
    std::memcpy(outgoing().data.data() + head_bytes, &to.number, sizeof to.number);
  }

  /// Returns the message's number.
  std::uint32_t post(std::uint64_t signature, std::size_t bytes) {
    cell& next = outgoing();
    expected_ = std::exchange(last_sent_, reserved_);
    next.buffer = std::exchange(reserved_, no_buffer);
    staged_in_ = no_buffer;
    publish(next, signature, bytes);
    // In an exchange this would slow the reply.
    if (std::exchange(has_sent_last_, true)) mine().cell_for(sent_ + 3).prefetch_to_write(bytes);
    return sent_;
  }

  enum class progress : std::uint8_t { unsent, sent, done };

  /// Sends at most `inline_bytes`, and calls `read` with the peer's message, if that has the same
  /// signature and length and comes within a few microseconds. Returns how far it got.
  ///
  /// A poll that comes before the peer's store takes the line from it, which costs two more trips.
  /// So this end first lets its own store land, and then tries again quickly only at first. With
  /// neither, an all-reduce is a quarter slower on near cores of Zen 3; with every poll quick, it
  /// is a half slower on far ones.
  template <class Read>
  progress try_exchange(std::uint64_t signature, std::span<const std::byte> data,
                        const Read& read) {
    if (data.size() > inline_bytes || in_flight() >= cells) return progress::unsent;
    cell& own = outgoing();
    cell& next = incoming();
    const std::uint32_t sequence = granting_.consumed() + 1;
    copy_bytes(own.place_of(data.size()), data.data(), data.size());
    publish(own, signature, data.size());
    await_stores();
    for (int polls = 0; next.sequence.load(std::memory_order_acquire) != sequence; ++polls) {
      if (polls == 256) return progress::sent;
      polls < 3 ? pause_briefly() : pause_processor();
    }
    // Without this, 40 to 60 bytes take twice as long between far cores of Zen 3.
    if (data.size() > first_line_bytes) __builtin_prefetch(next.second_line.data());
    if (next.signature != signature || next.bytes != data.size()) return progress::sent;
    outgoing().prefetch_to_write(data.size());
    accept(next.reverse);
    read(next.place_of(data.size()));
    consume();
    return progress::done;
  }

  /// The number of the last message that the peer has finished with. The acquire is as in
  /// has_room().
  std::uint32_t released() {
    accept({theirs().granted.load(std::memory_order_acquire)});
    return granted_.consumed();
  }

  bool has_released(std::uint32_t message) {
    return sent_ - message >= in_flight() || sent_ - message >= sent_ - released();
  }

  /// Whether the peer has neither answered the last buffer with one, nor finished with it.
  bool is_ahead() { return unanswered_ == 0 && !has_released(sent_); }

 private:
  static constexpr std::size_t longest_plain_write = 8 * kibibyte;

  [[nodiscard]] cell& incoming() const { return theirs().cell_for(granting_.consumed()); }
  [[nodiscard]] cell& outgoing() const { return mine().cell_for(sent_); }

  [[nodiscard]] bool is_prefetched(std::size_t bytes) const {
    return bytes <= inline_bytes || bytes <= longest_prefetch(in_flight() != 0);
  }

  /// As peek(), for a message of that length.
  template <class Resolve>
  std::span<const std::byte> locate(std::size_t bytes, const Resolve& resolve) {
    cell& next = incoming();
    accept(next.reverse);
    if (bytes <= inline_bytes) return {next.place_of(bytes), bytes};
    if (next.buffer >= buffers) [[unlikely]] {
      reference to{(next.buffer & on_loan) != 0, next.buffer >> segment_shift, 0};
      std::memcpy(&to.number, next.data.data() + head_bytes, sizeof to.number);
      if (const std::byte* const lent = next.buffer == no_buffer ? nullptr : resolve(to))
        return {lent, bytes};
      if (next.buffer % with_offer == no_buffer) return peek_overflow(bytes);
    }
    // The data's lines are then fetched together with the flag's, and not one trip later.
    peeked_ = speculate(next.buffer % with_offer, expected_) % buffers;
    std::byte* const data = address(peeked_);
    // This end writes the buffer next.
    if (is_prefetched(bytes)) {
      for (std::size_t at = 0; at < bytes; at += cache_line) prefetch_to_write(data + at);
    }
    return {data, bytes};
  }

  [[gnu::noinline]] void write_long(std::span<const std::byte> data) {
    const bool may_stream = streams_ && !has_cached_buffer();
    std::byte* const to = reserve(data.size());
    if (reserved_ == staged_in_ && data.data() == staged_.data() && data.size() == staged_.size())
      return;
    may_stream ? writer_.copy(to, data) : copy_long(to, data.data(), data.size());
  }

  void publish(cell& next, std::uint64_t signature, std::size_t bytes) {
    const std::uint32_t sequence = ++sent_;
    next.signature = signature;
    next.bytes = static_cast<std::uint32_t>(bytes);
    next.reverse = granting_;
    next.sequence.store(sequence, std::memory_order_release);
    wake();
  }

  void consume() {
    granting_.consume();
    // Pairs with the acquire in has_room(): this end has finished reading what it hands back.
    mine().granted.store(granting_.word, std::memory_order_release);
    wake();
  }

  /// As far as this end has heard.
  [[nodiscard]] std::uint32_t in_flight() const { return sent_ - granted_.consumed(); }

  [[nodiscard]] bool knows_of_room(std::size_t bytes) const {
    if (bytes <= inline_bytes) return in_flight() < cells;
    return knows_of_buffer() || (bytes <= overflow_bytes && in_flight() < cells);
  }

  [[nodiscard]] bool knows_of_buffer() const {
    return in_flight() < window && (borrowed_ != no_buffer || owned_.size() > 0);
  }

  [[nodiscard, gnu::noinline]] std::byte* reserve_overflow(std::size_t bytes) const {
    for (std::size_t at = 0; at < bytes; at += cache_line)
      prefetch_to_write(overflow(true, sent_ + 3) + at);
    return overflow(true, sent_);
  }

  [[nodiscard, gnu::noinline]] std::span<const std::byte> peek_overflow(std::size_t bytes) const {
    bytes = smaller(bytes, overflow_bytes);
    for (std::size_t at = 0; at < bytes; at += cache_line)
      __builtin_prefetch(overflow(false, granting_.consumed() + 1) + at);
    return {overflow(false, granting_.consumed()), bytes};
  }

  /// Whether the next buffer is one that this end was the last to read.
  [[nodiscard]] bool has_cached_buffer() const {
    return borrowed_ != no_buffer || (cached_ >> owned_.top() & 1U) != 0;
  }

  /// While a message is released: whether traffic is one-way, or the peer might otherwise be left
  /// with too few buffers.
  [[nodiscard]] bool holds_too_many() const {
    if (uses_few_ && incoming().bytes > 16 * kibibyte) return owned_.size() > 2;
    if (owned_.size() <= window) return false;
    const std::uint32_t leaving = in_flight() + (reserved_ != no_buffer ? 1 : 0);
    return unanswered_ > 2 || owned_.size() + leaving > buffers - window;
  }

  /// It goes to the bottom of the stack. If the messages are short, its lines are fetched for
  /// writing while it waits its turn.
  [[gnu::noinline]] void take_back(std::uint32_t buffer) {
    if (uses_few_) return owned_.push(buffer);
    for (std::size_t at = 0; at < reserved_bytes_ && reserved_bytes_ <= longest_prefetch(false);
         at += cache_line)
      prefetch_to_write(address(buffer) + at);
    owned_.push_bottom(buffer);
  }

  /// Credit comes by two routes, so it may be older than what is known already.
  void accept(credit news) {
    if (news.consumed() - granted_.consumed() > in_flight()) return;
    if (news.consumed() == granted_.consumed()) return;
    for (std::uint32_t back = news.returned() ^ granted_.returned(); back != 0; back &= back - 1)
      take_back(static_cast<std::uint32_t>(__builtin_ctz(back)));
    granted_ = news;
  }

  bool uses_few_ = false;
  bool streams_ = false;
  bool has_sent_last_ = false;  ///< And has received nothing since.
  buffer_writer writer_;
  std::uint32_t sent_ = 0;
  credit granted_{};              ///< The latest heard from the peer.
  credit granting_{};             ///< The latest told to the peer.
  buffer_stack owned_;            ///< The last used is on top.
  std::uint32_t cached_ = 0;      ///< A bit for each buffer that this end was the last to read.
  std::uint32_t unanswered_ = 0;  ///< Buffers that have come since this end last sent one.
  std::uint32_t peeked_ = no_buffer;
  std::uint32_t borrowed_ = no_buffer;
  std::uint32_t reserved_ = no_buffer;
  std::uint32_t last_sent_ = no_buffer;
  std::uint32_t expected_ = no_buffer;  ///< The one before: in an exchange, it comes back next.
  std::size_t reserved_bytes_ = 0;  ///< Of the latest message that took a buffer from the stack.
  std::uint32_t staged_in_ = no_buffer;  ///< The buffer that holds a copy of `staged_`.
  std::span<const std::byte> staged_;
};

}  // namespace coll::detail
