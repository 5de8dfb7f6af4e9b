#pragma once

/// @file
/// Calls on buffers in GPU memory. It includes `<coll/collectives.hpp>`, and no Asio.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>

#include "../detail/device/executor.cuh"
#include "../detail/device/registration.cuh"
#include "collectives.hpp"
#include "device_options.hpp"

namespace coll {

/// The ranks of a communicator, each with a GPU: the counterpart of `ncclComm_t`.
///
/// A call that takes buffers runs on the GPU when its first argument is `gpu.on(stream)`. Such a
/// call only enqueues work, and its output is unverified until `synchronize` or `check` has
/// returned. The calls have a sequence of their own, apart from the host communicator's, and run
/// one at a time in the order made, whatever their streams.
///
/// @code{.cpp}
/// coll::device_communicator gpu{comm};     // after cudaSetDevice
/// coll::all_reduce(gpu.on(stream), data);  // a span of device memory
/// gpu.synchronize(stream);                 // throws if the call failed
/// @endcode
///
/// Buffers are spans or `thrust::device_vector` objects in device, managed, stream-ordered or
/// pinned memory. An operator of your own must be a struct whose call is marked `COLL_HOST_DEVICE`.
/// There may be at most 256 ranks.
///
/// It can be moved but not copied. The destructor waits for this rank's own calls to end. Graphs
/// that hold its calls must not be launched after that.
class device_communicator {
 public:
  /// Binds this rank to the calling thread's current device, and opens the links between the GPUs.
  ///
  /// It is collective over `comm`. Several ranks may share a device.
  ///
  /// @param comm   The ranks. They keep their numbers.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  `errc::cuda` on every rank if any has no driver or no device, and
  ///     `errc::invalid_argument` for a bad setting or over 256 ranks. After those `comm` remains
  ///     usable; any other failure fails `comm` too.
  explicit device_communicator(communicator& comm,
                               std::source_location where = std::source_location::current())
      : device_communicator(comm, device_options{}, where) {}

  /// The same, with settings.
  ///
  /// @param comm   The ranks. They keep their numbers.
  /// @param given  Settings, each of which wins over its environment variable.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  As above.
  template <class = void>
  device_communicator(communicator& comm, const device_options& given,
                      std::source_location where = std::source_location::current())
      : context_(detail::device::context::make(
            comm, [&] { return detail::device::read_device_settings(given); }, where)) {}

  /// Returns this rank's number, which is the same as in the host communicator.
  [[nodiscard]] int rank() const { return context().state.facts().rank; }

  /// Returns the number of ranks.
  [[nodiscard]] int size() const { return context().state.facts().size; }

  /// Makes a call run on the GPU, in the order of a stream.
  ///
  /// @param stream  A stream of this rank's device. It may be capturing a graph. Ranks that are
  ///                threads and share a GPU each need a non-blocking stream of their own.
  /// @return An executor, to pass as a call's first argument. It has `within(deadline)`,
  ///     `with(algorithm)`, `rank()` and `size()` as a `coll::communicator` does, but no `async()`.
  ///     It must not outlive this object. Its `group(body)` calls `body(on)`, and enqueues the
  ///     sends and receives made on `on` as one call, in which they all progress together.
  [[nodiscard]] auto on(cudaStream_t stream) {
    return detail::device::executor_on_stream<>(context(), stream, context().state.facts().timeout);
  }

  /// Allocates device memory that the other ranks can read in place, so that long messages from it
  /// need no staging.
  ///
  /// It is collective, and waits for the calls before it. Ranks may ask for different counts.
  ///
  /// @tparam T  The element type. The elements are not initialised.
  /// @param count  How many elements.
  /// @param where  The caller's file and line, for error messages. Leave it out.
  /// @return The memory. It lasts until `deallocate`, or until this object is destroyed. Where
  ///     ranks are threads, the destructor leaves it to be freed with the host communicator.
  /// @throws coll::error  `errc::resource` on every rank if any has too little memory, or if there
  ///     are 256 allocated and registered buffers already. The communicator then remains usable.
  template <class T>
  [[nodiscard]] std::span<T> allocate(
      std::size_t count, std::source_location where = std::source_location::current()) {
    const std::size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    return {reinterpret_cast<T*>(detail::device::registration(context(), where).allocate(bytes)),
            count};
  }

  /// Frees memory from `allocate`. It is collective, and waits for the calls before it.
  ///
  /// @param memory  What `allocate` returned. All ranks must pass the result of the same call.
  /// @param where   The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  `errc::invalid_argument` if they do not, or if an earlier call has
  /// failed.
  template <class T, std::size_t Extent>
  void deallocate(std::span<T, Extent> memory,
                  std::source_location where = std::source_location::current()) {
    detail::device::registration(context(), where).remove(std::as_bytes(memory).data(), true);
  }

  /// Lets the other ranks read a buffer of your own in place, as if it came from `allocate`.
  ///
  /// It is collective, and waits for the calls before it. Calls may then use any part of the
  /// buffer. Do not free it until `deregister_buffer` has returned, or this object is destroyed.
  ///
  /// @param memory  Device memory. Its length may differ between ranks.
  /// @param where   The caller's file and line, for error messages. Leave it out.
  /// @return Whether every peer can read it. If not, calls still work and stage its data. It must
  ///     come from `cudaMalloc`, and no pair of ranks may need the proxy.
  /// @throws coll::error  As `allocate` does, or `errc::invalid_argument` for host memory.
  template <class T, std::size_t Extent>
  bool register_buffer(std::span<T, Extent> memory,
                       std::source_location where = std::source_location::current()) {
    return detail::device::registration(context(), where)
        .add(std::as_bytes(memory).data(), memory.size_bytes());
  }

  /// Undoes `register_buffer`. It is collective, and waits for the calls before it.
  ///
  /// @param memory  What was registered. All ranks must pass the buffer of the same call.
  /// @param where   The caller's file and line, for error messages. Leave it out.
  /// @throws coll::error  `errc::invalid_argument` if they do not, or if an earlier call has
  /// failed.
  template <class T, std::size_t Extent>
  void deregister_buffer(std::span<T, Extent> memory,
                         std::source_location where = std::source_location::current()) {
    detail::device::registration(context(), where).remove(std::as_bytes(memory).data(), false);
  }

  /// Waits for a stream, as `cudaStreamSynchronize` does, and then calls `check`.
  ///
  /// @param stream  The stream that the calls were enqueued on.
  /// @throws coll::error  If a call has failed, or with `errc::cuda` if CUDA reports an error.
  void synchronize(cudaStream_t stream) {
    const detail::device::device_scope scope(context().links.device());
    const cudaError_t result = cudaStreamSynchronize(stream);
    if (!detail::device::succeeded(result)) {
      check();  // A kernel that traps has a better reason.
      context().state.report_own_fault(
          errc::cuda, detail::concat("got an error from CUDA: ", cudaGetErrorString(result)));
    }
    check();
  }

  /// Reports a failed call without waiting, as `ncclCommGetAsyncError` does. Use it after
  /// synchronising in some other way, such as with an event.
  ///
  /// @throws coll::error  If a call has failed.
  void check() const { context().check(); }

  /// Ends the waiting kernels of every rank, which then throw `errc::aborted`.
  ///
  /// Any one rank may call it, from any thread. Aborting the communicator that this was made from
  /// does the same.
  ///
  /// @param why  The reason, which every rank's error message quotes.
  void abort(std::string_view why) {
    context().state.report_own_fault(errc::aborted, detail::concat("aborted: ", why));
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
