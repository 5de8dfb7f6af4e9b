#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../../detail/base/hash.hpp"
#include "../../detail/base/int_map.hpp"
#include "../../detail/state/deadline.hpp"
#include "stream.hpp"

namespace coll::detail {

/// One rank's worker, and what it knows of the other ranks'. `mutex` guards all that uses UCX.
class ucx_peers : immovable {
 public:
  /// While a connection is coming about, cancelling may need the peer. So a stream that nobody
  /// wants is kept until UCX is done with its buffers.
  struct retire {
    ucx_peers* owner;

    void operator()(ucx_stream* stream) const noexcept {
      stream->close();
      stream->next_retired = std::move(owner->retired_);
      owner->retired_.reset(stream);
      owner->reap();
    }
  };
  using stream_ptr = std::unique_ptr<ucx_stream, retire>;

  ucx_peers(int own_rank, std::string_view secret) : rank(own_rank), salt_(mix(1, secret)) {}

  ~ucx_peers() {
    for (stopwatch waited; retired_ && waited.elapsed() < std::chrono::seconds(1); reap()) {
      if (!worker->progress()) sleep_for(std::chrono::microseconds(100));
      waited.advance(clock::now());
    }
  }

  const int rank;
  std::mutex mutex;
  std::unique_ptr<ucx_worker> worker;  ///< Null if this rank has no device.
  std::vector<std::string> addresses;  ///< Empty for a rank that has no worker.
  int_map<int, std::string> failures;  ///< The peers that UCX does not reach, and why.

  /// Frees the retired streams that UCX is done with.
  void reap() noexcept {
    for (std::unique_ptr<ucx_stream>* at = &retired_; *at;) {
      if ((*at)->has_requests(false)) {
        at = &(*at)->next_retired;
      } else {
        *at = std::move((*at)->next_retired);
      }
    }
  }

  /// For the lower rank of a pair, which numbers the pair's streams.
  std::uint32_t next_number(int peer) { return pairs_[peer].made; }

  /// The stream that the peer opens with the same number. Throws std::runtime_error.
  stream_ptr open(int peer, std::uint32_t number) {
    if (const std::string* const why = failures.find(peer)) throw std::runtime_error(*why);
    if (number >= most_streams)
      throw std::runtime_error(concat("the pair has opened ", most_streams, " links, UCX's limit"));
    // Both ends make their endpoints in the order of the numbers, so that UCX pairs the right ones.
    pair_state& pair = pairs_[peer];
    while (pair.made <= number) {
      const std::uint32_t next = pair.made++;
      pair.unused[next] =
          std::make_unique<ucx_endpoint>(*worker, addresses[static_cast<std::size_t>(peer)]);
    }
    std::unique_ptr<ucx_endpoint> endpoint = pair.unused.take(number);
    if (!endpoint) throw std::runtime_error("the peer has opened a link twice");
    return {new ucx_stream(*worker, std::move(endpoint), key(peer, rank, number),
                           key(rank, peer, number)),
            {this}};
  }

 private:
  /// UCX pairs endpoints by a 16-bit count.
  static constexpr std::uint32_t most_streams = 65'000;

  struct pair_state {
    std::uint32_t made = 0;
    int_map<std::uint32_t, std::unique_ptr<ucx_endpoint>> unused;
  };

  [[nodiscard]] std::uint64_t key(int from, int to, std::uint32_t number) const {
    return mix(mix(mix(salt_, static_cast<unsigned>(from)), static_cast<unsigned>(to)), number);
  }

  std::uint64_t salt_;
  std::unique_ptr<ucx_stream> retired_;
  int_map<int, pair_state> pairs_;
};

}  // namespace coll::detail
