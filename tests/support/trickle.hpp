#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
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

/// A transport between threads, written against the public concept alone, and as awkward as that
/// allows: its pipes hold far less than a message, and its first reads split the header.
class trickle {
  struct pipe {
    std::mutex mutex;
    std::vector<std::byte> bytes;
    std::atomic<bool> writer_gone{};
  };
  using pipe_pair = std::array<pipe, 2>;

 public:
  static constexpr std::string_view name = "trickle";

  class link {
   public:
    link(const std::shared_ptr<pipe_pair>& pipes, bool lower)
        : out_(&(*pipes)[lower ? 0 : 1], [pipes](pipe* mine) { mine->writer_gone = true; }),
          in_(pipes, &(*pipes)[lower ? 1 : 0]) {}

    std::size_t try_send(std::span<const std::byte> head, std::span<const std::byte> body) {
      const std::lock_guard lock(out_->mutex);
      const std::size_t before = out_->bytes.size();
      for (const std::span<const std::byte> piece : {head, body}) {
        const auto taken = piece.first(std::min(piece.size(), capacity - out_->bytes.size()));
        out_->bytes.insert(out_->bytes.end(), taken.begin(), taken.end());
      }
      return out_->bytes.size() - before;
    }

    std::size_t try_receive(std::span<std::byte> head, std::span<std::byte> body) {
      const std::span<std::byte> into =
          head.empty() ? body : head.first(std::min<std::size_t>(head.size(), 7));
      const std::lock_guard lock(in_->mutex);
      const auto count = static_cast<std::ptrdiff_t>(std::min(into.size(), in_->bytes.size()));
      std::copy_n(in_->bytes.begin(), count, into.begin());
      in_->bytes.erase(in_->bytes.begin(), in_->bytes.begin() + count);
      return static_cast<std::size_t>(count);
    }

    static void wait(coll::net::direction /*way*/, std::chrono::microseconds limit) {
      std::this_thread::sleep_for(limit / 8);
    }

    [[nodiscard]] bool closed() const { return in_->writer_gone; }

   private:
    static constexpr std::size_t capacity = 20011;

    std::shared_ptr<pipe> out_;
    std::shared_ptr<pipe> in_;
  };

  explicit trickle(coll::net::setup& job) : pipes_(job) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return link(pipes_.between(peer, channel), pipes_.rank() < peer);
  }

 private:
  shared_pipes<pipe_pair> pipes_;
};

static_assert(coll::net::transport<trickle>);
static_assert(!coll::net::mapped_transport<trickle>);

}  // namespace test
