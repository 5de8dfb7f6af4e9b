#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <coll/communicator.hpp>
#include <detail/state/call_state.hpp>
#include <table/names.hpp>

// All that the extension asks of CUDA. This header needs none of CUDA's, so that nvcc never reads
// Python's or nanobind's.
namespace coll::detail::device {
class context;
struct device_form;
}  // namespace coll::detail::device

namespace coll::python {

/// A `cudaStream_t`.
using stream_handle = std::uintptr_t;

/// Why this process cannot use a GPU; empty if it can.
std::string find_missing();

/// A non-blocking stream that is never destroyed. Throws coll::error.
stream_handle make_stream(int device);

/// From now on, this thread's calls of CUDA do not spoil another's capture of a graph.
void ignore_captures();

/// A collective of the device table. Both are null if it has no such call.
struct gpu_form {
  const detail::device::device_form* type = nullptr;
  const detail::call_form* form = nullptr;
};

/// A `label` that is not empty takes the operator's place in the signature. The caller holds the
/// GIL.
gpu_form find_gpu_form(compiled::collective call, compiled::element type, compiled::reduction op,
                       std::string_view label);

/// Null if the device has no such type.
const detail::call_kind* find_gpu_transfer(bool sends, compiled::element type);

/// A device communicator that takes calls from the table. It never registers the caller's memory,
/// so a buffer may come from any allocator. One thread at a time may launch.
class gpu_communicator : detail::immovable {
 public:
  struct settings {
    int device;
    int default_blocks;  ///< For when COLL_GPU_MAX_BLOCKS is not set; 0 leaves it to coll.
    /// Called on another thread. It is told whether a kernel would trap, and says if one may.
    std::function<bool(const error&, bool traps)> on_failure;
  };

  /// Collective over `ranks`.
  gpu_communicator(communicator& ranks, const settings& given);
  /// Waits for this rank's kernels.
  ~gpu_communicator();

  [[nodiscard]] detail::call_state& state() const;

  void launch(const gpu_form& call, const detail::arguments& given, stream_handle on,
              detail::seconds timeout, detail::call_site where) const;
  void launch(const detail::p2p_message& message, bool sends, stream_handle on,
              detail::seconds timeout) const;

  /// Throws if any call that has run so far has failed.
  void check() const;

 private:
  std::unique_ptr<detail::device::context> context_;
};

}  // namespace coll::python
