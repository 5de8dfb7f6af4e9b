#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "../../detail/os/socket_link.hpp"
#include "../../detail/state/job.hpp"
#include "../transport.hpp"

// From a model of net::link to an `any_link`, and back.
namespace coll::detail {

template <net::link Link>
class erased_link final : public any_link {
 public:
  explicit erased_link(Link link) : link_(std::move(link)) {}

  std::size_t write(const_span head, const_span body) override {
    return link_.try_send(head, body);
  }
  std::size_t read(mutable_span head, mutable_span body) override {
    return link_.try_receive(head, body);
  }
  void wait(net::direction way, std::chrono::microseconds limit) override {
    link_.wait(way, limit);
  }
  bool closed() override { return link_.closed(); }
  std::span<std::byte> memory() override {
    if constexpr (net::mapped_link<Link>) return link_.memory();
    return {};
  }

  std::size_t zero_copy_threshold() override {
    if constexpr (net::zero_copy_link<Link>) return link_.zero_copy_threshold();
    return SIZE_MAX;
  }
  bool try_register([[maybe_unused]] std::span<const std::byte> buffer) override {
    if constexpr (net::zero_copy_link<Link>) return link_.try_register(buffer);
    return false;
  }
  std::size_t write_in_place(const_span head, const_span body) override {
    if constexpr (net::zero_copy_link<Link>) return link_.try_send_in_place(head, body);
    return link_.try_send(head, body);
  }
  std::size_t in_flight() override {
    if constexpr (net::zero_copy_link<Link>) return link_.in_flight();
    return 0;
  }
  std::size_t read_in_place(mutable_span head, mutable_span body) override {
    if constexpr (net::zero_copy_link<Link>) return link_.try_receive_in_place(head, body);
    return link_.try_receive(head, body);
  }
  void revoke() noexcept override {
    if constexpr (net::zero_copy_link<Link>) link_.revoke();
  }

  bool send_file([[maybe_unused]] const descriptor& file) override {
    if constexpr (std::same_as<Link, socket_link>) return link_.send_file(file);
    return false;
  }
  descriptor receive_file() override {
    if constexpr (std::same_as<Link, socket_link>) return link_.receive_file();
    return {};
  }

 private:
  Link link_;
};

template <net::link Link>
std::unique_ptr<any_link> erase_link(Link link) {
  return std::unique_ptr<any_link>(new erased_link<Link>(std::move(link)));
}

/// The link of the built-in transports, which goes over shared memory, TCP or UCX.
class built_in_link {
 public:
  explicit built_in_link(std::unique_ptr<any_link> link) : link_(std::move(link)) {}

  std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
    return link_->try_send(head, body);
  }
  std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
    return link_->try_receive(head, body);
  }
  void wait(net::direction way, std::chrono::microseconds limit) const { link_->wait(way, limit); }
  [[nodiscard]] bool closed() const { return link_->closed(); }
  [[nodiscard]] std::span<std::byte> memory() const { return link_->memory(); }

  [[nodiscard]] std::size_t zero_copy_threshold() const { return link_->zero_copy_threshold(); }
  bool try_register(std::span<const std::byte> buffer) { return link_->try_register(buffer); }
  std::size_t try_send_in_place(std::span<const std::byte> head, std::span<const std::byte> body) {
    return link_->try_send_in_place(head, body);
  }
  std::size_t in_flight() { return link_->in_flight(); }
  std::size_t try_receive_in_place(std::span<std::byte> head, std::span<std::byte> body) {
    return link_->try_receive_in_place(head, body);
  }
  void revoke() noexcept { link_->revoke(); }

  friend std::unique_ptr<any_link> erase_link(built_in_link link) { return std::move(link.link_); }

 private:
  std::unique_ptr<any_link> link_;
};

}  // namespace coll::detail
