#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <coll/coll.hpp>

namespace test {

/// A transport for ranks that are threads, which puts them on whatever hosts a test says: shared
/// memory within each, and TCP between them.
class placed {
 public:
  static constexpr std::string_view name = "placed";
  using link = coll::net::shm::link;

  /// A label for each rank. Set it before the job starts.
  static inline std::vector<int> hosts;

  explicit placed(coll::net::setup& job) : rank_(job.rank()), near_(job), far_(job) {}

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    return host_of(peer) == host_of(rank_) ? near_.try_open(peer, channel)
                                           : far_.try_open(peer, channel);
  }

  [[nodiscard]] static int host_of(int rank) {
    return static_cast<int>(std::ranges::find(hosts, hosts.at(static_cast<std::size_t>(rank))) -
                            hosts.begin());
  }

 private:
  int rank_;
  coll::net::shm near_;
  coll::net::tcp far_;
};

}  // namespace test
