#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "fastest_stream.hpp"
#include "job.hpp"
#include "parcel.hpp"
#include "tuning.hpp"

namespace coll::detail {

/// A parcel on its way.
struct shipment {
  parcel what{};
  bool done = false;
  std::size_t moved = 0;
  std::uint32_t offer = 0;  ///< The sender's number for it.
  shipment* next = nullptr;
};

/// Links shipments through themselves, so that queueing one allocates nothing.
class shipment_queue {
 public:
  [[nodiscard]] shipment* front() const { return first_; }

  void push(shipment& item) {
    item.next = nullptr;
    (first_ == nullptr ? first_ : last_->next) = &item;
    last_ = &item;
  }

  shipment& pop() { return *std::exchange(first_, first_->next); }

  /// Removes the first that `matches`; null if none does.
  template <class Matches>
  shipment* extract(const Matches& matches) {
    shipment* before = nullptr;
    for (shipment* each = first_; each != nullptr; before = each, each = each->next) {
      if (!matches(*each)) continue;
      (before == nullptr ? first_ : before->next) = each->next;
      if (last_ == each) last_ = before;
      return each;
    }
    return nullptr;
  }

 private:
  shipment* first_ = nullptr;
  shipment* last_ = nullptr;
};

/// The point-to-point messages between this rank and one peer. It never waits.
///
/// A short message goes whole. A long one is offered, accepted once its receive has been posted,
/// and then sent straight into that. So the stream never holds anything that its reader cannot
/// take, and no tag waits for another. The link is read only while this rank expects something.
class parcel_line {
 public:
  /// A send and a receive that matched, and differ in length or type.
  struct misfit {
    const shipment* receive;
    std::size_t bytes;
    bool same_type;
  };

  [[nodiscard]] any_link* link() const { return link_.get(); }

  void attach(std::unique_ptr<any_link> link, bool lower) {
    link_ = std::move(link);
    stream_ = std::make_unique<fastest_stream>(*link_, lower);
  }

  void send(shipment& item) { unsent_.push(item); }

  void receive(shipment& item) {
    const auto early = std::ranges::find_if(
        early_, [&](const early_message& each) { return each.head.tag == item.what.tag(); });
    if (early == early_.end()) return posted_.push(item);
    if (!match(item, early->head)) return;
    if (early->head.is == kind::whole) {
      copy_bytes(item.what.data, early->body.data(), item.what.bytes());
      item.done = true;
    }
    // Its memory serves again.
    spare_.splice(spare_.begin(), early_, early);
  }

  /// Any shipment that is not done.
  [[nodiscard]] const shipment* pending() const {
    for (const shipment_queue* each :
         {&posted_, &accepted_, &accepting_, &unsent_, &offered_, &sending_}) {
      if (each->front() != nullptr) return each->front();
    }
    return out_.item != nullptr ? out_.item : in_.item;
  }

  [[nodiscard]] const std::optional<misfit>& fault() const { return fault_; }

  /// Given a link. Returns whether anything moved.
  bool pump() {
    const bool wrote = write();
    if (!read()) return wrote;
    write();
    return true;
  }

 private:
  /// Bounds one pump(), so that a long message holds up neither other peers nor other threads.
  static constexpr int most_turns = 4;

  enum class kind : std::uint32_t { whole, offer, accept, data };

  /// Short enough to share a mailbox's first line with 8 bytes of data.
  struct header {
    kind is;
    int tag;
    std::uint64_t bytes;
    std::uint32_t type;
    std::uint32_t offer;

    [[nodiscard]] std::size_t body_bytes() const {
      return is == kind::whole || is == kind::data ? bytes : 0;
    }
  };

  struct frame_in_progress {
    header head{};
    std::span<std::byte> body;
    std::size_t done = 0;  ///< Of the header and the body.
    shipment* item = nullptr;
  };

  /// What came before its receive was posted.
  struct early_message {
    header head;
    std::vector<std::byte> body;
  };

  bool match(shipment& item, const header& head) {
    const bool same_type = head.type == item.what.type();
    if (head.bytes != item.what.bytes() || !same_type) {
      fault_ = {&item, head.bytes, same_type};
      return false;
    }
    if (head.is == kind::offer) {
      item.offer = head.offer;
      accepting_.push(item);
    }
    return true;
  }

  /// Short frames go before more of a long message.
  bool choose_frame() {
    if (accepting_.front() != nullptr) {
      shipment& item = accepting_.pop();
      out_ = {{kind::accept, 0, 0, 0, item.offer}, {}, 0, &item};
    } else if (unsent_.front() != nullptr) {
      shipment& item = unsent_.pop();
      const std::size_t bytes = item.what.bytes();
      item.offer = ++offers_;
      const header head{bytes <= eager_bytes ? kind::whole : kind::offer, item.what.tag(), bytes,
                        item.what.type(), item.offer};
      out_ = {head, {item.what.data, head.body_bytes()}, 0, &item};
    } else if (shipment* const item = sending_.front()) {
      const std::size_t piece = link_->memory().empty() ? message_capacity : 64 * kibibyte;
      const std::size_t bytes = smaller(piece, item->what.bytes() - item->moved);
      out_ = {{kind::data, 0, bytes, 0, 0}, {item->what.data + item->moved, bytes}, 0, item};
    }
    return out_.item != nullptr;
  }

  bool write() {
    bool moved = false;
    for (int turn = 0; turn < most_turns && (out_.item != nullptr || choose_frame()); ++turn) {
      const std::span head = std::as_bytes(std::span(&out_.head, 1));
      const std::size_t of_head = smaller(out_.done, head.size());
      const std::size_t more =
          stream_->try_send(head.subspan(of_head), out_.body.subspan(out_.done - of_head));
      if (more == 0) break;
      moved = true;
      out_.done += more;
      if (out_.done < head.size() + out_.body.size()) continue;
      shipment& item = *std::exchange(out_.item, nullptr);
      switch (out_.head.is) {
        case kind::whole: item.done = true; break;
        case kind::offer: offered_.push(item); break;
        case kind::accept: accepted_.push(item); break;
        case kind::data: advance(sending_, out_.body.size()); break;
      }
    }
    return moved;
  }

  static void advance(shipment_queue& queue, std::size_t bytes) {
    shipment& item = *queue.front();
    item.moved += bytes;
    if (item.moved == item.what.bytes()) queue.pop().done = true;
  }

  [[nodiscard]] bool expects() const {
    return !fault_ && (in_.item || posted_.front() || offered_.front() || accepted_.front());
  }

  bool read() {
    const std::span head = std::as_writable_bytes(std::span(&in_.head, 1));
    bool moved = false;
    for (int turn = 0; turn < 2 * most_turns && expects(); ++turn) {
      const bool in_header = in_.done < head.size();
      const std::size_t more = stream_->try_receive(
          in_header ? head.subspan(in_.done) : in_.body.subspan(in_.done - head.size()));
      if (more == 0) break;
      moved = true;
      in_.done += more;
      if (in_header && in_.done == head.size()) open_frame();
      if (!fault_ && in_.done == head.size() + in_.body.size()) close_frame();
    }
    return moved;
  }

  /// Finds where the body goes.
  void open_frame() {
    const header& head = in_.head;
    if (head.is == kind::accept) {
      shipment* const item =
          offered_.extract([&](const shipment& each) { return each.offer == head.offer; });
      sending_.push(*require(item));
    } else if (head.is == kind::data) {
      const shipment& item = *require(accepted_.front());
      require(head.bytes <= item.what.bytes() - item.moved);
      in_.body = {item.what.data + item.moved, head.bytes};
    } else if (shipment* const item = find_receive(head.tag)) {
      if (!match(*item, head) || head.is == kind::offer) return;
      in_.item = item;
      in_.body = {item->what.data, head.bytes};
    } else {
      require(head.body_bytes() <= eager_bytes);
      if (spare_.empty()) spare_.emplace_back();
      arriving_.splice(arriving_.end(), spare_, spare_.begin());
      arriving_.back().head = head;
      arriving_.back().body.resize(head.body_bytes());
      in_.body = arriving_.back().body;
    }
  }

  void close_frame() {
    if (in_.head.is == kind::data) advance(accepted_, in_.body.size());
    if (in_.item != nullptr) in_.item->done = true;
    in_ = {};
    if (arriving_.empty()) return;
    // Its receive may have been posted while it was arriving.
    shipment* const item = find_receive(arriving_.front().head.tag);
    early_.splice(early_.end(), arriving_);
    if (item != nullptr) receive(*item);
  }

  shipment* find_receive(int tag) {
    return posted_.extract([tag](const shipment& each) { return each.what.tag() == tag; });
  }

  template <class Holds>
  static Holds require(Holds holds) {
    if (!holds) throw std::runtime_error("a malformed point-to-point frame");
    return holds;
  }

  std::unique_ptr<any_link> link_;
  std::unique_ptr<fastest_stream> stream_;
  shipment_queue unsent_;   // A send's way: here, and if it is long,
  shipment_queue offered_;  // here
  shipment_queue sending_;  // and here.
  shipment_queue posted_;   // A receive's, likewise.
  shipment_queue accepting_;
  shipment_queue accepted_;
  std::uint32_t offers_ = 0;
  frame_in_progress out_;
  frame_in_progress in_;
  std::list<early_message> arriving_;
  std::list<early_message> early_;
  std::list<early_message> spare_;
  std::optional<misfit> fault_;
};

}  // namespace coll::detail
