// Streams, events, graphs and launches.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "internal.hpp"

namespace stand_in {
namespace {

/// A point in a stream that others can wait for.
class marker {
 public:
  void reach() {
    const std::lock_guard lock(mutex_);
    reached_ = true;
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return reached_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool reached_ = false;
};

/// What a node does to the stream that its graph is launched on.
using node = std::function<void(CUstream_st&)>;

/// Nodes run in the order captured, which is one of the orders that their edges allow. The edges
/// are kept only to see that every stream is joined.
struct capture {
  unsigned long long id = 0;
  cudaStream_t origin = nullptr;
  std::vector<node> nodes;
  std::map<cudaStream_t, std::set<std::size_t>> follows;  ///< The nodes that each stream is after.
  bool spoilt = false;
  bool ended = false;
};

thread_local std::shared_ptr<capture> own_capture;
// Counting is relaxed, so that it orders nothing between streams.
constexpr std::memory_order relaxed = std::memory_order_relaxed;
std::atomic<long> kernels_started;
std::atomic<int> kernels_running;
std::atomic<int> unfinished_work;

/// Loading a kernel waits for all running kernels, and meanwhile nothing can be launched.
void load(const void* kernel) {
  static std::mutex mutex;
  static std::set<const void*> loaded;
  const std::lock_guard lock(mutex);
  if (!loaded.insert(kernel).second) return;
  while (kernels_running > 0) ::usleep(100);
}

}  // namespace

long launches() { return kernels_started; }

void wait_for_streams() {
  while (unfinished_work > 0) ::usleep(100);
}

bool interrupts_capture() {
  if (own_capture) own_capture->spoilt = true;
  return own_capture != nullptr;
}

}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st {
  CUstream_st() = default;
  CUstream_st(const CUstream_st&) = delete;
  CUstream_st& operator=(const CUstream_st&) = delete;

  ~CUstream_st() {
    push(nullptr);
    worker.join();
  }

  void push(std::function<void()> work) {
    if (work) unfinished_work.fetch_add(1, relaxed);
    const std::lock_guard lock(mutex);
    queue.push_back(std::move(work));
    changed.notify_all();
  }

  std::shared_ptr<marker> mark() {
    auto point = std::make_shared<marker>();
    push([point] { point->reach(); });
    return point;
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [this] { return !queue.empty(); });
      const std::function<void()> work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      if (!work) return;
      work();
      unfinished_work.fetch_sub(1, std::memory_order_release);
    }
  }

  /// Now, or at each launch of the graph that is being captured.
  cudaError_t submit(const node& action) {
    if (!capturing) {
      action(*this);
      return cudaSuccess;
    }
    if (capturing->spoilt) return refuse(cudaErrorStreamCaptureInvalidated);
    capturing->follows[this].insert(capturing->nodes.size());
    capturing->nodes.push_back(action);
    return cudaSuccess;
  }

  cudaError_t submit_work(const std::function<void()>& work) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function owns the closure.
    return submit([work](CUstream_st& on) {
      on.push([work] {
        const device_work window;
        work();
      });
    });
  }

  cudaError_t spoil(cudaError_t reason) const {
    if (capturing) capturing->spoilt = true;
    return refuse(reason);
  }

  int device = current_device();
  std::shared_ptr<capture> capturing;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;
  std::thread worker{[this] { serve(); }};
};

struct CUevent_st {
  int device = current_device();
  std::shared_ptr<marker> latest;
  std::shared_ptr<capture> captured_in;  ///< If its latest record was an edge of a graph.
  std::set<std::size_t> follows;
};

struct CUgraph_st {
  std::vector<node> nodes;
};

struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace {

/// The default stream is one more stream here: coll's own are all non-blocking.
CUstream_st& stream_of(cudaStream_t handle) {
  if (handle != nullptr) return *handle;
  static thread_local CUstream_st by_default;
  return by_default;
}

}  // namespace

cudaError_t stand_in::enqueue(const cudaLaunchConfig_t& config, const void* kernel,
                              std::function<void()> body) {
  CUstream_st& on = stream_of(config.stream);
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024) {
    return refuse(cudaErrorInvalidConfiguration);
  }
  if (on.device != current_device()) return refuse(cudaErrorInvalidResourceHandle);
  load(kernel);
  const cudaError_t result = on.submit_work([config, body = std::move(body)] {
    kernels_running.fetch_add(1, relaxed);
    run_grid(config, body, static_cast<unsigned>(kernels_started.fetch_add(1, relaxed)));
    kernels_running.fetch_sub(1, relaxed);
  });
  if (pretended().launches_block && !on.capturing) on.mark()->wait();
  return result;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  *attributes = {};
  load(kernel);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  CUstream_st& on = stream_of(stream);
  if (on.capturing || interrupts_capture()) return on.spoil(cudaErrorStreamCaptureUnsupported);
  on.mark()->wait();
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  return stream_of(stream).submit_work([=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  return stream_of(stream).submit_work([=] { std::memset(to, value, bytes); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  CUstream_st& on = stream_of(stream);
  if (on.device != event->device) return refuse(cudaErrorInvalidResourceHandle);
  if (flags == cudaEventRecordExternal && !on.capturing) return refuse(cudaErrorIllegalState);
  if (on.capturing && flags != cudaEventRecordExternal) {
    event->captured_in = on.capturing;
    event->follows = on.capturing->follows[&on];
    return cudaSuccess;
  }
  return on.submit([event](CUstream_st& launched_on) {
    event->captured_in = nullptr;
    event->latest = launched_on.mark();
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  CUstream_st& on = stream_of(stream);
  if (flags == cudaEventWaitExternal) {
    if (!on.capturing) return refuse(cudaErrorIllegalState);
  } else if (event->captured_in) {
    if (event->captured_in->ended) return on.spoil(cudaErrorInvalidValue);
    if (on.capturing && on.capturing != event->captured_in)
      return on.spoil(cudaErrorStreamCaptureMerge);
    on.capturing = event->captured_in;
    on.capturing->follows[&on].insert(event->follows.begin(), event->follows.end());
    return cudaSuccess;
  } else if (on.capturing && event->latest) {
    return on.spoil(cudaErrorStreamCaptureIsolation);
  }
  return on.submit([event](CUstream_st& launched_on) {
    if (event->latest) launched_on.push([point = event->latest] { point->wait(); });
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->captured_in) return refuse(cudaErrorCapturedEvent);
  if (interrupts_capture()) return refuse(cudaErrorStreamCaptureUnsupported);
  if (event->latest) event->latest->wait();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  static std::atomic<unsigned long long> captures;
  if (stream == nullptr) return refuse(cudaErrorStreamCaptureUnsupported);
  if (stream->capturing) return refuse(cudaErrorIllegalState);
  stream->capturing = own_capture = std::make_shared<capture>();
  own_capture->id = ++captures;
  own_capture->origin = stream;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  if (!own_capture || own_capture->origin != stream) return refuse(cudaErrorIllegalState);
  const std::shared_ptr<capture> done = std::exchange(own_capture, nullptr);
  done->ended = true;
  const bool joined = done->follows[stream].size() == done->nodes.size();
  for (const auto& [member, nodes] : done->follows) member->capturing = nullptr;
  if (done->spoilt) return refuse(cudaErrorStreamCaptureInvalidated);
  if (!joined) return refuse(cudaErrorStreamCaptureUnjoined);
  *graph = new CUgraph_st{std::move(done->nodes)};
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** /*dependencies*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* /*count*/) {
  const std::shared_ptr<capture>& current = stream_of(stream).capturing;
  *status = cudaStreamCaptureStatusNone;
  if (!current) return cudaSuccess;
  *status = current->spoilt ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  if (id != nullptr) *id = current->id;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const node& each : executable->nodes) each(stream_of(stream));
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
