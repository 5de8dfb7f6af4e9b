#pragma once

#include <cstddef>
#include <cstdint>

#include "../base/bits.hpp"
#include "../base/intrusive_queue.hpp"
#include "../call/p2p_message.hpp"

namespace coll::detail {

/// One end of a message on its way.
struct p2p_transfer {
  p2p_message what{};
  bool done = false;
  bool is_early = false;    ///< It belongs to an `early_message`, and not to a call.
  bool is_one_way = false;  ///< Its caller waits for this send alone.
  bool in_place = false;    ///< Its data is read or written where it lies.
  std::uint64_t key =
      0;  ///< Its message's, or once it has been offered, the sender's number for it.
  std::uint64_t serial = 0;  ///< Of two receives that match a message, the lower gets it.
  std::size_t bytes = 0;
  std::size_t moved = 0;
  std::uint64_t end = 0;  ///< Of a send in its link's stream, once the link has taken all of it.
  p2p_transfer* next = nullptr;

  void prepare(std::uint64_t number) {
    key = what.key();
    serial = number;
    bytes = what.bytes();
  }

  /// Returns whether that was the last of it.
  bool advance(std::size_t more) { return (moved += more) == bytes; }

  /// Of a receive or a probe that is done.
  [[nodiscard]] message_status status() const {
    return what ? message_status{what.peer(), what.tag(), what.made.count, bytes}
                : message_status{};
  }
};

using transfer_queue = intrusive_queue<p2p_transfer>;

/// What each frame on a point-to-point link starts with. It is short enough to share a
/// shared-memory queue's first line with 8 bytes of data.
struct p2p_header {
  /// After `end` the sender starts no more messages.
  enum class kind : std::uint32_t { whole, offer, accept, data, end };

  // What `form` holds above the kind. A probe reports the count, but does not know the type. Of the
  // count and the size of an element, the smaller always fits in the remaining bits.
  static constexpr std::uint32_t internal = 1U << 3;
  static constexpr std::uint32_t factor_is_count = 1U << 4;
  static constexpr int factor_shift = 5;

  std::uint32_t form;
  std::uint32_t tag;
  std::uint64_t bytes;
  std::uint32_t type;
  std::uint32_t offer;

  static p2p_header of(kind is, std::uint64_t bytes = 0, std::uint64_t offer = 0) {
    return {static_cast<std::uint32_t>(is), 0, bytes, 0, static_cast<std::uint32_t>(offer)};
  }

  /// For the first frame of a send.
  static p2p_header announcing(const p2p_message& sent, kind way, std::uint32_t offer) {
    const std::size_t count = sent.made.count;
    const std::size_t element = sent.made.kind->element_size;
    const std::uint32_t form = static_cast<std::uint32_t>(way) |
                               (sent.has(p2p_flag::internal) ? internal : 0) |
                               (count <= element ? factor_is_count : 0) |
                               static_cast<std::uint32_t>(smaller(count, element)) << factor_shift;
    return {form, static_cast<std::uint32_t>(sent.key()), sent.bytes(), sent.type(), offer};
  }

  [[nodiscard]] kind is() const { return static_cast<kind>(form % internal); }
  [[nodiscard]] bool is_internal() const { return (form & internal) != 0; }
  /// As p2p_message::key().
  [[nodiscard]] std::uint64_t key() const { return tag | (is_internal() ? p2p_flag::internal : 0); }

  [[nodiscard]] std::size_t count() const {
    const std::size_t factor = form >> factor_shift;
    return (form & factor_is_count) != 0 || factor == 0 ? factor : bytes / factor;
  }

  /// Gives a receive or a probe this message's sender, tag and size, in place of what it asked for.
  void resolve(p2p_transfer& item, int sender) const {
    item.what.made.root = sender;
    item.what.made.digest = key() | (item.what.made.digest & p2p_flag::probe);
    item.what.made.count = count();
    item.bytes = bytes;
  }

  [[nodiscard]] std::size_t body_bytes() const {
    return is() == kind::whole || is() == kind::data ? bytes : 0;
  }
};
static_assert(sizeof(p2p_header) == 24);

}  // namespace coll::detail
