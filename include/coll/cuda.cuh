#pragma once

// Calls in device memory. It includes <coll/collectives.hpp>, and no Asio.

#include <cuda_runtime.h>

#include <memory>
#include <source_location>
#include <string_view>

#include "../detail/device/executor.cuh"
#include "collectives.hpp"

namespace coll {

/// The ranks of a communicator, each with a GPU. Its calls have a sequence of their own and run one
/// at a time, whatever their streams. A call only enqueues work: its output is unverified until
/// synchronize() or check() has returned.
///
/// Destroying it waits for this rank's own calls to end. Graphs that hold its calls must not be
/// launched after that.
class device_communicator {
 public:
  /// Collective. Binds to the calling thread's current device; several ranks may share one. If a
  /// rank has no driver or no device, all throw `errc::cuda`, and `comm` remains usable.
  explicit device_communicator(communicator& comm,
                               std::source_location where = std::source_location::current())
      : context_(detail::device::context::make(comm, where)) {}

  [[nodiscard]] int rank() const { return context().state.facts().rank; }
  [[nodiscard]] int size() const { return context().state.facts().size; }

  /// As a call's first argument. The result has `within` and `with`, as a communicator does.
  [[nodiscard]] auto on(cudaStream_t stream) {
    return detail::device::executor_on_stream<>(context(), stream, context().state.facts().timeout);
  }

  /// Waits for the stream, and then does check().
  void synchronize(cudaStream_t stream) {
    const detail::device::device_scope scope(context().links.device());
    const cudaError_t result = cudaStreamSynchronize(stream);
    if (!detail::device::succeeded(result)) {
      context().state.confess(
          errc::cuda, detail::concat("got an error from CUDA: ", cudaGetErrorString(result)));
    }
    check();
  }

  /// Throws if a call has failed. Use it after synchronising in some other way.
  void check() const { context().check(); }

  /// From any thread: ends the waiting kernels of every rank, which then throw `aborted`. Aborting
  /// the communicator that this was made from does the same.
  void abort(std::string_view why) {
    context().state.confess(errc::aborted, detail::concat("aborted: ", why));
  }

 private:
  friend struct detail::access;

  [[nodiscard]] detail::device::context& context() const {
    if (!context_) detail::refuse_moved_from();
    return *context_;
  }

  std::unique_ptr<detail::device::context> context_;
};

}  // namespace coll
