#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "../../coll/annotations.hpp"
#include "../base/immovable.hpp"

namespace coll::detail {

/// Which ranks are on which host. Hosts are numbered in the order of their lowest ranks. It is a
/// view of one table.
struct topology {
  const int* table;
  int ranks;
  int hosts;
  bool interleaved;  ///< Some host's ranks are not consecutive.

  /// The ranks, host by host.
  [[nodiscard]] COLL_HOST_DEVICE const int* order() const { return table; }
  /// For each rank, where it is in order().
  [[nodiscard]] COLL_HOST_DEVICE const int* position() const { return order() + ranks; }
  [[nodiscard]] COLL_HOST_DEVICE const int* host_of() const { return position() + ranks; }
  /// Each host's lowest rank.
  [[nodiscard]] COLL_HOST_DEVICE const int* leaders() const { return host_of() + ranks; }
  /// Where each host starts in order(), and then where the last one ends.
  [[nodiscard]] COLL_HOST_DEVICE const int* starts() const { return leaders() + hosts; }
};

class host_map : immovable {
 public:
  /// Ranks with equal `labels` share a host. With `keep_order`, only if they are consecutive too,
  /// so that folding host by host folds in rank order.
  host_map(std::span<const int> labels, bool keep_order) {
    const std::size_t ranks = labels.size();
    std::vector<std::vector<int>> members;
    std::map<int, std::size_t> host_with;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      std::size_t& host = host_with.try_emplace(labels[rank], members.size()).first->second;
      if (host + 1 < members.size() && keep_order) host = members.size();
      view_.interleaved |= host + 1 < members.size();
      if (host == members.size()) members.emplace_back();
      members[host].push_back(static_cast<int>(rank));
    }

    const std::size_t hosts = members.size();
    table_.resize(3 * ranks + 2 * hosts + 1);
    std::size_t next = 0;
    for (std::size_t host = 0; host < hosts; ++host) {
      for (const int rank : members[host]) {
        table_[ranks + static_cast<std::size_t>(rank)] = static_cast<int>(next);
        table_[2 * ranks + static_cast<std::size_t>(rank)] = static_cast<int>(host);
        table_[next++] = rank;
      }
      table_[3 * ranks + host] = members[host].front();
      table_[3 * ranks + hosts + host + 1] = static_cast<int>(next);
    }
    view_ = {table_.data(), static_cast<int>(ranks), static_cast<int>(hosts), view_.interleaved};
  }

  [[nodiscard]] const topology& view() const { return view_; }
  [[nodiscard]] std::span<const int> table() const { return table_; }

 private:
  std::vector<int> table_;
  topology view_{};
};

}  // namespace coll::detail
