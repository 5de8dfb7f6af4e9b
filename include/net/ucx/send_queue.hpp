#pragma once

#include <ucp/api/ucp.h>

#include <algorithm>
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

/// The sending half of a link over UCX. It neither waits nor makes the worker progress.
class ucx_send_queue {
 public:
  using bytes = std::span<const std::byte>;

  ucx_send_queue(ucx_endpoint& endpoint, std::uint64_t peer_key, const ucx_sizes& sizes)
      : endpoint_(endpoint),
        key_(peer_key),
        sizes_(sizes),
        copies_(copied_.size() * sizes.longest_copied) {}

  [[nodiscard]] std::size_t zero_copy_threshold() const { return sizes_.zero_copy_threshold; }

  [[nodiscard]] bool is_rdma() const { return sizes_.is_rdma; }

  /// As net::link::try_send().
  std::size_t send(bytes head, bytes body) {
    std::size_t taken = 0;
    while (!head.empty() || !body.empty()) {
      const std::size_t room = smaller(sizes_.longest_copied, window_);
      const bytes of_head = head.first(smaller(head.size(), room));
      const bytes of_body = body.first(smaller(body.size(), room - of_head.size()));
      if (room == 0 || !send_copy(ucx_header::kind::data, of_head, of_body)) break;
      head = head.subspan(of_head.size());
      body = body.subspan(of_body.size());
      taken += of_head.size() + of_body.size();
    }
    return taken;
  }

  /// As net::zero_copy_link::try_send_in_place().
  std::size_t send_in_place(bytes head, bytes body) {
    if (head.size() > ucx_longest_head || body.empty()) return send(head, {});
    const std::uint64_t before = sent_;
    const std::size_t length =
        divide_up(body.size(), divide_up(body.size(), sizes_.longest_in_place));
    for (reap(); !body.empty(); head = {}) {
      const bytes piece = body.first(smaller(body.size(), length));
      const std::size_t charge =
          head.size() + (sizes_.is_rdma ? ucx_rendezvous_charge : piece.size());
      if (!endpoint_.works() || charge > window_ || started_ - completed_ == in_place_.size())
        break;
      body = body.subspan(piece.size());
      slot& next = in_place_[started_++ % in_place_.size()];
      copy_bytes(next.head.data(), head.data(), head.size());
      const bytes copied = piece.first(bytes_to_skip(piece));
      copy_bytes(next.head.data() + head.size(), copied.data(), copied.size());
      next.start = sent_ + head.size();
      sent_ = next.start + piece.size();
      window_ -= charge;
      next.vector = {const_cast<std::byte*>(piece.data() + copied.size()),
                     piece.size() - copied.size()};
      post(next, ucx_header::kind::data, head.size() + copied.size(),
           ucx_host_memory(sizes_.is_rdma ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER));
    }
    return sent_ - before;
  }

  /// As in net::zero_copy_link. A send that has failed stays in flight, unless the peer is known to
  /// have consumed everything.
  std::size_t in_flight() {
    reap();
    if (completed_ == started_ || (endpoint_.get() == nullptr && window_ == ucx_window)) return 0;
    return sent_ - in_place_[completed_ % in_place_.size()].start;
  }

  /// Whether UCX may be reading any buffer, or one of a caller's.
  bool has_requests(bool only_in_place) {
    const auto is_busy = [](slot& each) { return each.request.status() == UCS_INPROGRESS; };
    return (!only_in_place && std::ranges::any_of(copied_, is_busy)) ||
           std::ranges::any_of(in_place_, is_busy);
  }

  /// The peer has consumed so much of this direction's window.
  void add_room(std::size_t credit) { window_ += credit; }

  /// This rank has consumed so much of the other direction's. The next message says so, and if none
  /// comes for long, an empty one.
  void give_credit(std::size_t credit) {
    credit_ += credit;
    if (credit_ >= ucx_window / 8 * 3) send_copy(ucx_header::kind::data, {}, {});
  }

  /// Returns false if there is no room for it yet.
  bool say_goodbye() { return send_copy(ucx_header::kind::goodbye, {}, {}); }

 private:
  /// What UCX reads until a send completes.
  struct slot {
    ucx_header header{};
    std::array<std::byte, ucx_longest_head + cache_line> head{};
    ucp_dt_iov_t vector{};    ///< The payload.
    std::uint64_t start = 0;  ///< In the stream, of bytes that are sent in place.
    ucx_request request;
  };

  /// How much of a piece goes with the header instead. UCX's TCP writes 13 bytes of its own, then
  /// the payload, and then the header.
  [[nodiscard]] std::size_t bytes_to_skip(bytes piece) const {
    const bool is_slow = !sizes_.is_rdma && is_slow_for_kernel(13, piece.data());
    return is_slow && piece.size() > cache_line ? cache_line : 0;
  }

  void reap() {
    while (completed_ != started_ &&
           endpoint_.note(in_place_[completed_ % in_place_.size()].request.status()))
      ++completed_;
  }

  /// The first slot is nearly always free, since UCX copies or sends a short message at once.
  bool send_copy(ucx_header::kind is, bytes head, bytes body) {
    for (std::size_t index = 0; index < copied_.size() && endpoint_.works(); ++index) {
      if (!endpoint_.note(copied_[index].request.status())) continue;
      const std::span copy(copies_.data() + index * sizes_.longest_copied,
                           head.size() + body.size());
      copy_bytes(copy.data(), head.data(), head.size());
      copy_bytes(copy.data() + head.size(), body.data(), body.size());
      sent_ += copy.size();
      window_ -= copy.size();
      ucp_request_param_t how = ucx_host_memory(UCP_AM_SEND_FLAG_EAGER);
      how.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
      slot& used = copied_[index];
      used.vector = {copy.data(), copy.size()};
      if (!sizes_.is_rdma) {
        // UCX's TCP then packs it for a send(), which is 6% faster than its usual sendmsg().
        how.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        how.datatype = ucp_dt_make_iov();
      }
      post(used, is, 0, how);
      return true;
    }
    return false;
  }

  void post(slot& used, ucx_header::kind is, std::size_t head_bytes,
            const ucp_request_param_t& how) {
    used.header = {key_, static_cast<std::uint32_t>(std::exchange(credit_, 0)), number_++, is};
    const bool is_vector = how.datatype == ucp_dt_make_iov();
    used.request.start(ucp_am_send_nbx(
        endpoint_.get(), ucx_worker::message_id, &used.header, sizeof used.header + head_bytes,
        is_vector ? &used.vector : used.vector.buffer, is_vector ? 1 : used.vector.length, &how));
    endpoint_.note(used.request.status());
  }

  ucx_endpoint& endpoint_;
  std::uint64_t key_;
  ucx_sizes sizes_;
  std::uint64_t sent_ = 0;
  std::size_t window_ = ucx_window;
  std::size_t credit_ = 0;
  std::uint16_t number_ = 0;
  std::array<slot, 8> copied_;
  aligned_buffer copies_;
  std::array<slot, ucx_most_rendezvous> in_place_;
  std::size_t started_ = 0;
  std::size_t completed_ = 0;
};

}  // namespace coll::detail
