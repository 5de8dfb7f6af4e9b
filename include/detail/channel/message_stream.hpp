#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "../base/aligned_buffer.hpp"
#include "../base/bits.hpp"
#include "../schedule/thresholds.hpp"
#include "../state/job.hpp"

namespace coll::detail {

/// Messages over a link's stream of bytes. It never waits: what the link will not take yet is
/// copied to a backlog, which is how a stream holds two messages whatever its own buffers do.
/// A zero-copy link reads a long message where it lies, and this remembers where until it is done.
class message_stream {
  struct header {
    std::uint64_t signature;
    std::uint64_t bytes;
  };
  struct padded_header : header {
    std::array<std::byte, cache_line - sizeof(header)> padding{};
  };
  static constexpr std::size_t framed_capacity = sizeof(padded_header) + message_capacity;

  static constexpr std::size_t header_bytes(std::size_t body) {
    return body_offset(sizeof(header), body);
  }

 public:
  enum class progress { waiting, done, unexpected };

  explicit message_stream(any_link& link) : link_(link), threshold_(link.zero_copy_threshold()) {}

  /// Allocates now all that ordinary messages will ever need.
  void prepare() {
    backlog_.grow(2 * framed_capacity);
    inbox_.grow(message_capacity);
  }

  [[nodiscard]] bool is_zero_copy() const { return threshold_ != SIZE_MAX; }
  [[nodiscard]] bool is_long(std::size_t bytes) const { return bytes >= threshold_ && bytes != 0; }

  /// Whether some message needs flush() to be called again.
  [[nodiscard]] bool is_sending() const { return has_backlog() || in_place_count_ != 0; }

  /// Whether the link may still read any of this memory.
  [[nodiscard]] bool reads(std::span<const std::byte> memory) const {
    const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
    return std::ranges::any_of(std::span(in_place_).first(in_place_count_), [&](const auto& each) {
      return start < each.start + each.bytes && each.start < start + memory.size();
    });
  }

  [[nodiscard]] bool has_room(std::size_t bytes) const {
    return end_ - begin_ <= larger(framed_capacity, sizeof(padded_header) + bytes) &&
           in_place_count_ < in_place_.size();
  }

  /// Given has_room(). `body` is free again on return, or if it goes `in_place`, once reads() says
  /// so.
  void send(std::uint64_t signature, std::span<const std::byte> body, bool in_place) {
    const padded_header framing{{signature, body.size()}};
    const std::span<const std::byte> head =
        std::as_bytes(std::span(&framing, 1)).first(header_bytes(body.size()));
    const std::size_t sent = has_backlog() ? 0
                             : in_place    ? link_.try_send_in_place(head, body)
                                           : link_.try_send(head, body);
    sent_ += sent;
    if (in_place && sent > head.size()) {
      in_place_[in_place_count_++] = {reinterpret_cast<std::uintptr_t>(body.data()),
                                      sent - head.size(), sent_};
    }
    if (sent == head.size() + body.size()) return;
    defer(head.subspan(smaller(sent, head.size())));
    defer(body.subspan(sent - smaller(sent, head.size())));
  }

  void flush() {
    while (has_backlog()) {
      const std::size_t sent = link_.try_send({backlog_.data() + begin_, end_ - begin_}, {});
      if (sent == 0) break;
      begin_ += sent;
      sent_ += sent;
    }
    if (in_place_count_ == 0) return;
    const std::uint64_t complete = sent_ - link_.in_flight();
    in_place_count_ -=
        std::ranges::remove_if(std::span(in_place_).first(in_place_count_), [&](const auto& each) {
          return each.end <= complete;
        }).size();
  }

  /// Whether the next message has begun to arrive. Its sender then needs nothing to finish it.
  bool has_message() {
    if (received_ == 0)
      received_ = link_.try_receive(std::as_writable_bytes(std::span(&arriving_, 1)).first(1), {});
    return received_ != 0;
  }

  /// Somewhere to receive a message that has no place of its own.
  std::byte* inbox(std::size_t bytes) {
    inbox_.grow(bytes);
    return inbox_.data();
  }

  /// Call with the same arguments until it is no longer `waiting`. Header and body are read
  /// together, so `body` may hold rubbish after `unexpected`; nothing beyond it is written. With
  /// `in_place`, the link may write to `body` until it is `done`, or the link is revoked.
  progress receive(std::uint64_t signature, std::span<std::byte> body, bool in_place) {
    const std::span<std::byte> head =
        std::as_writable_bytes(std::span(&arriving_, 1)).first(header_bytes(body.size()));
    while (received_ < head.size() + body.size()) {
      const std::size_t of_head = smaller(received_, head.size());
      const std::span<std::byte> rest = body.subspan(received_ - of_head);
      const std::size_t got = in_place ? link_.try_receive_in_place(head.subspan(of_head), rest)
                                       : link_.try_receive(head.subspan(of_head), rest);
      if (got == 0) return progress::waiting;
      received_ += got;
      if (received_ < sizeof(header)) continue;
      if (arriving_.signature != signature || arriving_.bytes != body.size())
        return progress::unexpected;
    }
    received_ = 0;
    return progress::done;
  }

  /// How much of a body of `bytes` has arrived, while receive() is `waiting`.
  [[nodiscard]] std::size_t body_received(std::size_t bytes) const {
    return received_ - smaller(received_, header_bytes(bytes));
  }

  [[nodiscard]] std::uint64_t last_signature() const { return arriving_.signature; }

 private:
  struct sent_in_place {
    std::uintptr_t start;
    std::size_t bytes;
    std::uint64_t end;  ///< In the stream.
  };

  [[nodiscard]] bool has_backlog() const { return begin_ != end_; }

  void defer(std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    if (!has_backlog() || end_ + bytes.size() > backlog_.size()) {
      if (has_backlog()) std::memmove(backlog_.data(), backlog_.data() + begin_, end_ - begin_);
      end_ -= begin_;
      begin_ = 0;
      backlog_.grow(end_ + bytes.size(), end_);
    }
    std::memcpy(backlog_.data() + end_, bytes.data(), bytes.size());
    end_ += bytes.size();
  }

  any_link& link_;
  std::size_t threshold_;
  std::uint64_t sent_ = 0;
  std::array<sent_in_place, 4> in_place_{};
  std::size_t in_place_count_ = 0;
  aligned_buffer backlog_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  aligned_buffer inbox_;
  padded_header arriving_{};
  std::size_t received_ = 0;
};

}  // namespace coll::detail
