#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "../../net/cuda_ipc.cuh"
#include "../../net/device_proxy.cuh"
#include "exchange.cuh"
#include "layout.cuh"
#include "meeting.cuh"
#include "runtime.cuh"

namespace coll::detail::device {

template <class Word>
__global__ void store_word(Word* target, Word value) {
  shared_word<Word>(*target).store(value, cuda::memory_order_release);
}

struct probe_kernel {
  static auto function() { return &store_word<std::uint32_t>; }
};

/// A device communicator's memory and its route to each peer. All of it is allocated here, since
/// allocating or freeing later could wait for a kernel that is waiting for this rank.
class fabric {
 public:
  struct route {
    std::unique_ptr<any_link> link;  ///< Its closing is how a peer's departure shows.
    std::byte* arena = nullptr;      ///< The peer's, if kernels write to it.
    bool imports_ours = false;  ///< It is another process, and may have this rank's arena open.
    bool said_goodbye = false;
    std::optional<proxy> relay;
  };

  /// Bytes of device memory for the current call: its partial results, tables or `init`.
  static constexpr std::size_t scratch_bytes = 128 * kibibyte;

  /// Collective. `links` has a host link for each peer.
  fabric(const meeting& ranks, const call_state& state,
         std::vector<std::unique_ptr<any_link>> links)
      : rank_(state.facts().rank), device_(current_device()), routes_(links.size()) {
    const job_facts& facts = state.facts();
    for (std::size_t peer = 0; peer < links.size(); ++peer)
      routes_[peer].link = std::move(links[peer]);
    agree_on_sizes(ranks, facts);
    arena_ = std::make_unique<net::cuda_ipc>(
        device_, inboxes_offset() + inbox_count() * sizes_.inbox_bytes());
    status_ = allocate_pinned(sizeof(status_page));
    std::memset(status_.get(), 0, sizeof(status_page));
    listed_kernel::load_all();
    reset_arena();
    find_routes(ranks, facts);
    install_lanes();
    for (const bool ordered : {false, true}) {
      const std::span table = state.hosts(ordered).table();
      copy_now(hosts_table(ordered), table.data(), table.size_bytes(), cudaMemcpyHostToDevice);
    }
    stream_.reset();            // It would hold one of the device's few hardware queues.
    ranks.gather(std::byte{});  // No kernel waits for a rank that is still allocating or loading.
  }

  [[nodiscard]] int device() const { return device_; }
  /// Whether another rank is a thread of this process; and whether one is on this GPU as well.
  [[nodiscard]] bool shares_process() const { return shares_process_; }
  [[nodiscard]] bool shares_streams() const { return shares_streams_; }
  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] const geometry& sizes() const { return sizes_; }
  [[nodiscard]] status_page& status() const {
    return *reinterpret_cast<status_page*>(status_.get());
  }
  [[nodiscard]] std::vector<route>& routes() { return routes_; }
  [[nodiscard]] std::byte* scratch() const { return own_arena() + probes_bytes; }
  [[nodiscard]] int* hosts_table(bool ordered) const {
    return reinterpret_cast<int*>(scratch() + scratch_bytes + (ordered ? hosts_bytes : 0));
  }

  [[nodiscard]] kernel_context for_kernels() const {
    auto* const lanes = reinterpret_cast<lane*>(scratch() + scratch_bytes + 2 * hosts_bytes);
    return {sizes_,
            rank_,
            lanes,
            reinterpret_cast<block_state*>(lanes + lane_count()),
            own_arena() + layers_offset(),
            &status()};
  }

  /// Call once no kernel is running. Freeing memory that another process has open is undefined, so
  /// if one does not close it soon, `owner` keeps it.
  void disconnect(job& owner) {
    arena_->close_imports();
    constexpr std::byte goodbye{};
    for (route& each : routes_) {
      if (!each.imports_ours) {
        each.link.reset();
      } else {
        each.link->try_send({&goodbye, 1}, {});
      }
    }
    const clock::time_point limit = clock::now() + std::chrono::milliseconds(500);
    for (route& each : routes_) {
      while (each.imports_ours && !has_left(each) && clock::now() < limit) {
        each.link->wait(net::direction::receive, std::chrono::milliseconds(10));
      }
      if (each.imports_ours && !has_left(each)) owner.keep(arena_->arena());
      each.link.reset();
    }
  }

  /// Whether the peer has destroyed its communicator, or died.
  static bool has_left(route& to) {
    std::byte goodbye{};
    if (to.imports_ours && to.link->try_receive({&goodbye, 1}, {}) != 0) to.said_goodbye = true;
    return to.said_goodbye || to.link->closed();
  }

 private:
  // An arena holds a word for each peer's probe, scratch, two tables of hosts, the lanes, the
  // blocks' states, their scratch regions, and then the inboxes, by sender and by block.
  static constexpr std::size_t hosts_bytes = 8 * sizeof(int) * most_ranks;
  static constexpr std::size_t probes_bytes = most_ranks * sizeof(std::uint32_t);

  [[nodiscard]] std::byte* own_arena() const { return arena_->arena().get(); }
  [[nodiscard]] std::size_t lane_count() const {
    return static_cast<std::size_t>(sizes_.blocks) * routes_.size();
  }
  [[nodiscard]] std::size_t inbox_count() const {
    return static_cast<std::size_t>(sizes_.blocks) * (routes_.size() - 1);
  }
  [[nodiscard]] std::size_t inboxes_offset() const {
    return layers_offset() + static_cast<std::size_t>(sizes_.blocks) * sizes_.layers_bytes();
  }
  [[nodiscard]] std::size_t layers_offset() const {
    return round_up(probes_bytes + scratch_bytes + 2 * hosts_bytes + lane_count() * sizeof(lane) +
                        static_cast<std::size_t>(sizes_.blocks) * sizeof(block_state),
                    slot_alignment);
  }
  [[nodiscard]] inbox* inbox_in(std::byte* arena, int owner, int sender, int block) const {
    const int index = (sender < owner ? sender : sender - 1) * sizes_.blocks + block;
    return reinterpret_cast<inbox*>(arena + inboxes_offset() +
                                    static_cast<std::size_t>(index) * sizes_.inbox_bytes());
  }

  /// These come from counting bytes in flight and resident blocks; they have not been tuned.
  void agree_on_sizes(const meeting& ranks, const job_facts& facts) {
    struct gpu {
      cudaUUID_t id;
      int processors;
    };
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device_), "cudaGetDeviceProperties");
    threads_ = std::min(int{most_threads}, properties.maxThreadsPerMultiProcessor / 4);
    const std::vector<gpu> gpus =
        ranks.gather(gpu{properties.uuid, properties.multiProcessorCount});

    // Blocks wait for one another, so those of all the ranks on a GPU must be resident at once.
    int blocks = facts.hosts > 1 ? 8 : 64;
    for (const gpu& each : gpus) {
      const auto sharers = std::ranges::count_if(gpus, [&](const gpu& other) {
        return std::memcmp(&each.id, &other.id, sizeof each.id) == 0;
      });
      blocks = std::min(blocks, each.processors / std::max(static_cast<int>(sharers), 2));
    }
    const int peers = std::max(facts.size - 1, 1);
    blocks = std::clamp(blocks, 1, std::max(256 / peers, 1));
    const std::size_t share =
        32 * mebibyte / static_cast<std::size_t>(blocks * peers) / inbox::slots;
    sizes_ = {facts.size, blocks, std::min(std::bit_floor(share), 256 * kibibyte), 0};
  }

  void reset_arena() const {
    check(cudaMemsetAsync(own_arena(), 0, layers_offset(), stream_.get()), "cudaMemsetAsync");
    for (std::size_t index = 0; index < inbox_count(); ++index) {
      check(cudaMemsetAsync(own_arena() + inboxes_offset() + index * sizes_.inbox_bytes(), 0xFF,
                            sizeof(inbox), stream_.get()),
            "cudaMemsetAsync");
    }
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
  }

  /// Peer access can be advertised and yet broken. So each rank has a kernel write a known word to
  /// each arena that it could open, and a pair goes direct only if both words arrived.
  void find_routes(const meeting& ranks, const job_facts& facts) {
    const auto me = static_cast<std::size_t>(rank_);
    const std::size_t size = routes_.size();
    const auto addresses = ranks.gather(arena_->own_address());
    for (std::size_t peer = 0; peer < size; ++peer) {
      if (peer == me) continue;
      const bool is_thread = arena_->is_own_process(addresses[peer]);
      shares_process_ |= is_thread;
      shares_streams_ |= is_thread && addresses[peer].device == device_;
      if (facts.host_of[peer] != facts.host_of[me]) continue;
      routes_[peer].arena = arena_->open(addresses[peer]);
      if (routes_[peer].arena == nullptr) continue;
      device::launch<probe_kernel>(1, 1, stream_.get(),
                                   reinterpret_cast<std::uint32_t*>(routes_[peer].arena) + me,
                                   probe(me));
    }
    check(cudaStreamSynchronize(stream_.get()), "writing to a peer's memory");
    ranks.gather(std::byte{});
    arena_->set_all_opened();

    std::vector<std::uint32_t> found(size);
    copy_now(found.data(), own_arena(), size * sizeof(std::uint32_t), cudaMemcpyDeviceToHost);
    found[me] = probe(me);
    const std::vector<std::uint32_t> seen = ranks.gather(std::span<const std::uint32_t>(found));
    const auto arrived = [&](std::size_t from, std::size_t at) {
      return seen[at * size + from] == probe(from);
    };
    bool all_direct = true;
    for (std::size_t pair = 0; pair < size * size; ++pair)
      all_direct &= arrived(pair / size, pair % size);
    if (all_direct) {
      const std::size_t share =
          exchange::staging_bytes / (size + 1) / slot_alignment * slot_alignment;
      sizes_.flagged_below = std::min(share, std::size_t{most_flagged_bytes}) + 1;
    }
    for (std::size_t peer = 0; peer < size; ++peer) {
      route& to = routes_[peer];
      if (peer == me) continue;
      if (arrived(me, peer) && arrived(peer, me)) {
        to.imports_ours = !arena_->is_own_process(addresses[peer]);
      } else {
        arena_->close(std::exchange(to.arena, nullptr));
        to.relay.emplace(*to.link, me < peer, sizes_);
      }
    }
  }

  static std::uint32_t probe(std::size_t rank) {
    return 0xC0110000U + static_cast<std::uint32_t>(rank);
  }

  void install_lanes() const {
    std::vector<lane> lanes;
    for (int block = 0; block < sizes_.blocks; ++block) {
      for (int peer = 0; peer < sizes_.ranks; ++peer) {
        const route& to = routes_[static_cast<std::size_t>(peer)];
        lane& each = lanes.emplace_back(lane{nullptr, nullptr, inbox::origin, inbox::origin});
        if (to.relay) {
          each.incoming = to.relay->incoming(block);
          each.outgoing = to.relay->outgoing(block);
        } else if (peer != rank_) {
          each.incoming = inbox_in(own_arena(), rank_, peer, block);
          each.outgoing = inbox_in(to.arena, peer, rank_, block);
        }
      }
    }
    copy_now(for_kernels().lanes, lanes.data(), lanes.size() * sizeof(lane),
             cudaMemcpyHostToDevice);
  }

  void copy_now(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
  }

  int rank_;
  int device_;
  bool shares_process_ = false;
  bool shares_streams_ = false;
  int threads_ = 0;
  geometry sizes_{};
  stream stream_ = make_stream();
  std::unique_ptr<net::cuda_ipc> arena_;
  pinned_memory status_;
  std::vector<route> routes_;
};

}  // namespace coll::detail::device
