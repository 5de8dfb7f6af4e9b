#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>

#include "../../detail/base/bits.hpp"

// How a link's stream of bytes travels in active messages.
//
// Bytes that are copied go in one eager message. Bytes sent in place go by rendezvous: the
// message says where they are, and the receiver reads them to wherever it wants them. A sender may
// be one window ahead of what its receiver has consumed, which bounds the receiver's memory.
namespace coll::detail {

struct ucx_header {
  enum class kind : std::uint16_t { data, goodbye };

  std::uint64_t key;     ///< Of the receiver. It is made from the job's secret.
  std::uint32_t credit;  ///< How much more of its window the other direction may use.
  std::uint16_t number;  ///< UCX does not promise that messages keep their order.
  kind is;
};

inline constexpr std::size_t ucx_window = mebibyte;

/// What a rendezvous takes of the window, whatever its length.
inline constexpr std::size_t ucx_rendezvous_charge = 32 * kibibyte;
inline constexpr std::size_t ucx_most_rendezvous = ucx_window / ucx_rendezvous_charge;
inline constexpr std::size_t ucx_longest_rendezvous = 256 * kibibyte;

/// So many bytes can go behind the header of a rendezvous, and come before its own in the stream.
inline constexpr std::size_t ucx_longest_head = cache_line;

/// How a sender cuts its bytes.
struct ucx_sizes {
  std::size_t longest_copied;
  std::size_t zero_copy_threshold;
  std::size_t longest_in_place;
  bool is_rdma;
};

/// A copied message fits one of UCX's receive buffers. A long message goes in two halves, so that
/// the receiver reduces one while its card reads the other. These have not been tuned on hardware.
inline constexpr ucx_sizes ucx_sizes_on_rdma{8000, 16 * kibibyte, 128 * kibibyte, true};

/// UCX's TCP copies at the receiver in any protocol that survives a failure, so a rendezvous would
/// only add a round trip. Tests put the sizes above here, to run what RDMA runs.
inline ucx_sizes ucx_sizes_on_tcp{32 * kibibyte, 16 * kibibyte, ucx_longest_rendezvous, false};

inline ucp_request_param_t ucx_host_memory(std::uint32_t flags = 0) {
  ucp_request_param_t how{};
  how.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_FLAGS;
  how.memory_type = UCS_MEMORY_TYPE_HOST;
  how.flags = flags;
  return how;
}

}  // namespace coll::detail
