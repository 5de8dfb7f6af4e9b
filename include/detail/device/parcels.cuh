#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "exchange.cuh"
#include "layout.cuh"
#include "loops.cuh"

// The kernel of send, recv and send_recv. It uses the collectives' lanes: a device communicator
// runs one call at a time, so two ranks meet each other's calls in the order made.
namespace coll::detail::device {

/// One direction of the call. Block b takes every piece b modulo the grid.
struct kernel_parcel {
  std::byte* data;
  std::size_t bytes;
  std::size_t stride;
  std::uint64_t signature;  ///< Of the type, the tag and the length.
  int peer;                 ///< Negative if there is none.

  /// An empty parcel is one empty piece.
  [[nodiscard]] __device__ bool reaches(std::size_t done) const {
    return peer >= 0 && (done == 0 || done < bytes);
  }
};

/// Moves whichever direction is ready, so that neither waits for the other. A parcel for this rank
/// itself is only copied.
template <class Parcel>
__global__ void __launch_bounds__(most_threads, 1)
    pass_parcels(const __grid_constant__ kernel_context context,
                 const __grid_constant__ kernel_call made, Parcel outgoing, Parcel incoming) {
  __shared__ exchange post;
  if (!post.open(context, made)) return;
  const bool is_copy = outgoing.peer == context.rank;
  std::size_t sent = blockIdx.x * outgoing.stride;
  std::size_t received = blockIdx.x * incoming.stride;
  bool sound = true;
  while (sound && (outgoing.reaches(sent) || incoming.reaches(received))) {
    bool receives = incoming.reaches(received);
    if (receives && outgoing.reaches(sent) && !is_copy) {
      receives = post.has_message_first(incoming.peer, outgoing.peer);
    }
    const bool sends = !receives || is_copy;
    const Parcel& next = receives ? incoming : outgoing;
    const std::size_t done = receives ? received : sent;
    if (threadIdx.x == 0) {
      post.sign(next.signature);
      post.set_source(0, sends ? exchange::local : incoming.peer,
                      sends ? outgoing.data + done : nullptr);
      post.set_target(0, receives ? exchange::local : outgoing.peer,
                      receives ? incoming.data + done : nullptr);
    }
    const operands at =
        post.addresses(1, 1, static_cast<unsigned>(smaller(next.stride, next.bytes - done)));
    sound = post.start(at);
    if (!sound) break;
    device::copy(at);
    post.finish(at);
    if (sends) sent += gridDim.x * outgoing.stride;
    if (receives) received += gridDim.x * incoming.stride;
  }
  post.close(context, sound);
}

struct parcel_kernel {
  static auto function() { return &pass_parcels<kernel_parcel>; }
};

}  // namespace coll::detail::device
