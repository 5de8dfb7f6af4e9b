#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include <net/transport.hpp>

#include "shared_pipes.hpp"

namespace test {

/// A zero-copy transport between threads that takes every liberty of the public concept. It reads a
/// sender's buffer at the last moment, delivers it in pieces, and meanwhile scribbles on the rest
/// of the receiver's.
class lazy {
  struct piece {
    std::span<const std::byte> rest;
    std::vector<std::byte> copy;  ///< Empty if `rest` is the sender's own memory.
  };

  struct pipe {
    std::mutex mutex;
    std::deque<piece> pieces;
    std::size_t bytes = 0;
    std::span<std::byte> target;  ///< What the receiver has left to be written.
    bool is_writer_gone = false;
  };
  using pipe_pair = std::array<pipe, 2>;

 public:
  static constexpr std::string_view name = "lazy";

  class link {
   public:
    link(const std::shared_ptr<pipe_pair>& pipes, bool lower)
        : out_(&(*pipes)[lower ? 0 : 1],
               [pipes](pipe* mine) {
                 const std::lock_guard lock(mine->mutex);
                 mine->is_writer_gone = true;
               }),
          in_(pipes, &(*pipes)[lower ? 1 : 0]) {}

    std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
      return add(head, body, false);
    }
    std::size_t try_send_in_place(std::span<const std::byte> head,
                                  std::span<const std::byte> body) {
      return add(head, body, true);
    }

    std::size_t in_flight() {
      const std::lock_guard lock(out_->mutex);
      scribble(*out_);
      std::size_t rest = out_->bytes;
      for (const piece& each : out_->pieces) {
        if (each.copy.empty()) break;
        rest -= each.rest.size();
      }
      return rest;
    }

    std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
      const std::lock_guard lock(in_->mutex);
      return take(head.empty() ? body : head);
    }
    std::size_t try_receive_in_place(std::span<std::byte> head, std::span<std::byte> body) {
      const std::lock_guard lock(in_->mutex);
      const std::size_t got = take(head.empty() ? body : head);
      in_->target = head.empty() ? body.subspan(got) : body;
      scribble(*in_);
      return got;
    }

    /// Only a sender that has waited for long gets its buffers back unasked.
    void wait(coll::net::direction /*way*/, std::chrono::microseconds limit) {
      if (limit > std::chrono::milliseconds(10)) set_aside();
      std::this_thread::sleep_for(limit / 8);
    }

    [[nodiscard]] bool closed() const {
      const std::lock_guard lock(in_->mutex);
      return in_->is_writer_gone && in_->pieces.empty();
    }

    [[nodiscard]] static std::size_t zero_copy_threshold() { return 0; }

    /// It refuses some buffers, so that often only one end of a message goes in place.
    static bool try_register(std::span<const std::byte> buffer) {
      return reinterpret_cast<std::uintptr_t>(buffer.data()) / 16 % 7 != 0;
    }

    void revoke() noexcept {
      set_aside();
      const std::lock_guard lock(in_->mutex);
      in_->target = {};
    }

   private:
    static constexpr std::size_t capacity = 700'001;
    static constexpr std::size_t longest_delivery = 50'003;

    static void scribble(const pipe& into) {
      if (!into.target.empty()) into.target.front() = into.target.back() = std::byte{0xEE};
    }

    static void keep_copy(piece& one) {
      if (!one.copy.empty()) return;
      one.copy.assign(one.rest.begin(), one.rest.end());
      one.rest = one.copy;
    }

    std::size_t add(std::span<const std::byte> head, std::span<const std::byte> body,
                    bool in_place) {
      const std::lock_guard lock(out_->mutex);
      const std::size_t before = out_->bytes;
      const auto push = [&](std::span<const std::byte> bytes, bool copies) {
        bytes = bytes.first(std::min(bytes.size(), capacity - out_->bytes));
        if (bytes.empty()) return;
        out_->bytes += bytes.size();
        out_->pieces.push_back({bytes, {}});
        if (copies) keep_copy(out_->pieces.back());
      };
      push(head, true);
      push(body, !in_place);
      return out_->bytes - before;
    }

    std::size_t take(std::span<std::byte> into) {
      if (in_->pieces.empty()) return 0;
      std::span<const std::byte>& next = in_->pieces.front().rest;
      const std::size_t count = std::min({into.size(), next.size(), longest_delivery});
      std::ranges::copy(next.first(count), into.begin());
      in_->bytes -= count;
      next = next.subspan(count);
      if (next.empty()) in_->pieces.pop_front();
      return count;
    }

    void set_aside() {
      const std::lock_guard lock(out_->mutex);
      std::ranges::for_each(out_->pieces, keep_copy);
    }

    std::shared_ptr<pipe> out_;
    std::shared_ptr<pipe> in_;
  };

  explicit lazy(coll::net::setup& job) : pipes_(job) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return link(pipes_.between(peer, channel), pipes_.rank() < peer);
  }

 private:
  shared_pipes<pipe_pair> pipes_;
};

static_assert(coll::net::transport<lazy> && coll::net::zero_copy_link<lazy::link>);

}  // namespace test
