#pragma once

#include <nccl.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include <coll/cuda.cuh>

#include "../table/device_forms.cuh"
#include "errors.hpp"

// NOLINTBEGIN(readability-identifier-naming): nccl.h names them.
struct ncclWindow {
  std::span<std::byte> memory;
};

/// What an ncclComm_t points to.
struct ncclComm {
  struct scaled_op {
    ncclDataType_t type;
    coll::compiled::scale factor;
  };

  /// Collective, on the current device.
  ncclComm(coll::communicator ranks, const coll::device_options& given)
      : options(given), host(std::move(ranks)), gpu(host, options) {}

  [[nodiscard]] coll::detail::device::context& context() const {
    return coll::detail::access::context(gpu);
  }

  void stop(std::string_view how) {
    const int rank = gpu.rank();
    context().stop({coll::errc::aborted,
                    {rank},
                    coll::detail::concat("coll: rank ", rank, " ended its communicator by ", how)});
    has_told_error = true;
  }

  coll::device_options options;
  coll::communicator host;
  coll::device_communicator gpu;
  std::map<int, scaled_op> ops;
  int next_op = ncclNumOps;
  std::list<ncclWindow> windows;
  std::uint64_t shrinks = 0;
  std::atomic<bool> has_told_error{};
};
// NOLINTEND(readability-identifier-naming)

namespace coll::nccl {

using handle = std::shared_ptr<ncclComm>;

/// The communicators that exist. A call holds on to its own, so another thread may abort it, and
/// one that has been destroyed is an error and not a crash.
class handle_table {
 public:
  /// It is never destroyed, since a program may call NCCL from its own static destructors.
  static handle_table& only() {
    static auto* const table = new handle_table;
    return *table;
  }

  ncclComm_t add(const handle& made) {
    // CUDA has been started by now, so its own handler runs after this one.
    [[maybe_unused]] static const int registered = std::atexit([] { only().end_all(); });
    const std::lock_guard lock(mutex_);
    return handles_.emplace(made.get(), made).first->first;
  }

  /// Whether the process is exiting, and every communicator has been destroyed for that.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// Null if there is none.
  handle look_up(ncclComm_t given) {
    const std::lock_guard lock(mutex_);
    const auto found = handles_.find(given);
    return found == handles_.end() ? nullptr : found->second;
  }

  handle find(ncclComm_t given) {
    handle found = look_up(given);
    require(found != nullptr, "a communicator is NULL, or has been destroyed, or is not coll's");
    return found;
  }

  /// The caller must hold the handle, so that it is not destroyed under the lock.
  void remove(const handle& held) {
    const std::lock_guard lock(mutex_);
    handles_.erase(held.get());
  }

 private:
  /// Many programs exit without destroying their communicators. The peers must still get what was
  /// sent, and no thread of coll's may outlast CUDA.
  void end_all() {
    if (coll::detail::process_id() != process_) return;  // A forked child has none of the threads.
    std::map<ncclComm_t, handle> left;
    {
      const std::lock_guard lock(mutex_);
      left.swap(handles_);
      has_ended_ = true;
    }
    for (const auto& [key, each] : left) each->stop("exiting");
  }

  int process_ = coll::detail::process_id();
  std::atomic<bool> has_ended_{};
  std::mutex mutex_;
  std::map<ncclComm_t, handle> handles_;
};

/// Calls `work()`, and turns what it throws into a result.
template <class Work>
ncclResult_t guarded_on(ncclComm& comm, const Work& work) noexcept {
  const ncclResult_t result = guarded(work, comm.context().state.facts().rank);
  if (result != ncclSuccess && comm.context().state.history().failure() != nullptr)
    comm.has_told_error = true;
  return result;
}

/// Calls `work(handle)`, likewise.
template <class Work>
ncclResult_t with_handle(ncclComm_t given, const Work& work) noexcept {
  handle found;
  const ncclResult_t result = guarded([&] { found = handle_table::only().find(given); });
  return result != ncclSuccess ? result : guarded_on(*found, [&] { work(found); });
}

inline void check_cuda(cudaError_t result, const char* what) {
  if (!detail::device::succeeded(result))
    throw refusal(ncclUnhandledCudaError, detail::concat(what, ": ", cudaGetErrorString(result)));
}

}  // namespace coll::nccl
