#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "receive_queue.hpp"
#include "send_queue.hpp"

namespace coll::detail {

/// A stream of bytes each way over an endpoint of its own, so that revoking it harms no other. The
/// caller must hold the worker's lock. Nothing here waits for the peer. It must be closed before it
/// is destroyed.
class ucx_stream final : ucx_receiver, immovable {
 public:
  ucx_stream(ucx_worker& worker, std::unique_ptr<ucx_endpoint> endpoint, std::uint64_t own_key,
             std::uint64_t peer_key)
      : worker_(worker),
        endpoint_(std::move(endpoint)),
        route_(endpoint_->route()),
        key_(own_key),
        out_(*endpoint_, peer_key,
             route_.starts_with("tcp/") ? ucx_sizes_on_tcp : ucx_sizes_on_rdma),
        in_(worker, *endpoint_) {
    worker.add(key_, *this);
  }

  std::unique_ptr<ucx_stream> next_retired;  ///< For `ucx_peers`.

  [[nodiscard]] const std::string& route() const { return route_; }
  [[nodiscard]] ucs_status_t failure() const { return endpoint_->failure(); }
  /// The peer has said goodbye, behind all that it sent.
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] std::size_t zero_copy_threshold() const { return out_.zero_copy_threshold(); }

  bool try_register(std::span<const std::byte> buffer) {
    return !out_.is_rdma() || worker_.try_register(buffer);
  }

  std::size_t send(std::span<const std::byte> head, std::span<const std::byte> body,
                   bool in_place) {
    const std::size_t taken = in_place ? out_.send_in_place(head, body) : out_.send(head, body);
    if (taken == 0) worker_.progress();
    return taken;
  }

  std::size_t in_flight() {
    if (out_.in_flight() != 0) worker_.progress();
    return out_.in_flight();
  }

  std::size_t receive(std::span<std::byte> head, std::span<std::byte> body, bool in_place) {
    const std::size_t wanted = head.size() + body.size();
    const auto read = [&] {
      head = head.subspan(in_.read(head, false));
      if (head.empty()) body = body.subspan(in_.read(body, in_place));
      return wanted - head.size() - body.size();
    };
    std::size_t got = read();
    if (got == 0) {
      in_.deliver_to(head, body, [this] { worker_.progress(); });
      got = read();
    }
    out_.give_credit(in_.take_credit());
    return got;
  }

  /// Does what the peer may be waiting for while this end is not being read.
  void tend() {
    in_.set_aside();
    out_.give_credit(0);
  }

  /// Whether UCX may be using any of this stream's buffers, or one of a caller's.
  bool has_requests(bool only_in_place) {
    return out_.has_requests(only_in_place) || in_.has_requests(only_in_place);
  }

  /// Returns whether this end has said it, and is otherwise to be called again.
  bool say_goodbye() {
    in_.release();
    return out_.say_goodbye();
  }

  /// Starts to cancel every operation. What has arrived can still be read.
  void close() noexcept {
    worker_.remove(key_);
    in_.release();
    for (const auto& [number, early] : early_) {
      if (early.descriptor != nullptr) ucp_am_data_release(worker_.get(), early.descriptor);
    }
    early_.clear();
    endpoint_->close();
  }

 private:
  /// A message that has overtaken another.
  struct early_message {
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
    void* descriptor;
    std::size_t bytes;
  };

  void on_shortage() noexcept override { endpoint_->note(UCS_ERR_NO_MEMORY); }

  [[gnu::flatten]] bool on_message(const ucx_message& message) override {
    ucx_header header{};
    if (message.header.size() < sizeof header) return false;
    std::memcpy(&header, message.header.data(), sizeof header);
    if (header.number != next_number_) return keep_early(header.number, message);
    const bool is_kept = accept(message);
    while (!early_.empty() && early_.contains(next_number_)) {
      early_message early = early_.take(next_number_);
      const bool is_rendezvous = early.descriptor != nullptr;
      void* const data = is_rendezvous ? early.descriptor : early.payload.data();
      if (!accept({early.header, data, early.bytes, is_rendezvous}) && is_rendezvous)
        ucp_am_data_release(worker_.get(), data);
    }
    return is_kept;
  }

  [[gnu::noinline]] bool keep_early(std::uint16_t number, const ucx_message& message) {
    const auto* const payload = static_cast<const std::byte*>(message.data);
    early_[number] = {{message.header.begin(), message.header.end()},
                      {payload, payload + (message.is_rendezvous ? 0 : message.bytes)},
                      message.is_rendezvous ? message.data : nullptr,
                      message.bytes};
    return message.is_rendezvous;
  }

  /// For the next message in order. Returns whether it has kept a rendezvous.
  bool accept(const ucx_message& message) {
    ucx_header header{};
    std::memcpy(&header, message.header.data(), sizeof header);
    ++next_number_;
    out_.add_room(header.credit);
    has_ended_ |= header.is == ucx_header::kind::goodbye;
    const bool fits =
        in_.add_bytes(message.header.subspan(sizeof header)) &&
        (message.is_rendezvous
             ? in_.add_rendezvous(message.data, message.bytes)
             : in_.add_bytes({static_cast<const std::byte*>(message.data), message.bytes}));
    if (!fits) endpoint_->note(UCS_ERR_MESSAGE_TRUNCATED);
    return fits && message.is_rendezvous;
  }

  ucx_worker& worker_;
  std::unique_ptr<ucx_endpoint> endpoint_;
  std::string route_;
  std::uint64_t key_;
  ucx_send_queue out_;
  ucx_receive_queue in_;
  std::uint16_t next_number_ = 0;
  int_map<std::uint16_t, early_message> early_;
  bool has_ended_ = false;
};

}  // namespace coll::detail
