#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "../base/immovable.hpp"
#include "../os/background_thread.hpp"
#include "../state/call_state.hpp"
#include "fabric.cuh"
#include "layout.cuh"
#include "runtime.cuh"

namespace coll::detail::device {

/// A device communicator's second thread, which asks CUDA what no kernel will say: which calls have
/// begun, when none has stalled; and whether a kernel of the program's has broken the device.
/// A CUDA call can wait behind any other thread's, so nothing that ends a wait is done here.
class inspector : immovable {
 public:
  inspector(const call_state& state, const fabric& links)
      : state_(state),
        device_(links.device()),
        stream_(links.side_stream().get()),
        log_(links.for_kernels().log),
        status_(links.status()) {
    check(cudaEventRecordWithFlags(probe_.get(), stream_, cudaEventRecordDefault),
          "cudaEventRecordWithFlags");
    check(cudaEventSynchronize(probe_.get()), "cudaEventSynchronize");
    thread_.start([this] { serve(); });
  }

  ~inspector() {
    {
      const std::lock_guard lock(mutex_);
      finishing_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  /// Brings the status page's snapshot up to date, if that takes no more than a moment.
  void refresh() {
    std::unique_lock lock(mutex_);
    const std::uint64_t wanted = ++requests_;
    changed_.notify_all();
    if (is_slow_) return;
    is_slow_ = !changed_.wait_for(lock, longest_wait, [&] { return answers_ >= wanted; });
  }

 private:
  static constexpr std::chrono::milliseconds look_interval{100};
  static constexpr std::chrono::milliseconds longest_wait{50};

  void serve() {
    const relaxed_capture_scope beside_captures;
    succeeded(cudaSetDevice(device_));
    std::unique_lock lock(mutex_);
    while (!finishing_) {
      const std::uint64_t wanted = requests_;
      const bool is_asked = answers_ != wanted;
      lock.unlock();
      look(is_asked);
      lock.lock();
      answers_ = wanted;
      is_slow_ = false;
      changed_.notify_all();
      changed_.wait_for(lock, look_interval, [&] { return finishing_ || answers_ != requests_; });
    }
  }

  void look(bool fetches_log) {
    // After a fault in any kernel, every call of the runtime gives that error.
    const cudaError_t result = cudaEventQuery(probe_.get());
    if (succeeded(result)) {
      if (fetches_log) fetch_log();
    } else if (result != cudaErrorCudartUnloading && load_acquire(status_.stop) == 0) {
      state_.report_own_fault(errc::cuda, concat("has a GPU that an earlier kernel left unusable: ",
                                                 cudaGetErrorString(result)));
    }
  }

  void fetch_log() const {
    succeeded(cudaMemcpyAsync(&status_.snapshot, &log_->entries, sizeof(call_log),
                              cudaMemcpyDeviceToHost, stream_));
    succeeded(cudaStreamSynchronize(stream_));
  }

  const call_state& state_;
  int device_;
  cudaStream_t stream_;
  device_log* log_;
  status_page& status_;
  event probe_ = make_event();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t requests_ = 0;
  std::uint64_t answers_ = 0;
  bool is_slow_ = false;  ///< The latest request has not been answered in time.
  bool finishing_ = false;
  background_thread thread_;
};

}  // namespace coll::detail::device
