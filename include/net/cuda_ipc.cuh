#pragma once

/// @file
/// Direct access to other ranks' GPU memory on one host.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "../detail/base/bits.hpp"
#include "../detail/device/runtime.cuh"
#include "../detail/os/linux/process_fingerprint.hpp"
#include "../detail/state/signature.hpp"

namespace coll::net {

/// Lets kernels write into other ranks' device memory on one host.
///
/// It uses CUDA IPC between processes, and plain pointers between threads, where a handle cannot be
/// opened. Each rank has one arena, which the library allocates, since managed and stream-ordered
/// memory cannot be exported.
///
/// A `coll::device_communicator` makes one itself, and uses it for every pair of ranks that passes
/// a test at start-up. It is not an argument for `coll::connect`.
class cuda_ipc {
 public:
  /// The name of this route.
  static constexpr std::string_view name = "cuda_ipc";

  /// What another rank needs to reach this rank's arena. It can be sent as plain bytes.
  struct address {
    /// Identifies the owner's process, even across containers and forks.
    std::uint64_t process;
    /// The CUDA device that holds the arena.
    int device;
    /// Whether CUDA gave a `handle`.
    bool exported;
    /// Opens the arena from another process.
    cudaIpcMemHandle_t handle;
    /// Shares the arena with another thread. It is valid only within `process`.
    const std::weak_ptr<std::byte>* ticket;
  };

  /// Allocates this rank's arena, and exports it if CUDA can.
  ///
  /// @param device  The calling thread's current device.
  /// @param bytes   The arena's size, which is rounded up to a multiple of 2 MiB.
  cuda_ipc(int device, std::size_t bytes)
      : arena_(detail::device::allocate(detail::round_up(bytes, 2 * detail::mebibyte))),
        ticket_(std::make_unique<std::weak_ptr<std::byte>>(arena_)) {
    own_.process = process_id();
    own_.device = device;
    own_.exported = detail::device::succeeded(cudaIpcGetMemHandle(&own_.handle, arena_.get()));
    own_.ticket = ticket_.get();
  }

  /// It cannot be copied or moved.
  cuda_ipc(const cuda_ipc&) = delete;

  /// It cannot be assigned.
  cuda_ipc& operator=(const cuda_ipc&) = delete;

  /// Closes the imported arenas, and gives up this rank's share of its own and of other threads'.
  ~cuda_ipc() {
    // If start-up failed halfway, another thread may yet read the ticket: 16 bytes are let go.
    if (!all_opened_) static_cast<void>(ticket_.release());
  }

  /// Returns the address to send to the other ranks.
  [[nodiscard]] const address& own_address() const { return own_; }

  /// Returns this rank's arena, in device memory.
  [[nodiscard]] const std::shared_ptr<std::byte>& arena() const { return arena_; }

  /// Returns whether another rank is a thread of this process.
  ///
  /// @param peer  That rank's `own_address()`.
  [[nodiscard]] bool is_own_process(const address& peer) const {
    return peer.process == own_.process;
  }

  /// Makes the arena of another rank on this host accessible to this rank's kernels.
  ///
  /// Threads share ownership, so no kernel of this rank ever writes to memory that its peer has
  /// freed.
  ///
  /// @param peer  That rank's `own_address()`.
  /// @return The arena, or null if it is out of reach.
  std::byte* open(const address& peer) {
    if (is_own_process(peer)) {
      if (peer.device != own_.device && !enable_access(peer.device)) return nullptr;
      return shared_.emplace_back(peer.ticket->lock()).get();
    }
    void* mapped = nullptr;
    if (!peer.exported || !detail::device::succeeded(cudaIpcOpenMemHandle(
                              &mapped, peer.handle, cudaIpcMemLazyEnablePeerAccess))) {
      return nullptr;
    }
    return imported_.emplace_back(static_cast<std::byte*>(mapped)).get();
  }

  /// Records that every rank has returned from its last `open`, so that the destructor may free the
  /// ticket.
  void set_all_opened() { all_opened_ = true; }

  /// Unmaps an arena that was imported from another process. For a thread's it does nothing.
  ///
  /// @param opened  What `open` returned.
  void close(const std::byte* opened) {
    std::erase_if(imported_, [opened](const auto& each) { return each.get() == opened; });
  }

  /// Unmaps every arena that was imported from another process.
  void close_imports() { imported_.clear(); }

 private:
  static std::uint64_t process_id() { return detail::mix(0, detail::process_fingerprint()); }

  [[nodiscard]] bool enable_access(int other) const {
    int able = 0;
    if (!detail::device::succeeded(cudaDeviceCanAccessPeer(&able, own_.device, other)) ||
        able == 0) {
      return false;
    }
    const cudaError_t result = cudaDeviceEnablePeerAccess(other, 0);
    return detail::device::succeeded(result) || result == cudaErrorPeerAccessAlreadyEnabled;
  }

  std::shared_ptr<std::byte> arena_;
  std::unique_ptr<std::weak_ptr<std::byte>> ticket_;
  address own_{};
  bool all_opened_ = false;
  std::vector<std::shared_ptr<std::byte>> shared_;
  std::vector<detail::device::imported_memory> imported_;
};

}  // namespace coll::net
