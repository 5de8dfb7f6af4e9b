#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "../../net/transport.hpp"
#include "../base/immovable.hpp"
#include "../os/descriptor.hpp"
#include "link_meter.hpp"

namespace coll::detail {

/// Any model of net::link. A system call follows most of these, so the indirection is free; shared
/// memory is asked for once and then used directly.
///
/// The bytes are counted here, inline. A wrapper would add a return after each system call, and
/// each of those is mispredicted.
class any_link : immovable {
 public:
  using const_span = std::span<const std::byte>;
  using mutable_span = std::span<std::byte>;

  virtual ~any_link() = default;

  std::size_t try_send(const_span head, const_span body) { return count_sent(write(head, body)); }
  std::size_t try_receive(mutable_span head, mutable_span body) {
    return count_received(read(head, body));
  }
  virtual void wait(net::direction way, std::chrono::microseconds limit) = 0;
  virtual bool closed() = 0;
  virtual mutable_span memory() = 0;

  // As in net::zero_copy_link.
  virtual std::size_t zero_copy_threshold() { return SIZE_MAX; }
  virtual bool try_register(const_span /*buffer*/) { return false; }
  std::size_t try_send_in_place(const_span head, const_span body) {
    return count_sent(write_in_place(head, body));
  }
  virtual std::size_t in_flight() { return 0; }
  std::size_t try_receive_in_place(mutable_span head, mutable_span body) {
    return count_received(read_in_place(head, body));
  }
  virtual void revoke() noexcept {}

  /// Only the built-in links within a host can pass a file. It goes between two of the stream's
  /// messages, and the peer must be told by other means to receive it.
  virtual bool send_file(const descriptor& /*file*/) { return false; }
  virtual descriptor receive_file() { return {}; }

  /// From now on, the link keeps this up to date.
  void set_meter(std::shared_ptr<link_meter> meter) { meter_ = std::move(meter); }

  /// Whether a call needs this peer in particular. If not, the link is read only in case it has
  /// something, and it is no fault if its peer has left and the link never ends.
  void set_needed(bool is_needed) {
    if (meter_) meter_->is_needed = is_needed;
  }

 private:
  virtual std::size_t write(const_span head, const_span body) = 0;
  virtual std::size_t read(mutable_span head, mutable_span body) = 0;
  virtual std::size_t write_in_place(const_span head, const_span body) { return write(head, body); }
  virtual std::size_t read_in_place(mutable_span head, mutable_span body) {
    return read(head, body);
  }

  std::size_t count_sent(std::size_t count) {
    sent_ += count;
    if (meter_) meter_->offered.store(sent_ + (count == 0 ? 1 : 0), std::memory_order_relaxed);
    return count;
  }

  std::size_t count_received(std::size_t count) {
    if (!meter_) return count;
    if (count == 0) {
      meter_->empty_reads.store(++empty_reads_, std::memory_order_relaxed);
    } else {
      meter_->received.store(received_ += count, std::memory_order_relaxed);
    }
    return count;
  }

  std::shared_ptr<link_meter> meter_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t empty_reads_ = 0;
};

}  // namespace coll::detail
