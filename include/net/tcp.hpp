#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "switchboard.hpp"
#include "transport.hpp"

namespace coll::net {

/// A TCP connection for each pair of ranks that talk.
class tcp {
 public:
  static constexpr std::string_view name = "tcp";
  using link = detail::socket_link;

  explicit tcp(setup& job) : board_(job, job.network().listen(), 0) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return board_.try_open(peer, channel);
  }

  void close_channel(std::uint64_t channel) { board_.close_channel(channel); }

 private:
  detail::switchboard board_;
};

static_assert(transport<tcp>);

}  // namespace coll::net
