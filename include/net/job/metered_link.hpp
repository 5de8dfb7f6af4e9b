#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "../../detail/state/job.hpp"
#include "../../detail/state/link_meter.hpp"

namespace coll::detail {

/// A link that keeps a `link_meter` up to date.
class metered_link final : public any_link {
 public:
  metered_link(std::unique_ptr<any_link> link, std::shared_ptr<link_meter> meter)
      : link_(std::move(link)), meter_(std::move(meter)) {}

  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) override {
    return count_sent(link_->try_send(head, body));
  }
  std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) override {
    return count_received(link_->try_receive(head, body));
  }
  void wait(net::direction way, std::chrono::microseconds limit) override {
    link_->wait(way, limit);
  }
  void set_needed(bool is_needed) override { meter_->is_needed = is_needed; }
  bool closed() override { return link_->closed(); }
  std::span<std::byte> memory() override { return {}; }

  std::size_t zero_copy_threshold() override { return link_->zero_copy_threshold(); }
  bool try_register(std::span<const std::byte> buffer) override {
    return link_->try_register(buffer);
  }
  std::size_t try_send_in_place(std::span<const std::byte> head,
                                std::span<const std::byte> body) override {
    return count_sent(link_->try_send_in_place(head, body));
  }
  std::size_t in_flight() override { return link_->in_flight(); }
  std::size_t try_receive_in_place(std::span<std::byte> head, std::span<std::byte> body) override {
    return count_received(link_->try_receive_in_place(head, body));
  }
  void revoke() noexcept override { link_->revoke(); }

 private:
  std::size_t count_sent(std::size_t bytes) {
    sent_ += bytes;
    meter_->offered.store(sent_ + (bytes == 0 ? 1 : 0), std::memory_order_relaxed);
    return bytes;
  }

  std::size_t count_received(std::size_t bytes) {
    if (bytes == 0) {
      meter_->empty_reads.store(++empty_reads_, std::memory_order_relaxed);
    } else {
      meter_->received.store(received_ += bytes, std::memory_order_relaxed);
    }
    return bytes;
  }

  std::unique_ptr<any_link> link_;
  std::shared_ptr<link_meter> meter_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t empty_reads_ = 0;
};

}  // namespace coll::detail
