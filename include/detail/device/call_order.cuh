#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime.cuh"

namespace coll::detail::device {

/// Makes a communicator's calls run one at a time, in the order made, whatever their streams. Each
/// waits for an event that the one before recorded. In a graph the wait and the record are nodes,
/// so replays take their turn among other replays and ordinary calls.
class call_order {
 public:
  /// `launch` puts the call's kernels on the stream.
  template <class Launch>
  void enqueue(cudaStream_t on, const Launch& launch) {
    cudaStreamCaptureStatus status{};
    unsigned long long id = 0;
    check(cudaStreamGetCaptureInfo(on, &status, &id), "cudaStreamGetCaptureInfo");
    const bool captured = status != cudaStreamCaptureStatusNone;
    load_new_kernels(captured);

    if (!captured) {
      wait(on, last_, cudaEventWaitDefault);
      launch();
      return record(on, last_, cudaEventRecordDefault);
    }
    if (capture_ == id) {
      wait(on, last_captured_, cudaEventWaitDefault);
    } else {
      wait(on, last_, cudaEventWaitExternal);
    }
    launch();
    record(on, last_, cudaEventRecordExternal);
    record(on, last_captured_, cudaEventRecordDefault);
    capture_ = id;
  }

  /// Waits for every call that has been launched.
  void drain() const { succeeded(cudaEventSynchronize(last_.get())); }

 private:
  static void wait(cudaStream_t on, const event& awaited, unsigned flags) {
    check(cudaStreamWaitEvent(on, awaited.get(), flags), "cudaStreamWaitEvent");
  }

  static void record(cudaStream_t on, const event& mark, unsigned flags) {
    check(cudaEventRecordWithFlags(mark.get(), on, flags), "cudaEventRecordWithFlags");
  }

  /// For a call from a shared object whose kernels were not listed when the communicator was made.
  /// With none of this rank's kernels waiting, loading them cannot deadlock.
  void load_new_kernels(bool captured) {
    if (std::ranges::find(loaded_, listed_kernel::newest()) != loaded_.end()) return;
    if (!captured) drain();
    loaded_.push_back(listed_kernel::newest());
    listed_kernel::load_all();
  }

  event last_ = make_event();
  event last_captured_ = make_event();
  std::optional<unsigned long long> capture_;
  std::vector<const listed_kernel*> loaded_{listed_kernel::newest()};
};

}  // namespace coll::detail::device
