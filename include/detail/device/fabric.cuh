#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "../../net/cuda_ipc.cuh"
#include "device_settings.cuh"
#include "layout.cuh"
#include "p2p_kernel.cuh"
#include "proxy.cuh"
#include "runtime.cuh"
#include "setup_channel.cuh"
#include "sizing.cuh"
#include "table_cache.cuh"
#include "windows.cuh"

namespace coll::detail::device {

template <class Word>
__global__ void store_word(Word* target, Word value) {
  store_release(*target, value);
}

struct probe_kernel {
  static auto function() { return &store_word<std::uint32_t>; }
};

/// A device communicator's memory, its streams and its route to each peer. All of it is made here,
/// since allocating, freeing or creating a stream later could wait for a kernel that is waiting for
/// this rank.
class fabric {
 public:
  struct route {
    std::optional<proxy> relay;      ///< First, so that it outlasts the link that uses its memory.
    std::unique_ptr<any_link> link;  ///< Its closing is how a peer's departure shows.
    std::byte* arena = nullptr;      ///< The peer's, if kernels write to it.
    bool imports_ours = false;  ///< It is another process, and may have this rank's arena open.
    bool shares_gpu = false;    ///< It is a thread of this process, on the same GPU.
    bool said_goodbye = false;
  };

  /// Bytes of device memory for the partial results of a transform_all_reduce.
  static constexpr std::size_t scratch_bytes = 128 * kibibyte;

  /// Collective. `links` has a host link for each peer.
  fabric(const setup_channel& ranks, const call_state& state, const device_settings& settings,
         std::vector<std::unique_ptr<any_link>> links)
      : rank_(state.facts().rank), device_(current_device()), routes_(links.size()) {
    const job_facts& facts = state.facts();
    for (std::size_t peer = 0; peer < links.size(); ++peer)
      routes_[peer].link = std::move(links[peer]);
    bind_context(device_);  // So that this thread's first call need not.
    listed_kernel::load_all();
    sizes_ = choose_geometry(ranks.gather(describe_gpu(settings)), facts.hosts);
    arena_ = std::make_unique<net::cuda_ipc>(
        device_, inboxes_offset() + inbox_count() * inbox::total_bytes(sizes_));
    status_ = allocate_pinned(sizeof(status_page));
    std::memset(status_.get(), 0, sizeof(status_page));
    reset_arena();
    find_routes(ranks, facts, *state.owner());
    for_kernels_ = lay_out(settings.trap);
    install_lanes();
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
  /// For what coll enqueues by itself, in its turn among the calls.
  [[nodiscard]] const stream& own_stream() const { return stream_; }
  /// For the inspector, whose copies must not queue behind a call.
  [[nodiscard]] const stream& side_stream() const { return side_stream_; }
  [[nodiscard]] std::vector<route>& routes() { return routes_; }
  [[nodiscard]] window_list& windows() { return *windows_; }
  [[nodiscard]] std::byte* scratch() const { return own_arena() + probes_bytes; }
  [[nodiscard]] std::byte* tables() const { return scratch() + scratch_bytes; }
  [[nodiscard]] const kernel_context& for_kernels() const { return for_kernels_; }

  /// Call once no kernel is running. Freeing memory that another process has open is undefined, so
  /// if one does not close it soon, `owner` keeps it.
  void disconnect(job& owner) {
    arena_->close_imports();
    windows_->close_imports();
    constexpr std::byte goodbye{};
    for (route& each : routes_) {
      if (each.relay) each.link->revoke();  // It must be done with the proxy's memory.
      if (!each.imports_ours) {
        each.link.reset();
      } else {
        each.link->try_send({&goodbye, 1}, {});
      }
    }
    const clock::time_point limit = clock::now() + std::chrono::milliseconds(500);
    for (route& each : routes_) {
      while (each.imports_ours && !has_left(each) && clock::now() < limit)
        each.link->wait(net::direction::receive, std::chrono::milliseconds(10));
      if (each.imports_ours && !has_left(each)) {
        owner.keep(arena_->arena());
        owner.keep(windows_);
      }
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
  // An arena holds a word for each peer's probe, scratch, long tables, the log, the lanes, the
  // blocks' states, the windows' addresses, the blocks' scratch regions, and then the inboxes, by
  // sender and by block.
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
    return round_up(probes_bytes + scratch_bytes + table_memory::bytes + sizeof(device_log) +
                        lane_count() * sizeof(lane) +
                        static_cast<std::size_t>(sizes_.blocks) * sizeof(block_state) +
                        most_windows * routes_.size() * sizeof(std::byte*),
                    slot_alignment);
  }
  [[nodiscard]] inbox* inbox_in(std::byte* arena, int owner, int sender, int block) const {
    const int index = (sender < owner ? sender : sender - 1) * sizes_.blocks + block;
    return reinterpret_cast<inbox*>(arena + inboxes_offset() +
                                    static_cast<std::size_t>(index) * inbox::total_bytes(sizes_));
  }

  [[nodiscard]] kernel_context lay_out(bool traps) const {
    auto* const log = reinterpret_cast<device_log*>(tables() + table_memory::bytes);
    auto* const lanes = reinterpret_cast<lane*>(log + 1);
    auto* const states = reinterpret_cast<block_state*>(lanes + lane_count());
    auto* const windows = reinterpret_cast<std::byte**>(states + sizes_.blocks);
    return {sizes_,  rank_, traps,    lanes, states, own_arena() + layers_offset(),
            windows, log,   &status()};
  }

  gpu_facts describe_gpu(const device_settings& settings) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device_), "cudaGetDeviceProperties");
    threads_ = std::min(int{most_threads}, properties.maxThreadsPerMultiProcessor / 2);
    // No kernel needs more shared memory or barriers than this one.
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &resident, reinterpret_cast<const void*>(p2p_kernel::function()), threads_, 0),
          "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
    return {properties.uuid,
            std::min(resident, int{blocks_per_processor}) * properties.multiProcessorCount,
            settings.max_blocks, settings.line_bytes};
  }

  void reset_arena() const {
    check(cudaMemsetAsync(own_arena(), 0, layers_offset(), stream_.get()), "cudaMemsetAsync");
    for (std::size_t index = 0; index < inbox_count(); ++index) {
      check(cudaMemsetAsync(own_arena() + inboxes_offset() + index * inbox::total_bytes(sizes_),
                            0xFF, inbox::head_bytes(sizes_), stream_.get()),
            "cudaMemsetAsync");
    }
    check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
  }

  /// Peer access can be advertised and yet broken. So each rank has a kernel write a known word to
  /// each arena that it could open, and a pair goes direct only if both words arrived.
  void find_routes(const setup_channel& ranks, const job_facts& facts, job& owner) {
    const auto me = static_cast<std::size_t>(rank_);
    const std::size_t size = routes_.size();
    const auto addresses = ranks.gather(arena_->own_address());
    for (std::size_t peer = 0; peer < size; ++peer) {
      if (peer == me) continue;
      const bool is_thread = arena_->is_own_process(addresses[peer]);
      shares_process_ |= is_thread;
      routes_[peer].shares_gpu = is_thread && addresses[peer].device == device_;
      shares_streams_ |= routes_[peer].shares_gpu;
      if (facts.host_of[peer] != facts.host_of[me]) continue;
      routes_[peer].arena = arena_->open(addresses[peer]);
      if (routes_[peer].arena == nullptr) continue;
      device::launch<probe_kernel>({1, 1, stream_.get()},
                                   reinterpret_cast<std::uint32_t*>(routes_[peer].arena) + me,
                                   probe(me));
    }
    check(cudaStreamSynchronize(stream_.get()), "writing to a peer's memory");
    ranks.gather(std::byte{});
    arena_->set_all_opened();

    std::vector<std::uint32_t> found(size);
    copy_now(found.data(), own_arena(), size * sizeof(std::uint32_t), stream_);
    found[me] = probe(me);
    const std::vector<std::uint32_t> seen = ranks.gather(std::span<const std::uint32_t>(found));
    const auto arrived = [&](std::size_t from, std::size_t at) {
      return seen[at * size + from] == probe(from);
    };
    sizes_.all_direct = true;
    for (std::size_t pair = 0; pair < size * size; ++pair)
      sizes_.all_direct &= arrived(pair / size, pair % size);
    for (std::size_t peer = 0; peer < size; ++peer) {
      route& to = routes_[peer];
      if (peer == me) continue;
      if (arrived(me, peer) && arrived(peer, me)) {
        to.imports_ours = !arena_->is_own_process(addresses[peer]);
      } else {
        arena_->close(std::exchange(to.arena, nullptr));
        to.relay.emplace(*to.link, me < peer, owner, sizes_);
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
    copy_now(for_kernels_.lanes, lanes.data(), lanes.size() * sizeof(lane), stream_);
  }

  int rank_;
  int device_;
  bool shares_process_ = false;
  bool shares_streams_ = false;
  int threads_ = 0;
  geometry sizes_{};
  kernel_context for_kernels_{};
  stream stream_ = make_stream();
  stream side_stream_ = make_stream();
  std::unique_ptr<net::cuda_ipc> arena_;
  pinned_memory status_;
  std::vector<route> routes_;
  std::shared_ptr<window_list> windows_ = std::make_shared<window_list>();
};

}  // namespace coll::detail::device
