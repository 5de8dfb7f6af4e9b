#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "../base/bits.hpp"
#include "../base/copy.hpp"
#include "../base/cpu.hpp"
#include "../base/immovable.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/job.hpp"
#include "shm_loans.hpp"
#include "shm_queue.hpp"

namespace coll::detail {

/// A link's stream of bytes, carried by its shared memory if it has any. What goes in place is as
/// in net::zero_copy_link; over shared memory, that is a buffer of the shared heap.
///
/// In a queue, the head travels in the message's first line, so it may have at most
/// `shm_queue::head_bytes`. What fits in a message is taken whole or not at all.
class byte_stream : immovable {
 public:
  byte_stream(any_link& link, bool lower, job& owner)
      : link_(link),
        heap_(*owner.heap()),
        threshold_(link.zero_copy_threshold()),
        facts_(owner.facts()),
        loans_(queue_, link, owner) {
    if (!link.memory().empty()) queue_ = shm_queue(link.memory(), lower, owner.facts().crowded);
  }

  [[nodiscard]] bool is_in_memory() const { return static_cast<bool>(queue_); }
  [[nodiscard]] bool is_zero_copy() const { return threshold_ != SIZE_MAX && !queue_; }

  /// Whether a message of so many bytes is received past the cache.
  [[nodiscard]] bool is_streamed(std::size_t bytes, data_flow kind) const {
    return bytes >= least_streamed &&
           bytes >= shortest_streamed(facts_.cache_bytes, facts_.size, kind) && streaming_pays();
  }

  /// Given is_in_memory(), and that the last message has been read to its end.
  [[nodiscard]] bool has_message() const { return queue_.has_message(); }

  /// Given is_in_memory(): as in `shm_queue`, as is the next.
  bool has_room(std::size_t bytes) { return queue_.has_room(bytes); }
  bool is_ahead() { return queue_.is_ahead(); }

  /// How many bytes the link has taken, and from how many it is done with them all.
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] std::uint64_t complete() {
    if (!queue_) return sent_ - link_.in_flight();
    const std::uint32_t oldest = queue_.released() + 1;
    return loans_.is_lending() ? starts_[oldest % starts_.size()] : sent_;
  }

  [[nodiscard]] bool is_shared(std::span<const std::byte> buffer) const {
    return heap_.find(buffer) != nullptr;
  }

  /// Whether parts of this buffer may go in place.
  bool try_register(std::span<const std::byte> buffer) {
    if (queue_) return is_shared(buffer);
    return is_zero_copy() && buffer.size() >= threshold_ && link_.try_register(buffer);
  }

  void revoke() noexcept {
    loans_.revoke();
    link_.revoke();
  }

  /// With `in_place`, the link may read `body` until that is complete. `in_parts` lets a peer in
  /// memory start reading a long copy before all of it is written.
  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body,
                       bool in_place, bool in_parts = false) {
    const std::size_t taken = queue_ ? try_post(head, body, in_place, in_parts)
                              : in_place && body.size() >= threshold_
                                  ? link_.try_send_in_place(head, body)
                                  : link_.try_send(head, body);
    sent_ += taken;
    return taken;
  }

  /// Given is_in_memory(): as try_send(), for a body that fits a message and is copied at once. The
  /// head is made in its place, since a copy of it would wait for the body to reach the cache.
  template <class MakeHead>
  bool try_send_short(const MakeHead& make_head, std::span<const std::byte> body) {
    using head = decltype(make_head());
    static_assert(sizeof(head) <= shm_queue::head_bytes);
    const auto write_head = [&](std::byte* to) { ::new (to) head(make_head()); };
    const std::size_t taken = try_post_copy(sizeof(head), write_head, body);
    sent_ += taken;
    return taken != 0;
  }

  /// With `in_place`, the next call must be given the rest of `into`, to which the link may go on
  /// writing. A message stays in the shared-memory queue until all of it has been read.
  /// `past_cache` is from is_streamed(). Without shared memory, `padding` bytes are skipped first,
  /// and are counted in the result. `next` may be the body that try_send() will be given next,
  /// which must not change until then.
  std::size_t try_receive(std::span<std::byte> into, bool in_place, bool past_cache = false,
                          std::size_t padding = 0, std::span<const std::byte> next = {}) {
    if (!queue_) {
      const std::span skipped = std::span(skipped_).first(padding);
      return in_place ? link_.try_receive_in_place(skipped, into)
                      : link_.try_receive(skipped, into);
    }
    if (!is_open()) {
      if (!queue_.has_message()) return 0;
      open();
    }
    std::size_t bytes = read(head_, into);
    if (!next.empty() && queue_.unwritten() == 0 && body_.size() <= into.size() - bytes &&
        queue_.try_read_and_stage(body_.data(), into.subspan(bytes, body_.size()), next,
                                  past_cache)) {
      if (past_cache) finish_streaming();
      bytes += std::exchange(body_, {}).size();
    } else if (bytes < into.size()) {
      // The sender of a loan that is revoked has failed, and the monitor will say so.
      if (is_loan_ && !loans_.begin_reading()) return bytes;
      std::span<const std::byte> rest = written();
      const std::size_t more = read(rest, into.subspan(bytes), past_cache);
      if (is_loan_ && !loans_.end_reading()) return bytes;
      body_ = body_.subspan(more);
      bytes += more;
    }
    if (!is_open()) queue_.discard();
    return bytes;
  }

  /// Given has_message(), and that the message was sent with such a head.
  template <class Head>
  [[nodiscard]] const Head& next_head() const {
    return *reinterpret_cast<const Head*>(queue_.peek_head().data());
  }

  /// Given has_message(), and that it was not sent in place: skips its head, and receives its body
  /// if that fills `into` exactly. It gives up on a sender that is still writing after so many
  /// fruitless `polls`, and the message is then as it was. With none, `into` is written only if it
  /// succeeds.
  bool try_receive_body(std::size_t head_bytes, std::span<std::byte> into, int polls) {
    if (is_open() || queue_.unwritten() != 0) return try_receive_parts(into, polls);
    // The body's address depends on nothing in the first line, so both can be fetched at once.
    const framing expected = framing::of(head_bytes, into.size());
    const std::byte* const data = queue_.take(expected.signature(), expected.start + into.size());
    if (data == nullptr) return false;
    copy_bytes(into.data(), data + expected.start, into.size());
    queue_.release();
    return true;
  }

 private:
  /// What a message's signature says.
  struct framing {
    /// A body that is short enough to be put in the first line leaves room there for the head.
    static framing of(std::size_t head, std::size_t body) {
      return {head, body <= shm_queue::first_line_bytes ? head : 0};
    }
    static framing in(std::uint64_t signature) { return {signature % 256, signature / 256}; }

    [[nodiscard]] std::uint64_t signature() const { return head_bytes + 256 * start; }

    std::size_t head_bytes;
    std::size_t start;  ///< Of the body, in the message's data.
  };

  /// Whether a message of the queue is being read.
  [[nodiscard]] bool is_open() const { return !head_.empty() || !body_.empty(); }

  void open() {
    const framing next = framing::in(queue_.next_signature());
    head_ = queue_.peek_head().first(next.head_bytes);
    body_ = queue_.peek([this](const auto& to) { return loans_.resolve(to); }).subspan(next.start);
    is_loan_ = loans_.is_borrowing();
  }

  [[gnu::noinline]] bool try_receive_parts(std::span<std::byte> into, int polls) {
    if (!is_open()) open();
    if (into.size() != body_.size() || (polls == 0 && queue_.unwritten() != 0)) return false;
    const std::span head = std::exchange(head_, {});
    const std::span body = body_;
    if (body.empty()) queue_.discard();
    while (!into.empty()) {
      const std::size_t more = try_receive(into, false);
      into = into.subspan(more);
      if (more != 0) continue;
      if (--polls <= 0) {
        head_ = head;
        body_ = body;
        return false;
      }
      pause_processor();
    }
    return true;
  }

  /// What may be read of `body_`.
  [[nodiscard]] std::span<const std::byte> written() const {
    return body_.empty() ? body_
                         : body_.first(body_.size() - smaller(body_.size(), queue_.unwritten()));
  }

  static std::size_t read(std::span<const std::byte>& from, std::span<std::byte> into,
                          bool past_cache = false) {
    const std::size_t bytes = smaller(from.size(), into.size());
    if (past_cache) {
      stream_bytes(into.data(), from.data(), bytes);
      finish_streaming();
    } else {
      copy_bytes(into.data(), from.data(), bytes);
    }
    from = from.subspan(bytes);
    return bytes;
  }

  /// `write_head` is given the head's place.
  template <class WriteHead>
  std::size_t try_post_copy(std::size_t head_bytes, const WriteHead& write_head,
                            std::span<const std::byte> body) {
    const framing next = framing::of(head_bytes, body.size());
    const std::size_t bytes = next.start + body.size();
    if (!queue_.has_room(bytes)) return 0;
    if (next.start == 0) {
      queue_.write(body);
    } else {
      copy_bytes(queue_.reserve(bytes) + next.start, body.data(), body.size());
    }
    write_head(queue_.reserve_head());
    starts_[queue_.post(next.signature(), bytes) % starts_.size()] = sent_;
    return head_bytes + body.size();
  }

  std::size_t try_post(std::span<const std::byte> head, std::span<const std::byte> body,
                       bool in_place, bool in_parts) {
    const auto write_head = [head](std::byte* to) { copy_bytes(to, head.data(), head.size()); };
    if (body.size() <= shm_queue::inline_bytes) return try_post_copy(head.size(), write_head, body);
    const shared_segment* const from = in_place ? heap_.find(body) : nullptr;
    const bool lends = from != nullptr && loans_.can_lend(*from);
    if (!(lends ? queue_.has_room_for_loan() : queue_.has_room(body.size()))) return 0;
    body = body.first(smaller(body.size(), message_capacity));
    const auto post = [&] {
      if (!lends && from != nullptr) loans_.offer(*from);
      write_head(queue_.reserve_head());
      const std::uint64_t signature = framing::of(head.size(), body.size()).signature();
      const std::uint32_t message =
          lends ? loans_.lend(signature, body, *from) : queue_.post(signature, body.size());
      starts_[message % starts_.size()] = sent_;
    };
    if (in_parts && !lends && body.size() > shortest_part) {
      queue_.write_in_parts(body, post);
    } else {
      if (!lends) queue_.write(body);
      post();
    }
    return head.size() + body.size();
  }

  any_link& link_;
  const shared_heap& heap_;
  std::size_t threshold_;
  const job_facts& facts_;
  shm_queue queue_;
  shm_loans loans_;
  std::uint64_t sent_ = 0;
  std::array<std::uint64_t, shm_queue::cells> starts_{};  ///< Of the latest messages, by number.
  std::span<const std::byte> head_;  ///< What is left of the message that is being read.
  std::span<const std::byte> body_;
  bool is_loan_ = false;
  std::array<std::byte, cache_line> skipped_{};
};

}  // namespace coll::detail
