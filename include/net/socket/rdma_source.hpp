#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "../../detail/os/socket_link.hpp"
#include "../../detail/os/standard_streams.hpp"
#include "../../detail/state/job.hpp"
#include "../transport.hpp"

// Where the built-in transports meet UCX, which they must build without.
namespace coll::detail {

/// Turns a rank's TCP links into links over RDMA. The socket has shown that the peer belongs to the
/// job; it then carries the handshake, shows the peer's death, and is the link to fall back on.
class rdma_source : immovable {
 public:
  virtual ~rdma_source() = default;

  /// Whether it takes the sockets to this peer. Both ends of a pair say the same.
  [[nodiscard]] virtual bool serves(int peer) const = 0;
  /// These two are for the monitor's thread, and do not wait.
  virtual void adopt(int peer, std::uint64_t channel, socket_link socket) = 0;
  virtual void close_channel(std::uint64_t channel) = 0;
  /// Null until the link is open. Throws std::system_error if it never will be.
  virtual std::unique_ptr<any_link> try_open(int peer, std::uint64_t channel) = 0;

  /// As job::rdma_route().
  [[nodiscard]] virtual std::string route(int peer) = 0;
  /// For COLL_LOG=info, a line for each route with its ranks. Empty if no pair has one.
  [[nodiscard]] virtual std::string describe_routes() const = 0;
};

struct rdma_request {
  std::span<const int> host_of;  ///< Ranks with equal labels need no RDMA.
  std::string_view secret;
  bool is_required;  ///< A pair that cannot have it is an error, and not a warning.
  bool warns;
};

inline void warn_of_fallback(std::string_view who, std::string_view why) {
  print_without_waiting(concat("coll: warning: ", who, " will use TCP in place of RDMA: ", why));
}

/// Collective. <net/ucx.hpp> sets it before `main`, if that header is anywhere in the program.
inline std::unique_ptr<rdma_source> (*make_rdma_source)(net::setup&, const rdma_request&) = nullptr;

}  // namespace coll::detail
