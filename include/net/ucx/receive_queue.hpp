#pragma once

#include <ucp/api/ucp.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "../../detail/base/aligned_buffer.hpp"
#include "../../detail/base/copy.hpp"
#include "protocol.hpp"
#include "worker.hpp"

namespace coll::detail {

/// The receiving half of a link over UCX: a ring of the bytes that came eagerly, and between them
/// the rendezvous. It neither waits nor makes the worker progress.
class ucx_receive_queue {
 public:
  ucx_receive_queue(ucx_worker& worker, ucx_endpoint& endpoint)
      : worker_(worker), endpoint_(endpoint) {}

  /// These two return false if the sender has overrun its window.
  bool add_bytes(std::span<const std::byte> bytes) {
    if (bytes.size() > ucx_window - (written_ - read_)) return false;
    for (std::span<std::byte>& target : targets_) {
      const std::size_t length = is_empty() ? smaller(target.size(), bytes.size()) : 0;
      copy_bytes(target.data(), bytes.data(), length);
      target = target.subspan(length);
      bytes = bytes.subspan(length);
      credit_ += length;
    }
    if (written_ == read_) origin_ = read_;  // So that short messages stay in the cache.
    while (!bytes.empty()) {
      const std::span<std::byte> room = ring_at(written_, bytes.size());
      copy_bytes(room.data(), bytes.data(), room.size());
      bytes = bytes.subspan(room.size());
      written_ += room.size();
    }
    return true;
  }

  bool add_rendezvous(void* descriptor, std::size_t bytes) {
    if (last_ - first_ == rendezvous_.size() || bytes > ucx_longest_rendezvous) return false;
    rendezvous& next = at(last_++);
    next.state = {descriptor, bytes, written_};
    return true;
  }

  /// Runs `progress`. While nothing is queued, the bytes that arrive go straight to `head` and
  /// `body`, which are left as what remains of them.
  void deliver_to(std::span<std::byte>& head, std::span<std::byte>& body, const auto& progress) {
    targets_ = {head, body};
    progress();
    head = std::exchange(targets_[0], {});
    body = std::exchange(targets_[1], {});
  }

  /// Fills as much as it can. With `in_place`, it may go on writing to the rest.
  std::size_t read(std::span<std::byte> into, bool in_place) {
    std::size_t got = 0;
    for (std::size_t more = 1; more != 0 && got < into.size(); got += more) {
      const std::uint64_t end = first_ == last_ ? written_ : at(first_).state.position;
      more = read_ < end       ? read_ring(into.subspan(got), end)
             : first_ != last_ ? read_rendezvous(into.subspan(got), in_place)
                               : 0;
    }
    return got;
  }

  /// How much of the window has been consumed since the last call.
  std::size_t take_credit() { return std::exchange(credit_, 0); }

  /// If nobody has taken the oldest rendezvous since the last call, this fetches the first few,
  /// so that their sender can go on.
  void set_aside() {
    if (first_ == last_) return;
    if (at(first_).state.in_place && at(first_).request.status() == UCS_INPROGRESS) return;
    if (!std::exchange(at(first_).state.is_old, true)) return;
    for (std::size_t index = first_; index < smaller(last_, first_ + aside_slots); ++index)
      fetch_aside(index);
  }

  /// Whether UCX may be writing to any buffer, or to one of a caller's.
  bool has_requests(bool only_in_place) {
    bool found = false;
    for (std::size_t index = first_; index < last_; ++index)
      found |= (at(index).state.in_place || !only_in_place) &&
               at(index).request.status() == UCS_INPROGRESS;
    return found;
  }

  /// Tells the sender that the rest will not be fetched. What comes before that can still be read.
  void release() {
    for (std::size_t index = first_; index < last_; ++index) {
      if (void* const descriptor = std::exchange(at(index).state.descriptor, nullptr)) {
        ucp_am_data_release(worker_.get(), descriptor);
        at(index).request.start(UCS_STATUS_PTR(UCS_ERR_CANCELED));
      }
    }
  }

 private:
  /// Two messages, each of which may come in halves.
  static constexpr std::size_t aside_slots = 4;

  struct rendezvous {
    struct {
      void* descriptor;  ///< Null once the fetch has started.
      std::size_t bytes;
      std::uint64_t position;  ///< How many bytes had come to the ring before it.
      std::size_t consumed = 0;
      bool in_place = false;
      bool is_old = false;
    } state{};
    ucx_request request;
  };

  [[nodiscard]] bool is_empty() const { return written_ == read_ && first_ == last_; }

  rendezvous& at(std::size_t index) { return rendezvous_[index % rendezvous_.size()]; }

  [[nodiscard]] std::byte* slot_for(std::size_t index) const {
    return aside_.data() + index % aside_slots * ucx_longest_rendezvous;
  }

  [[nodiscard]] std::span<std::byte> ring_at(std::uint64_t position, std::size_t most) const {
    const std::size_t offset = (position - origin_) % ucx_window;
    return {ring_.data() + offset, smaller(most, ucx_window - offset)};
  }

  std::size_t read_ring(std::span<std::byte> into, std::uint64_t end) {
    const std::span<std::byte> some =
        ring_at(read_, smaller<std::size_t>(into.size(), end - read_));
    copy_bytes(into.data(), some.data(), some.size());
    read_ += some.size();
    credit_ += some.size();
    return some.size();
  }

  /// Returns whether this started it.
  bool fetch(std::size_t index, std::byte* target) {
    rendezvous& each = at(index);
    if (each.state.descriptor == nullptr || !endpoint_.works()) return false;
    const ucp_request_param_t how = ucx_host_memory();
    each.request.start(ucp_am_recv_data_nbx(worker_.get(),
                                            std::exchange(each.state.descriptor, nullptr), target,
                                            each.state.bytes, &how));
    return true;
  }

  /// Left to itself, UCX would register each slot in whichever call first needed it.
  void fetch_aside(std::size_t index) {
    if (at(index).state.descriptor == nullptr) return;
    if (!std::exchange(is_aside_registered_, true))
      worker_.try_register({aside_.data(), aside_.size()});
    fetch(index, slot_for(index));
  }

  /// Starts all that follow one another and fit.
  void fetch_in_place(std::span<std::byte> into) {
    for (std::size_t index = first_; index < last_; ++index) {
      auto& each = at(index).state;
      if (each.position != read_ || each.bytes - each.consumed > into.size()) return;
      each.in_place |= fetch(index, into.data());
      into = into.subspan(each.bytes - each.consumed);
    }
  }

  std::size_t read_rendezvous(std::span<std::byte> into, bool in_place) {
    if (in_place) fetch_in_place(into);
    fetch_aside(first_);
    auto& [next, request] = at(first_);
    if (next.descriptor != nullptr || !endpoint_.note(request.status())) return 0;
    const std::size_t bytes = smaller(into.size(), next.bytes - next.consumed);
    if (!next.in_place) copy_bytes(into.data(), slot_for(first_) + next.consumed, bytes);
    next.consumed += bytes;
    if (next.consumed == next.bytes) {
      ++first_;
      credit_ += ucx_rendezvous_charge;
    }
    return bytes;
  }

  ucx_worker& worker_;
  ucx_endpoint& endpoint_;
  std::array<std::span<std::byte>, 2> targets_;
  aligned_buffer ring_{ucx_window};
  std::uint64_t origin_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  std::size_t credit_ = 0;
  std::array<rendezvous, ucx_most_rendezvous> rendezvous_;
  std::size_t first_ = 0;
  std::size_t last_ = 0;
  aligned_buffer aside_{aside_slots * ucx_longest_rendezvous};
  bool is_aside_registered_ = false;
};

}  // namespace coll::detail
