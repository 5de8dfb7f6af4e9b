#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "../base/bits.hpp"
#include "../base/cpu.hpp"
#include "../os/futex.hpp"
#include "../schedule/thresholds.hpp"

namespace coll::detail {

/// One end of a two-way message queue in memory that two ranks share. It never waits.
///
/// A message is a cache line with a flag, the signature and up to 32 bytes of data. Longer data
/// goes in one of a pool of buffers, whose ownership travels with the message: the receiver uses
/// that buffer for its next send, and so writes to lines that it has just read. When traffic is
/// one-way, it hands back what it holds beyond `buffers_kept`.
///
/// Data for several readers may instead be in the sender's `outbox`. The sender offers that once,
/// along with a message, and uses it when the receiver has answered that it has mapped it.
class shm_queue {
  static constexpr std::uint32_t cells = 4;
  static constexpr std::size_t inline_bytes = 32;
  static constexpr std::uint32_t buffers_kept = 2;
  /// Enough that two are left for this end, whatever the other holds or has in flight.
  static constexpr std::uint32_t buffers = buffers_kept + cells + 2;
  static constexpr std::uint32_t no_buffer = buffers;
  // Flags in a cell's `buffer`.
  static constexpr std::uint32_t with_offer = 0x100;
  static constexpr std::uint32_t in_outbox = 0x200;
  /// Processors prefetch lines in pairs, so lines with different writers stay two apart.
  static constexpr std::size_t apart = 2 * cache_line;
  static constexpr std::size_t control_bytes = 32 * kibibyte;

  /// What a receiver tells its sender.
  struct credit {
    std::uint32_t consumed;
    std::uint32_t returned;  ///< Bit i flips each time buffer i is handed back.
  };

  struct alignas(apart) cell {
    std::atomic<std::uint32_t> sequence;
    std::uint32_t buffer;
    std::uint64_t signature;
    std::uint64_t bytes;
    credit reverse;  ///< Spares a two-way exchange the cache miss of reading `side::granted`.
    std::array<std::byte, inline_bytes> data;
  };

  struct side {
    std::array<cell, cells> outgoing;
    alignas(apart) std::atomic<std::uint64_t> granted;
    alignas(apart) std::atomic<std::uint32_t> asleep;
    std::atomic<std::uint32_t> maps_outbox;
  };
  static_assert(2 * sizeof(side) <= control_bytes);
  static_assert(offsetof(cell, data) + inline_bytes == cache_line);

 public:
  static constexpr std::size_t shared_bytes = control_bytes + buffers * message_capacity;
  static constexpr std::uint32_t outbox_slots = 2 * cells;
  static constexpr std::size_t outbox_bytes = outbox_slots * message_capacity;

  shm_queue() = default;

  /// `memory` starts as zeros. Exactly one end is the `lower`.
  shm_queue(std::span<std::byte> memory, bool lower)
      : mine_(reinterpret_cast<side*>(memory.data()) + (lower ? 0 : 1)),
        theirs_(reinterpret_cast<side*>(memory.data()) + (lower ? 1 : 0)),
        pool_(memory.data() + control_bytes) {
    for (std::uint32_t i = 0; i < buffers / 2; ++i) own(lower ? i : i + buffers / 2);
  }

  explicit operator bool() const { return pool_ != nullptr; }

  /// The acquire pairs with the release in post().
  [[nodiscard]] bool has_message() const {
    return incoming().sequence.load(std::memory_order_acquire) == granting_.consumed + 1;
  }

  /// The next message, given has_message(), for a reader that does not know its length.
  [[nodiscard]] std::span<const std::byte> peek() const {
    const cell& next = incoming();
    return {next.bytes <= inline_bytes ? next.data.data() : address(next.buffer % buffers),
            smaller<std::size_t>(next.bytes, message_capacity)};
  }

  [[nodiscard]] std::uint64_t next_signature() const { return incoming().signature; }

  /// Lends the next message until release(). Returns null if it is not the one expected.
  const std::byte* take(std::uint64_t signature, std::size_t bytes) {
    return take(signature, bytes, [] { return nullptr; });
  }

  /// If the peer offers its outbox, `map()` is called, and returns its address or null.
  template <class Map>
  const std::byte* take(std::uint64_t signature, std::size_t bytes, const Map& map) {
    cell& next = incoming();
    if (next.signature != signature || next.bytes != bytes) return nullptr;
    accept(next.reverse);
    if (bytes <= inline_bytes) return next.data.data();
    if (next.buffer >= buffers) [[unlikely]] {
      if ((next.buffer & in_outbox) != 0)
        return peer_outbox_ + next.buffer % outbox_slots * message_capacity;
      peer_outbox_ = map();
      mine_->maps_outbox.store(peer_outbox_ != nullptr ? 1 : 0, std::memory_order_relaxed);
    }
    borrowed_ = next.buffer % buffers;
    std::byte* const data = address(borrowed_);
    // This end writes the buffer next.
    if (bytes <= longest_prefetch()) {
      for (std::size_t at = 0; at < bytes; at += cache_line) prefetch_to_write(data + at);
    }
    return data;
  }

  void release() {
    // A reply usually follows. Any earlier, and the peer's polling would take the line back.
    prefetch_to_write(&outgoing());
    if (borrowed_ != no_buffer) own(borrowed_);
    borrowed_ = no_buffer;
    for (; owned_count_ > buffers_kept; --owned_count_)
      granting_.returned ^= 1U << ((owned_ >> (4 * (owned_count_ - 1))) & 0xFU);
    ++granting_.consumed;
    // Pairs with the acquire in has_room(): this end has finished reading what it hands back.
    mine_->granted.store(bit_cast<std::uint64_t>(granting_), std::memory_order_release);
    wake();
  }

  bool has_room(std::size_t bytes) {
    if (knows_of_room(bytes)) return true;
    accept(bit_cast<credit>(theirs_->granted.load(std::memory_order_acquire)));
    return knows_of_room(bytes);
  }

  /// Where to write the next message, given has_room(). While a message is on loan this is that
  /// message's own buffer, so a reply is reduced in place.
  std::byte* reserve(std::size_t bytes) {
    if (bytes <= inline_bytes) return outgoing().data.data();
    if (borrowed_ != no_buffer) {
      reserved_ = borrowed_;
      borrowed_ = no_buffer;
    } else {
      reserved_ = owned_ & 0xFU;
      owned_ >>= 4;
      --owned_count_;
      reserved_bytes_ = bytes;
    }
    return address(reserved_);
  }

  void post(std::uint64_t signature, std::size_t bytes) {
    cell& next = outgoing();
    next.buffer = reserved_;
    next.signature = signature;
    next.bytes = bytes;
    next.reverse = granting_;
    next.sequence.store(++sent_, std::memory_order_release);
    wake();
  }

  /// Between reserve() and post(), for a message that has a buffer: the outbox has been sent.
  void add_offer() { reserved_ |= with_offer; }

  [[nodiscard]] bool peer_maps_outbox() const {
    return theirs_->maps_outbox.load(std::memory_order_relaxed) != 0;
  }

  /// In place of reserve() and post(), given has_room(0). Returns the message's number.
  std::uint32_t post_from_outbox(std::uint64_t signature, std::size_t bytes, std::uint32_t slot) {
    reserved_ = in_outbox | slot;
    post(signature, bytes);
    return sent_;
  }

  /// Whether the peer has finished with the message of that number. The acquire is as in
  /// has_room().
  bool has_released(std::uint32_t message) {
    const auto is_past = [&] { return sent_ - message >= sent_ - granted_.consumed; };
    if (!is_past()) accept(bit_cast<credit>(theirs_->granted.load(std::memory_order_acquire)));
    return is_past();
  }

  /// Sleeps until the peer posts or releases, for at most `limit`.
  ///
  /// wake() has no fence before it looks at the flag, since every message would pay for one. The
  /// yield gives the peer's last store time to land, and `limit` bounds the cost if it has not.
  template <class Ready>
  void sleep_unless(Ready&& ready, std::chrono::microseconds limit) {
    mine_->asleep.store(1, std::memory_order_seq_cst);
    yield_processor();
    if (!ready()) futex_wait(mine_->asleep, 1, limit);
    mine_->asleep.store(0, std::memory_order_relaxed);
  }

 private:
  [[nodiscard]] cell& incoming() const { return theirs_->outgoing[granting_.consumed % cells]; }
  [[nodiscard]] cell& outgoing() const { return mine_->outgoing[sent_ % cells]; }
  [[nodiscard]] std::byte* address(std::uint32_t buffer) const {
    return pool_ + buffer * message_capacity;
  }

  [[nodiscard]] bool knows_of_room(std::size_t bytes) const {
    return sent_ - granted_.consumed < cells &&
           (bytes <= inline_bytes || borrowed_ != no_buffer || owned_count_ > 0);
  }

  void own(std::uint32_t buffer) {
    owned_ = (owned_ << 4) | buffer;
    ++owned_count_;
  }

  /// Buffers come back when traffic is one-way. If the messages are short, this one goes to the
  /// bottom of the stack, and its lines are fetched for writing while it waits its turn.
  [[gnu::noinline]] void take_back(std::uint32_t buffer) {
    if (reserved_bytes_ > longest_prefetch()) return own(buffer);
    for (std::size_t at = 0; at < reserved_bytes_; at += cache_line)
      prefetch_to_write(address(buffer) + at);
    owned_ &= (1U << (4 * owned_count_)) - 1;
    owned_ |= buffer << (4 * owned_count_++);
  }

  /// Credit comes by two routes, so it may be older than what is known already.
  void accept(credit news) {
    if (news.consumed - granted_.consumed > sent_ - granted_.consumed) return;
    if (news.consumed == granted_.consumed) return;
    for (std::uint32_t back = news.returned ^ granted_.returned; back != 0; back &= back - 1)
      take_back(static_cast<std::uint32_t>(__builtin_ctz(back)));
    granted_ = news;
  }

  void wake() const {
    if (theirs_->asleep.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake_sleeper();
    }
  }

  [[gnu::cold, gnu::noinline]] void wake_sleeper() const {
    theirs_->asleep.store(0, std::memory_order_relaxed);
    futex_wake(theirs_->asleep);
  }

  side* mine_ = nullptr;
  side* theirs_ = nullptr;
  std::byte* pool_ = nullptr;
  std::uint32_t sent_ = 0;
  credit granted_{};         ///< The latest heard from the peer.
  credit granting_{};        ///< The latest told to the peer.
  std::uint32_t owned_ = 0;  ///< A stack of buffers, four bits each, the last used on top.
  std::uint32_t owned_count_ = 0;
  std::uint32_t borrowed_ = no_buffer;
  std::uint32_t reserved_ = no_buffer;
  std::size_t reserved_bytes_ = 0;  ///< Of the latest message that took a buffer from the stack.
  const std::byte* peer_outbox_ = nullptr;
};

}  // namespace coll::detail
