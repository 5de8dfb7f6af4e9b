#pragma once

#include <mpi.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <detail/base/copy.hpp>
#include <detail/base/cpu.hpp>
#include <detail/schedule/thresholds.hpp>

#include "window.hpp"

namespace versus {

/// Moves bytes between two processes with no checks, no deadline and no matching, in each way that
/// might be the fastest.
class bare_moves {
 public:
  enum class way {
    cached,    ///< Through a ring of slots.
    streamed,  ///< The same, written past the cache.
    swapped,   ///< Through two buffers that change hands.
    refilled,  ///< The same, each read and written in one pass. It is for an exchange.
    whole,     ///< As `swapped`, in pieces that are as long as the buffers.
    followed,  ///< Through one buffer, read while it is written. The ranks must take turns to send.
    kernel,    ///< By process_vm_readv, which copies once.
    mapped     ///< Straight from the sender's buffer, which must come from allocate().
  };

  explicit bare_moves(int rank) : me_(static_cast<std::size_t>(rank)), held_(me_) {
    int word = 0;
    own().process = ::getpid();
    own().source = &word;
    MPI_Barrier(MPI_COMM_WORLD);
    int works = read_from_peer(std::as_writable_bytes(std::span(&word, 1))) ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &works, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    has_kernel_copy_ = works != 0;
  }

  [[nodiscard]] bool has_kernel_copy() const { return has_kernel_copy_; }

  /// Collective. Memory that the peer can read, which lasts until the next call.
  std::span<float> allocate(std::size_t count) {
    const std::size_t pages = count * sizeof(float) / sizeof(page) + 1;
    page* const both = &*mapped_.emplace(2 * pages);
    base_ = both->bytes;
    return {reinterpret_cast<float*>(both + me_ * pages), count};
  }

  /// Sends `in` and receives `out`, and copies `from` to `to` meanwhile. Each is empty or of one
  /// length, and the peer's `out` is as long as this rank's `in`.
  void move(way how, std::span<const std::byte> in, std::span<std::byte> out,
            std::span<const std::byte> from, std::span<std::byte> to) {
    const std::size_t bytes = std::max(in.size(), out.size());
    const auto keep =
        bytes >= shortest_streamed ? coll::detail::stream_bytes : coll::detail::copy_bytes;
    const bool is_one_way = in.empty() || out.empty();
    if (how == way::followed && is_one_way) return follow(in, out, from, to, keep);
    const bool copies_once = how == way::kernel || how == way::mapped;
    const std::size_t chunk = coll::detail::chunk_in_memory(bytes, 1);
    const std::size_t longest = how == way::whole                 ? slot
                                : is_one_way && bytes < 8 * chunk ? chunk / 4
                                                                  : chunk;
    const std::size_t piece = copies_once ? bytes : coll::detail::even_piece(bytes, longest);
    const bool refills = how == way::refilled && !is_one_way;
    for (std::size_t at = 0; at < bytes; at += piece) {
      const std::size_t length = std::min(piece, bytes - at);
      if (!in.empty() && (at == 0 || !refills)) send(how, in.subspan(at, length));
      if (copies_once) meet();
      if (!to.empty()) keep(&to[at], &from[at], length);
      if (swaps(how)) meet();
      if (swaps(how)) held_ = 1 - held_;
      if (refills && at + length < bytes) {
        const std::span next = in.subspan(at + length, std::min(piece, bytes - at - length));
        coll::detail::copy_and_refill(out.subspan(at, length), (*sides_)[held_].swapped, next,
                                      bytes >= shortest_streamed);
      } else if (!out.empty()) {
        receive(how, out.subspan(at, length), keep);
      }
      if (copies_once) meet();
    }
    coll::detail::finish_streaming();
  }

 private:
  static constexpr std::size_t slot = coll::detail::message_capacity;
  static constexpr std::size_t slots = 4;
  static constexpr std::size_t shortest_streamed = 4 << 20;

  struct alignas(4096) page {
    std::byte bytes[4096];
  };

  struct side {
    alignas(128) std::atomic<std::uint64_t> sent;
    alignas(128) std::atomic<std::uint64_t> received;
    alignas(128) std::atomic<std::uint64_t> turn;
    alignas(128) std::atomic<std::uint64_t> parts;
    const void* source;
    std::ptrdiff_t offset;
    pid_t process;
    alignas(4096) std::byte ring[slots][slot];
    std::byte swapped[slot];
    std::byte followed[slot];
  };

  side& own() { return (*sides_)[me_]; }
  side& peer() { return (*sides_)[1 - me_]; }

  static void await(const std::atomic<std::uint64_t>& count, std::uint64_t least) {
    while (count.load(std::memory_order_acquire) < least) coll::detail::pause_processor();
  }

  static bool swaps(way how) {
    return how == way::swapped || how == way::refilled || how == way::whole;
  }

  void follow(std::span<const std::byte> in, std::span<std::byte> out,
              std::span<const std::byte> from, std::span<std::byte> to, auto keep) {
    constexpr std::size_t part = 16384;
    const std::size_t bytes = std::max(in.size(), out.size());
    for (std::size_t at = 0; at < bytes; at += part) {
      const std::size_t length = std::min(part, bytes - at);
      std::byte* const place = sides_->front().followed + at % slot;
      ++parts_;
      if (in.empty()) {
        if (!to.empty()) keep(&to[at], &from[at], length);
        await(peer().parts, parts_);
        keep(&out[at], place, length);
      } else {
        if (at >= slot) await(peer().parts, parts_ - slot / part);
        coll::detail::copy_bytes(place, &in[at], length);
      }
      own().parts.store(parts_, std::memory_order_release);
      if (!in.empty() && !to.empty()) keep(&to[at], &from[at], length);
    }
    coll::detail::finish_streaming();
  }

  void meet() {
    own().turn.store(++turn_, std::memory_order_release);
    await(peer().turn, turn_);
  }

  bool read_from_peer(std::span<std::byte> out) {
    const iovec local{out.data(), out.size()}, remote{const_cast<void*>(peer().source), out.size()};
    return ::process_vm_readv(peer().process, &local, 1, &remote, 1, 0) == std::ssize(out);
  }

  void send(way how, std::span<const std::byte> in) {
    if (how == way::kernel) {
      own().source = in.data();
    } else if (how == way::mapped) {
      own().offset = in.data() - base_;
    } else if (swaps(how)) {
      coll::detail::copy_bytes((*sides_)[held_].swapped, in.data(), in.size());
    } else {
      if (sent_ >= slots) await(peer().received, sent_ - slots + 1);
      (how == way::streamed ? coll::detail::stream_bytes : coll::detail::copy_bytes)(
          own().ring[sent_ % slots], in.data(), in.size());
      coll::detail::finish_streaming();
      own().sent.store(++sent_, std::memory_order_release);
    }
  }

  void receive(way how, std::span<std::byte> out, auto keep) {
    if (how == way::kernel) {
      read_from_peer(out);
    } else if (how == way::mapped) {
      keep(out.data(), base_ + peer().offset, out.size());
    } else if (swaps(how)) {
      keep(out.data(), (*sides_)[held_].swapped, out.size());
    } else {
      await(peer().sent, received_ + 1);
      keep(out.data(), peer().ring[received_ % slots], out.size());
      own().received.store(++received_, std::memory_order_release);
    }
  }

  window<std::array<side, 2>> sides_;
  std::optional<window<page>> mapped_;
  const std::byte* base_ = nullptr;
  std::size_t me_;
  std::size_t held_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t turn_ = 0;
  std::uint64_t parts_ = 0;
  bool has_kernel_copy_ = false;
};

}  // namespace versus
