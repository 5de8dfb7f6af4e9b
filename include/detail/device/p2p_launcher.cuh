#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "launcher.cuh"
#include "message_table.cuh"
#include "p2p_kernel.cuh"

namespace coll::detail::device {

/// Enqueues sends and receives as one kernel, in which they all progress together.
class p2p_launcher {
 public:
  p2p_launcher(context& gpu, cudaStream_t on, seconds timeout)
      : gpu_(gpu), stream_(on), timeout_(timeout) {}

  /// The messages have passed check_messages().
  void run(std::span<const posted_message> messages) {
    if (messages.empty()) return;
    const auto receive = std::ranges::find(messages, false, &posted_message::is_send);
    const posted_message& shown = receive != messages.end() ? *receive : messages.front();
    gpu_.state.claim(shown.given.made);
    const call_claim claimed(gpu_.state);
    const launcher to = showing(shown);
    if (messages.size() > most_messages) {
      to.refuse(errc::invalid_argument, concat("made a group of ", messages.size(),
                                               " sends and receives; the most is ", most_messages));
    }
    to.guard([&] {
      gpu_.messages.clear();
      for (const posted_message& each : messages) {
        if (!is_own(each)) add(each.link(), describe(each));
      }
      add_copies(messages);
      const std::span table = gpu_.messages.finish();
      to.in_turn(shown.given.made, 0, sequence::none, pieces_, table, nullptr,
                 [&](const launch_shape& grid, const kernel_call& told) {
                   device::launch<p2p_kernel>(grid, gpu_.links.for_kernels(), told,
                                              gpu_.messages.queues());
                 });
    });
  }

 private:
  [[nodiscard]] launcher showing(const posted_message& each) const {
    return {gpu_, stream_, timeout_, &each.given.made};
  }

  [[nodiscard]] bool is_own(const posted_message& each) const {
    return each.given.peer() == gpu_.state.facts().rank;
  }

  [[nodiscard]] kernel_message describe(const posted_message& each) const {
    const geometry& sizes = gpu_.links.sizes();
    const call& made = each.given.made;
    const std::size_t bytes = each.given.bytes();
    const std::uint64_t location =
        showing(each).locate(each.given.data, bytes, each.is_send ? "input" : "output");
    const std::size_t stride = message_bytes(sizes, bytes, sizes.slot_bytes, slot_alignment);
    const bool by_lines = sizes.all_direct && smaller(bytes, stride) <= sizes.line_bytes;
    return {each.given.data,
            bytes,
            each.is_send && !by_lines ? location : in_slot,
            mix(mix(made.kind->hash, made.digest), bytes),
            static_cast<std::uint32_t>(stride),
            by_lines ? 1U : 0U,
            record_of(made, timeout_)};
  }

  void add(int link, const kernel_message& message) {
    gpu_.messages.add(link, message);
    pieces_ = std::max(pieces_, divide_up(message.bytes, message.stride));
  }

  /// This rank's sends to itself meet its receives from itself, in order.
  void add_copies(std::span<const posted_message> messages) {
    const auto next = [&](auto from, bool is_send) {
      return std::find_if(from, messages.end(), [&](const posted_message& each) {
        return is_own(each) && each.is_send == is_send;
      });
    };
    auto send = next(messages.begin(), true);
    auto receive = next(messages.begin(), false);
    for (; send != messages.end() && receive != messages.end();
         send = next(send + 1, true), receive = next(receive + 1, false)) {
      kernel_message copy = describe(*receive);
      if (describe(*send).signature != copy.signature) {
        showing(*receive).refuse(
            errc::mismatch,
            "sent itself a message of another length, type or tag than it expected");
      }
      copy.location = address_of(send->given.data);
      copy.by_lines = 0;
      add(send->link(), copy);
    }
    if (send == messages.end() && receive == messages.end()) return;
    showing(send != messages.end() ? *send : *receive)
        .refuse(errc::invalid_argument,
                "named itself as a peer; device calls run one at a time, so a send to itself and "
                "its receive must be in one send_recv or one group");
  }

  context& gpu_;
  cudaStream_t stream_;
  seconds timeout_;
  std::size_t pieces_ = 0;
};

}  // namespace coll::detail::device
