#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../coll/error.hpp"
#include "../../detail/base/rank_groups.hpp"
#include "../../detail/base/serialization.hpp"
#include "../../detail/os/signals.hpp"
#include "../socket/rdma_source.hpp"
#include "peers.hpp"
#include "probe.hpp"

namespace coll::detail {

/// Opens each rank's device, proves pairs of ranks, and tells the user which fall back to TCP.
class ucx_start_up {
 public:
  ucx_start_up(net::setup& job, const rdma_request& request, ucx_peers& peers)
      : job_(job), request_(request), peers_(peers) {}

  /// Collective.
  void open_devices() {
    std::string address, failure;
    try {
      const signals_blocked for_its_threads;
      const standard_descriptors_reserved reserved;
      const auto before = request_.host_of.first(static_cast<std::size_t>(peers_.rank));
      peers_.worker = std::make_unique<ucx_worker>(
          static_cast<int>(std::ranges::count(before, host(peers_.rank))));
      address = peers_.worker->address();
    } catch (const std::runtime_error& thrown) {
      failure = thrown.what();
      peers_.worker.reset();
    }
    rank_groups without;
    for (const std::string& each : job_.all_gather(encode(address, failure))) {
      require(decode(each, address, failure));
      if (!failure.empty()) without[failure].push_back(static_cast<int>(peers_.addresses.size()));
      peers_.addresses.push_back(address);
    }
    for (const auto& [why, ranks] : without) report(ranks, name_ranks(ranks), why);
  }

  [[nodiscard]] bool can_pair(int peer) const {
    return peers_.worker && host(peer) != host(peers_.rank) &&
           !peers_.addresses[static_cast<std::size_t>(peer)].empty();
  }

  /// Collective. Another thread must make the worker progress while this one is in an all-gather.
  /// Returns the ranks by their routes.
  rank_groups prove_pairs() {
    stable_list<trial> trials;
    const auto close_all = [&] {
      const std::lock_guard lock(peers_.mutex);
      trials.clear();
    };
    findings own;
    try {
      open_trials(trials, own);
      // In short rounds, so that a rank that dies meanwhile is reported at once.
      for (bool goes_on = true; is_any(goes_on);) goes_on = advance_trials(trials, own);
    } catch (...) {
      close_all();
      throw;
    }
    close_all();
    return share(own);
  }

 private:
  /// In a larger job a rank proves only the ranks that are a power of two away, which include its
  /// neighbours in a ring. Every link is proved again when it opens.
  static constexpr int most_ranks_proved_in_full = 64;

  struct trial {
    int peer;
    ucx_peers::stream_ptr stream;
    std::optional<ucx_probe> probe{};
  };

  struct findings {
    std::string route;
    std::vector<int> peers;  ///< That have failed, with their reasons.
    std::vector<std::string> reasons;

    void add(int peer, const std::string& why) {
      peers.push_back(peer);
      reasons.push_back(why);
    }
    static void fields(auto& self, auto& wire) { wire(self.route, self.peers, self.reasons); }
  };

  static void require(bool is_valid) {
    if (!is_valid) throw std::runtime_error("a malformed greeting");
  }

  [[nodiscard]] int host(int rank) const {
    return request_.host_of[static_cast<std::size_t>(rank)];
  }

  [[nodiscard]] bool is_proved_now(int peer) const {
    const int n = job_.size(), ahead = wrap(peer - peers_.rank, n);
    const auto is_power_of_two = [](int number) { return (number & (number - 1)) == 0; };
    return can_pair(peer) &&
           (n <= most_ranks_proved_in_full || is_power_of_two(ahead) || is_power_of_two(n - ahead));
  }

  bool is_any(bool own) { return std::ranges::count(job_.all_gather(own ? "y" : ""), "y") != 0; }

  void open_trials(stable_list<trial>& trials, findings& own) {
    const std::lock_guard lock(peers_.mutex);
    for (int peer = 0; peer < job_.size(); ++peer) {
      try {
        if (!is_proved_now(peer)) continue;
        ucx_peers::stream_ptr stream = peers_.open(peer, 0);
        trial& next = trials.append();
        next.peer = peer;
        next.stream = std::move(stream);
        next.probe.emplace(*next.stream);
        own.route = next.stream->route();
      } catch (const std::runtime_error& thrown) {
        own.add(peer, thrown.what());
      }
    }
  }

  /// Returns whether any goes on.
  bool advance_trials(stable_list<trial>& trials, findings& own) {
    const clock::time_point end = clock::now() + std::chrono::milliseconds(200);
    for (;; sleep_for(std::chrono::microseconds(100))) {
      const std::lock_guard lock(peers_.mutex);
      bool goes_on = false;
      for (auto& [index, each] : trials) {
        if (!each.probe) continue;
        const std::optional<std::string> outcome = each.probe->advance();
        if (outcome && !outcome->empty()) own.add(each.peer, *outcome);
        if (outcome) each.probe.reset();
        goes_on |= !outcome;
      }
      if (!goes_on || clock::now() > end) return goes_on;
    }
  }

  rank_groups share(const findings& own) {
    rank_groups routes;
    int_map<std::int64_t, std::string> failed;  // By the lower rank, and then the higher.
    const auto ranks_of = [](std::int64_t pair) {
      return std::pair(static_cast<int>(pair >> 32), static_cast<int>(pair));
    };
    int rank = 0;
    for (const std::string& text : job_.all_gather(encode(own))) {
      findings theirs;
      require(decode(text, theirs) && theirs.peers.size() == theirs.reasons.size());
      if (!theirs.route.empty()) routes[theirs.route].push_back(rank);
      for (std::size_t at = 0; at < theirs.peers.size(); ++at) {
        const int peer = theirs.peers[at];
        require(peer >= 0 && peer < job_.size());
        failed.try_emplace(std::int64_t{smaller(rank, peer)} << 32 | larger(rank, peer),
                           theirs.reasons[at]);
      }
      ++rank;
    }
    const std::lock_guard lock(peers_.mutex);
    for (const auto& [pair, why] : failed) {
      const auto [low, high] = ranks_of(pair);
      if (low == peers_.rank || high == peers_.rank)
        peers_.failures[low + high - peers_.rank] = why;
    }
    if (failed.empty()) return routes;
    const auto [low, high] = ranks_of(failed.front().key);
    report({low, high},
           concat("the pair of ranks ", low, " and ", high,
                  failed.size() > 1 ? concat(", and ", failed.size() - 1, " more,") : ""),
           failed.front().value);
    return routes;
  }

  void report(const std::vector<int>& ranks, const std::string& who, const std::string& why) const {
    if (request_.is_required) {
      throw error(errc::bootstrap, ranks,
                  concat("coll: the ucx transport was asked for, but ", who, " cannot use it: ",
                         why, "; leave COLL_TRANSPORT at auto to fall back to TCP"));
    }
    if (request_.warns && peers_.rank == 0) warn_of_fallback(who, why);
  }

  net::setup& job_;
  const rdma_request& request_;
  ucx_peers& peers_;
};

}  // namespace coll::detail
