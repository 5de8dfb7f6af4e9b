#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "bare_loop.hpp"
#include "bare_moves.hpp"
#include "bare_tcp.hpp"
#include "workload.hpp"

namespace versus {

/// The bare loops for each call, on two ranks. A race is against the fastest.
class bare_rivals {
 public:
  explicit bare_rivals(int rank) : rank_(rank), loop_(rank), moves_(rank) {}

  std::vector<runner> of(std::string_view call, workload<float>& w) {
    if (call == "all_reduce") return sums(w);
    std::vector<runner> found;
    using enum bare_moves::way;
    for (const bare_moves::way how : {cached, streamed, swapped, whole, followed})
      found.push_back(moving(call, w, how));
    if (coll::detail::refilling_pays()) found.push_back(moving(call, w, refilled));
    if (moves_.has_kernel_copy()) found.push_back(moving(call, w, kernel));
    return found;
  }

  template <class T>
  std::vector<runner> sums(workload<T>& w) {
    std::vector<runner> found;
    const std::size_t shortest = coll::detail::chunk_in_memory(w.in.size_bytes(), 1);
    for (const std::size_t bytes : {shortest, coll::detail::message_capacity}) {
      const std::size_t chunk = bytes / sizeof(T);
      found.push_back(w.runner_for([&, chunk] { loop_.one_shot<T>(w.in, w.out, chunk); }));
      for (const bool streams : {false, true}) {
        found.push_back(
            w.runner_for([&, chunk, streams] { loop_.two_shot<T>(w.in, w.out, chunk, streams); }));
      }
    }
    return found;
  }

  /// It moves `w` to memory that the ranks share.
  runner by_mapping(std::string_view call, workload<float>& w) {
    const bool is_in_place = w.in.data() == w.out.data();
    const std::span<float> room = moves_.allocate(w.in.size() + w.out.size());
    w.out = room.last(w.out.size());
    w.in = is_in_place ? w.out : room.first(w.in.size());
    return moving(call, w, bare_moves::way::mapped);
  }

  runner by_kernel(std::string_view call, workload<float>& w) {
    if (!moves_.has_kernel_copy()) throw std::runtime_error("process_vm_readv is not allowed here");
    return moving(call, w, bare_moves::way::kernel);
  }

  std::vector<runner> over_tcp(workload<float>& w) {
    bare_tcp& link = tcp_ ? *tcp_ : tcp_.emplace(rank_);
    std::vector<runner> found;
    for (std::size_t chunk = bare_tcp::longest_chunk / 16; chunk <= bare_tcp::longest_chunk;
         chunk *= 2)
      found.push_back(w.runner_for([&, chunk] { link.one_shot(w.in, w.out, chunk); }));
    return found;
  }

 private:
  runner moving(std::string_view call, workload<float>& w, bare_moves::way how) {
    if (call.starts_with("reduce") || call == "inclusive_scan" || call == "barrier")
      throw std::invalid_argument("there is no bare loop for " + std::string(call));
    const std::span<const std::byte> in = std::as_bytes(w.in);
    const std::span<std::byte> out = std::as_writable_bytes(w.out);
    const auto own = [this](auto all) { return half(all, rank_); };
    const auto other = [this](auto all) { return half(all, 1 - rank_); };
    const auto move = [this, how](std::span<const std::byte> sent, std::span<std::byte> received,
                                  std::span<const std::byte> from = {},
                                  std::span<std::byte> to = {}) {
      moves_.move(how, sent, received, from, to);
    };
    const auto rooted = [&](auto at_root, auto elsewhere) {
      return w.runner_for([=, &w, rank = rank_] { w.root == rank ? at_root() : elsewhere(); });
    };
    const auto send = [=] { move(in, {}); };
    const auto receive = [=] { move({}, out); };
    if (call == "broadcast") return rooted(send, receive);
    if (call == "gather") return rooted([=] { move({}, other(out), in, own(out)); }, send);
    if (call == "scatter") return rooted([=] { move(other(in), {}, own(in), out); }, receive);
    if (call == "all_gather") return w.runner_for([=] { move(in, other(out), in, own(out)); });
    if (call == "all_to_all")
      return w.runner_for([=] { move(other(in), other(out), own(in), own(out)); });
    if (call == "halo") return w.runner_for([=] { move(in, out); });
    return w.runner_for([=, is_first = rank_ == 0] {
      if (is_first) send();
      receive();
      if (!is_first) send();
    });
  }

  template <class Byte>
  static std::span<Byte> half(std::span<Byte> all, int which) {
    return which == 0 ? all.first(all.size() / 2) : all.last(all.size() / 2);
  }

  int rank_;
  bare_loop loop_;
  bare_moves moves_;
  std::optional<bare_tcp> tcp_;
};

}  // namespace versus
