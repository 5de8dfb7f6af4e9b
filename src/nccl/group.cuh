#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "handle.cuh"

namespace coll::nccl {

/// The calls that a thread has made since ncclGroupStart. Outside a group each starts at once.
class group {
 public:
  static group& own() {
    thread_local group only;
    return only;
  }

  void open() { ++depth_; }

  /// With `discards`, none of the calls starts.
  ncclResult_t close(bool discards) noexcept {
    if (depth_ == 0)
      return guarded(
          [] { throw refusal(ncclInvalidUsage, "ncclGroupEnd came with no ncclGroupStart"); });
    if (--depth_ > 0) return ncclSuccess;
    group ended = std::exchange(*this, {});
    if (discards) return ncclSuccess;
    const ncclResult_t result = guarded([&] { ended.run(); });
    return result != ncclSuccess ? result : ended.result_;
  }

  /// A call that is refused within a group is also the group's error. The others still start.
  ncclResult_t note(ncclResult_t result) {
    if (depth_ > 0) keep(result);
    return result;
  }

  /// For a call that only enqueues work.
  template <class Launch>
  void add_collective(const handle& comm, const Launch& launch) {
    if (depth_ == 0) return launch();
    queue_of(comm).collectives.emplace_back(launch);
  }

  void add_message(const handle& comm, const detail::device::posted_message& message,
                   cudaStream_t on) {
    if (depth_ == 0) return launch_messages(*comm, {&message, 1}, {&on, 1});
    queue& own = queue_of(comm);
    own.messages.push_back(message);
    if (std::ranges::find(own.streams, on) == own.streams.end()) own.streams.push_back(on);
  }

  /// For a call that waits for other ranks, which may be this same thread.
  ncclResult_t add_blocking(std::function<ncclResult_t()> call) {
    if (depth_ == 0) return call();
    return note(guarded([&] { blocking_.push_back({nullptr, std::move(call)}); }));
  }

  /// The same on a communicator, whose calls keep their order.
  template <class Work>
  ncclResult_t add_blocking(ncclComm_t given, Work work) {
    if (depth_ == 0) return with_handle(given, work);
    return note(with_handle(given, [&](const handle& comm) {
      blocking_.push_back({given, [comm, work] { return guarded_on(*comm, [&] { work(comm); }); }});
    }));
  }

 private:
  struct queue {
    handle comm;
    std::vector<std::function<void()>> collectives{};
    std::vector<detail::device::posted_message> messages{};
    std::vector<cudaStream_t> streams{};  ///< Of the messages.
  };

  struct blocking_call {
    ncclComm_t comm;
    std::function<ncclResult_t()> run;
    ncclResult_t result = ncclSuccess;
  };

  queue& queue_of(const handle& comm) {
    const auto found = std::ranges::find(queues_, comm, &queue::comm);
    return found != queues_.end() ? *found : queues_.emplace_back(queue{comm});
  }

  void keep(ncclResult_t result) {
    if (result_ == ncclSuccess) result_ = result;
  }

  /// On each GPU the communicators go in the order in which the group first named them.
  /// The GPUs take turns: a launch can block while its queue is full of kernels that wait for
  /// another.
  void run() {
    std::map<int, std::vector<std::pair<ncclComm*, std::function<void()>>>> by_device;
    std::size_t longest = 0;
    for (queue& each : queues_) {
      auto& launches = by_device[each.comm->context().links.device()];
      for (std::function<void()>& launch : each.collectives)
        launches.emplace_back(each.comm.get(), std::move(launch));
      if (!each.messages.empty())
        launches.emplace_back(
            each.comm.get(), [&each] { launch_messages(*each.comm, each.messages, each.streams); });
      longest = std::max(longest, launches.size());
    }
    for (std::size_t turn = 0; turn < longest; ++turn) {
      for (const auto& [device, launches] : by_device) {
        if (turn < launches.size()) keep(guarded_on(*launches[turn].first, launches[turn].second));
      }
    }
    run_blocking();
  }

  /// A thread for each new communicator, and one for all the calls of each old one.
  void run_blocking() {
    {
      std::vector<std::jthread> threads;
      for (auto first = blocking_.begin(); first != blocking_.end(); ++first) {
        if (first->comm != nullptr &&
            std::ranges::find(blocking_, first->comm, &blocking_call::comm) != first)
          continue;
        threads.emplace_back([this, first] {
          for (auto each = first; each != blocking_.end(); ++each) {
            if (each == first || (first->comm != nullptr && each->comm == first->comm))
              each->result = each->run();
          }
        });
      }
    }
    for (const blocking_call& each : blocking_) keep(each.result);
  }

  /// One kernel, which follows the work of all the streams, and which all of them follow.
  static void launch_messages(ncclComm& comm,
                              std::span<const detail::device::posted_message> messages,
                              std::span<const cudaStream_t> streams) {
    namespace device = detail::device;
    device::context& gpu = comm.context();
    const detail::seconds timeout = gpu.state.facts().timeout;
    const auto join = [&](cudaStream_t from, cudaStream_t to) {
      device::launcher(gpu, to, timeout, &messages.front().given.made).guard([&] {
        const device::event mark = device::make_event();
        device::check(cudaEventRecordWithFlags(mark.get(), from, cudaEventRecordDefault),
                      "cudaEventRecordWithFlags");
        device::check(cudaStreamWaitEvent(to, mark.get(), cudaEventWaitDefault),
                      "cudaStreamWaitEvent");
      });
    };
    for (cudaStream_t other : streams.subspan(1)) join(other, streams.front());
    device::p2p_launcher(gpu, streams.front(), timeout).run(messages);
    for (cudaStream_t other : streams.subspan(1)) join(streams.front(), other);
  }

  int depth_ = 0;
  ncclResult_t result_ = ncclSuccess;
  std::vector<queue> queues_;
  std::vector<blocking_call> blocking_;
};

}  // namespace coll::nccl
