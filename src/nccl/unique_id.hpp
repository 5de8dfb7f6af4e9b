#pragma once

#include <array>
#include <cstdint>
#include <string>

#include <coll/communicator.hpp>

// NCCL's way for ranks to meet. The process that makes an id listens, and passes on the two
// all-gathers that coll::connect_through needs. It need not be one of the ranks.
namespace coll::nccl {

using id_bytes = std::array<char, 128>;

/// Starts a thread that serves one communicator. With `is_local`, only this host can reach it.
/// Throws coll::error.
id_bytes make_unique_id(bool is_local);

/// Collective. Throws coll::error.
communicator connect_by_id(const id_bytes& id, int rank, int size);

/// What an id says.
struct id_fields {
  static constexpr std::uint32_t known_magic = 0x6C6C6F63;  // "coll"

  std::uint32_t magic = 0;
  std::uint64_t network_stack = 0;  ///< Ranks in the same one use loopback.
  std::uint16_t port = 0;
  std::string token;
  std::string hosts;  ///< Numeric addresses, each followed by a blank.

  static void fields(auto& self, auto& wire) {
    wire(self.magic, self.network_stack, self.port, self.token, self.hosts);
  }
};

/// A rank's part in one all-gather. The answer is a diagnosis, which has no text if all is well,
/// and the blocks end to end.
struct contribution {
  int rank = -1;
  int size = 0;
  std::int64_t timeout_ms = 0;
  std::string block;

  static void fields(auto& self, auto& wire) {
    wire(self.rank, self.size, self.timeout_ms, self.block);
  }
};

}  // namespace coll::nccl
