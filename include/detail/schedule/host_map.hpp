#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "../base/bits.hpp"
#include "../base/hash.hpp"
#include "../base/immovable.hpp"
#include "../base/location.hpp"
#include "topology.hpp"

namespace coll::detail {

/// Works out a `topology` from where each rank is, and owns its tables.
class host_map : immovable {
 public:
  /// With `keep_order`, ranks share a host or a domain only if they are consecutive too, so that
  /// folding host by host folds in rank order.
  host_map(std::span<const location> places, bool keep_order) {
    std::vector<int> everyone(places.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    const source given{places, keep_order};
    tabulate(given, everyone, given.split(everyone, 0), 0);
  }

  [[nodiscard]] const topology& view() const { return view_; }

 private:
  /// Lists of positions in a group.
  using partition = std::vector<std::vector<int>>;

  /// After the labels' levels comes one that cuts more than this many ranks into about as many runs
  /// as each has ranks, so that no leader has to serve them all.
  static constexpr std::size_t longest_undivided = 32;
  static constexpr std::size_t levels = 4;

  static std::size_t index(int number) { return static_cast<std::size_t>(number); }

  struct source {
    std::span<const location> places;
    bool keep_order;

    [[nodiscard]] partition split(const std::vector<int>& group, std::size_t level) const {
      std::size_t run = longest_undivided;
      if (group.size() > run)
        for (run = 1; run * run < group.size();) ++run;
      partition found;
      std::map<int, std::size_t> with_label;
      for (std::size_t at = 0; at < group.size(); ++at) {
        const int label = level + 1 < levels ? places[index(group[at])].labels()[level]
                                             : static_cast<int>(at / run);
        std::size_t& part = with_label.try_emplace(label, found.size()).first->second;
        if (keep_order && part + 1 < found.size()) part = found.size();
        if (part == found.size()) found.emplace_back();
        found[part].push_back(static_cast<int>(at));
      }
      return found;
    }
  };

  host_map() = default;

  /// At the first level from this one on that divides the group into more than single ranks.
  const topology* divide(const source& given, const std::vector<int>& group, std::size_t level) {
    for (; level < levels && group.size() > 2; ++level) {
      const partition parts = given.split(group, level);
      if (parts.size() == 1 || parts.size() == group.size()) continue;
      host_map& inner = *inner_.emplace_back(std::unique_ptr<host_map>(new host_map));
      inner.tabulate(given, group, parts, level);
      return &inner.view_;
    }
    return nullptr;
  }

  void tabulate(const source& given, const std::vector<int>& group, const partition& hosts,
                std::size_t level) {
    const std::size_t ranks = group.size();
    std::size_t lanes = ranks;
    std::size_t largest = 0;
    for (const std::vector<int>& host : hosts) {
      lanes = smaller(lanes, host.size());
      largest = larger(largest, host.size());
    }
    view_.ranks = static_cast<int>(ranks);
    view_.hosts = static_cast<int>(hosts.size());
    view_.smallest_host = static_cast<int>(lanes);
    view_.largest_host = static_cast<int>(largest);
    view_.is_communicator = level == 0;

    table_.resize(5 * ranks + (2 * lanes + 1) * hosts.size() + 2 * largest + 4);
    int* next = table_.data();
    const auto carve = [&next](const int*& shown, std::size_t length) {
      shown = next;
      return std::exchange(next, next + length);
    };
    int* const order = carve(view_.order, 2 * ranks);
    int* const position = carve(view_.position, ranks);
    int* const host_of = carve(view_.host_of, ranks);
    int* const members = carve(view_.members, ranks);
    int* const starts = carve(view_.starts, hosts.size() + 1);
    int* const lane_starts = carve(view_.lane_starts, largest + 1);
    int* const lane_counts = carve(view_.lane_counts, largest + 1);
    int* lane_cuts = carve(view_.lane_cuts, lanes * hosts.size() + 1);
    int* lane_runners = carve(view_.lane_runners, lanes * hosts.size());

    int placed = 0;
    for (std::size_t host = 0; host < hosts.size(); ++host) {
      for (const int rank : hosts[host]) {
        view_.interleaved |= rank != placed;
        view_.digest = mix(view_.digest + host, index(rank));
        position[rank] = placed;
        host_of[rank] = static_cast<int>(host);
        members[placed] = group[index(rank)];
        order[placed++] = rank;
      }
      starts[host + 1] = placed;
    }
    placed = 0;
    for (std::size_t lane = 0; lane < largest; ++lane) {
      for (std::size_t host = 0; lane < lanes && host < hosts.size(); ++host) {
        for (std::size_t at = lane; at < hosts[host].size(); at += lanes)
          order[ranks + index(placed++)] = hosts[host][at];
        *++lane_cuts = placed;
        *lane_runners++ = group[index(hosts[host][lane])];
      }
      lane_starts[lane + 1] = placed;
      lane_counts[lane + 1] = static_cast<int>(smaller(lane + 1, lanes));
    }
    add_domains(given, level + 1);
  }

  void add_domains(const source& given, std::size_t level) {
    for (int host = 0; host < view_.hosts; ++host) {
      const std::vector<int> group(view_.members + view_.starts[host],
                                   view_.members + view_.starts[host + 1]);
      const topology* const found = domains_.emplace_back(divide(given, group, level));
      if (found == nullptr) continue;
      view_.digest = mix(view_.digest + index(host), found->digest);
      if (found->ranks == view_.largest_host) view_.largest_domains = found;
    }
    view_.domains = domains_.data();
  }

  std::vector<int> table_;
  std::vector<const topology*> domains_;
  std::vector<std::unique_ptr<host_map>> inner_;
  topology view_{};
};

}  // namespace coll::detail
