#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "internal.hpp"

// A stream: a worker thread, or the graph that it is capturing.
namespace stand_in {

/// A point in a stream that others can wait for.
class marker {
 public:
  void reach() {
    const std::lock_guard lock(mutex_);
    reached_ = true;
    changed_.notify_all();
  }

  bool is_reached() {
    const std::lock_guard lock(mutex_);
    return reached_;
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

struct node {
  cudaGraphNodeType type;
  std::function<void(CUstream_st&)> action;  ///< On the stream that its graph is launched on.
};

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

// Counting is relaxed, so that it orders nothing between streams.
inline constexpr std::memory_order relaxed = std::memory_order_relaxed;
inline std::atomic<int> unfinished_work;
inline std::atomic<unsigned long long> streams_made;

CUstream_st& stream_of(cudaStream_t handle);

}  // namespace stand_in

using namespace stand_in;

// NOLINTNEXTLINE(readability-identifier-naming)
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
  cudaError_t submit(const node& made) {
    if (!capturing) {
      made.action(*this);
      return cudaSuccess;
    }
    if (capturing->spoilt) return refuse(cudaErrorStreamCaptureInvalidated);
    capturing->follows[this].insert(capturing->nodes.size());
    capturing->nodes.push_back(made);
    return cudaSuccess;
  }

  cudaError_t submit_work(cudaGraphNodeType type, const std::function<void()>& work) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function owns the closure.
    return submit({type, [work](CUstream_st& on) {
                     on.push([work, at = on.device] {
                       const device_work window;
                       if (!has_faulted(at)) work();
                     });
                   }});
  }

  cudaError_t spoil(cudaError_t reason) const {
    if (capturing) capturing->spoilt = true;
    return refuse(reason);
  }

  int device = current_device();
  unsigned long long id = streams_made.fetch_add(1, relaxed);
  std::shared_ptr<capture> capturing;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> queue;
  std::thread worker{[this] { serve(); }};
};
