#pragma once

#include <cuda_runtime.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "../detail/bits.hpp"
#include "../detail/device/runtime.cuh"
#include "../detail/signature.hpp"

namespace coll::net {

/// Lets kernels write into other ranks' device memory on one host: by CUDA IPC between processes,
/// and by plain pointers between threads, where a handle cannot be opened. Each rank has one arena,
/// which the library allocates, since managed and stream-ordered memory cannot be exported. A
/// `device_communicator` uses this for every pair that proves it can.
class cuda_ipc {
 public:
  static constexpr std::string_view name = "cuda_ipc";

  /// What another rank needs to reach this arena.
  struct address {
    std::uint64_t process;
    int device;
    bool exported;
    cudaIpcMemHandle_t handle;
    const std::weak_ptr<std::byte>* ticket;  ///< Good within `process` alone.
  };

  /// On the current device.
  cuda_ipc(int device, std::size_t bytes)
      : arena_(detail::device::allocate(detail::round_up(bytes, 2 * detail::mebibyte))),
        ticket_(std::make_unique<std::weak_ptr<std::byte>>(arena_)) {
    own_.process = process_id();
    own_.device = device;
    own_.exported = detail::device::succeeded(cudaIpcGetMemHandle(&own_.handle, arena_.get()));
    own_.ticket = ticket_.get();
  }
  cuda_ipc(const cuda_ipc&) = delete;
  cuda_ipc& operator=(const cuda_ipc&) = delete;

  ~cuda_ipc() {
    // If start-up failed halfway, another thread may yet read the ticket: 16 bytes are let go.
    if (!all_opened_) static_cast<void>(ticket_.release());
  }

  [[nodiscard]] const address& own_address() const { return own_; }
  [[nodiscard]] const std::shared_ptr<std::byte>& arena() const { return arena_; }
  [[nodiscard]] bool is_own_process(const address& peer) const {
    return peer.process == own_.process;
  }

  /// The arena of a rank on this host, or null if it is out of reach. Threads share ownership, so
  /// no kernel of this rank ever writes to memory that its peer has freed.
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

  /// Every rank has returned from its last open().
  void set_all_opened() { all_opened_ = true; }

  /// Undoes an open(), if it was an import.
  void close(const std::byte* opened) {
    std::erase_if(imported_, [opened](const auto& each) { return each.get() == opened; });
  }

  void close_imports() { imported_.clear(); }

 private:
  /// A pid repeats between containers, and the kernel's random bytes across a fork.
  static std::uint64_t process_id() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const std::string_view random(reinterpret_cast<const char*>(::getauxval(AT_RANDOM)), 16);
    return detail::mix(static_cast<std::uint64_t>(::getpid()), random);
  }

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
