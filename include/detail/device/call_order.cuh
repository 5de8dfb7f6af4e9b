#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime.cuh"

namespace coll::detail::device {

/// What a call needs to know of its place in the order.
struct turn {
  bool counts_finish;  ///< For its kernel.
  bool is_captured;
};

/// Makes a communicator's calls run one at a time, in the order made, whatever their streams.
///
/// While the calls keep to one stream, that stream orders them, and each is only its launch. Its
/// blocks add to a count in device memory as they end, which a later call's stream can wait for.
/// Once the streams change, each call records an event for the next to wait for.
///
/// The host does not see a graph's replays. So in a graph the wait and the record are nodes, and
/// from then on every call uses events, unless the program has promised to order the replays
/// itself.
class call_order {
 public:
  /// Without `may_count`, every call uses events.
  call_order(std::uint32_t* finished_blocks, cudaStream_t own_stream, bool may_count,
             bool orders_graphs)
      : finished_blocks_(finished_blocks),
        own_stream_(own_stream),
        may_count_(may_count),
        orders_graphs_(orders_graphs) {}

  /// `launch(turn)` puts the call's kernels on the stream. The last of them has `blocks` blocks.
  template <class Launch>
  void enqueue(cudaStream_t on, int blocks, const Launch& launch) {
    cudaStreamCaptureStatus status{};
    unsigned long long id = 0;
    check(cudaStreamGetCaptureInfo(on, &status, &id), "cudaStreamGetCaptureInfo");
    const bool is_captured = status != cudaStreamCaptureStatusNone;
    load_new_kernels(is_captured);
    if (is_captured) return capture(on, id, launch);

    check(cudaStreamGetId(on, &id), "cudaStreamGetId");
    const bool has_moved = stream_ && *stream_ != id;
    if (has_moved) calls_until_settled_ = settling_calls;
    if (has_moved || has_graphs_) follow_last(on);
    const bool records = !may_count_ || has_graphs_ || calls_until_settled_ > 0;
    launch(turn{!records, false});
    stream_ = id;
    has_event_ = records;
    if (!records) launched_blocks_ += static_cast<std::uint32_t>(blocks);
    if (records) record(on, last_, cudaEventRecordDefault);
    calls_until_settled_ = std::max(calls_until_settled_ - 1, 0);
  }

  /// Waits for every call that has been launched.
  void drain() {
    try {
      make_event_for_last();
      succeeded(cudaEventSynchronize(last_.get()));
    } catch (const runtime_failure&) {
      return;  // The device has failed, so no kernel is running.
    }
    stream_.reset();
    calls_until_settled_ = 0;
  }

 private:
  /// Calls on one stream, after which they stop recording events.
  static constexpr int settling_calls = 16;

  template <class Launch>
  void capture(cudaStream_t on, unsigned long long id, const Launch& launch) {
    if (capture_ == id) {
      wait(on, last_captured_, cudaEventWaitDefault);
    } else if (orders_graphs_) {
      make_event_for_last();
      has_graphs_ = true;
      wait(on, last_, cudaEventWaitExternal);
    }
    launch(turn{false, true});
    if (orders_graphs_) record(on, last_, cudaEventRecordExternal);
    record(on, last_captured_, cudaEventRecordDefault);
    capture_ = id;
  }

  void follow_last(cudaStream_t on) const {
    if (has_event_) return wait(on, last_, cudaEventWaitDefault);
    await_count(on, finished_blocks_, launched_blocks_);
  }

  /// The last call's own stream may be gone by now, or be capturing.
  void make_event_for_last() {
    if (has_event_) return;
    const relaxed_capture_scope beside_capture;
    follow_last(own_stream_);
    record(own_stream_, last_, cudaEventRecordDefault);
    has_event_ = true;
  }

  static void wait(cudaStream_t on, const event& awaited, unsigned flags) {
    check(cudaStreamWaitEvent(on, awaited.get(), flags), "cudaStreamWaitEvent");
  }

  static void record(cudaStream_t on, const event& mark, unsigned flags) {
    check(cudaEventRecordWithFlags(mark.get(), on, flags), "cudaEventRecordWithFlags");
  }

  /// For a call from a shared object whose kernels were not listed when the communicator was made.
  /// With none of this rank's kernels waiting, loading them cannot deadlock.
  void load_new_kernels(bool is_captured) {
    if (std::ranges::find(loaded_, listed_kernel::newest()) != loaded_.end()) return;
    if (!is_captured) drain();
    loaded_.push_back(listed_kernel::newest());
    listed_kernel::load_all();
  }

  std::uint32_t* finished_blocks_;
  cudaStream_t own_stream_;
  bool may_count_;
  bool orders_graphs_;
  bool has_graphs_ = false;
  std::optional<unsigned long long> stream_;  ///< Of the last call, unless that has finished.
  int calls_until_settled_ = 0;
  std::uint32_t launched_blocks_ = 0;  ///< Of the calls with no event, modulo 2^32.
  bool has_event_ = true;              ///< `last_` stands for the last call.
  event last_ = make_event();
  event last_captured_ = make_event();
  std::optional<unsigned long long> capture_;
  std::vector<const listed_kernel*> loaded_{listed_kernel::newest()};
};

}  // namespace coll::detail::device
