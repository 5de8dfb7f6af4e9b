#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../../detail/base/text.hpp"
#include "../../detail/config/settings.hpp"
#include "../../detail/os/socket_address.hpp"
#include "../../detail/state/job.hpp"
#include "../bootstrap/handshake.hpp"

namespace coll::detail {

/// Which transport and address each pair of ranks has, and why, for COLL_LOG=info. It goes by
/// hosts, so that it stays short. `rdma` is from rdma_source::describe_routes().
template <class = void>
std::string report_routes(const settings& given, std::string_view root, const job_facts& facts,
                          const member_table& members, const std::string& rdma) {
  std::string text =
      concat("coll: ", facts.size, " ranks, started by ", given.launcher, ", met at ", root, "\n");
  if (!is_built_in_transport(given.transport)) {
    return concat(text, "  every pair: the transport \"", given.transport,
                  "\", which the program names\n");
  }
  int_map<int, std::vector<int>> hosts;
  rank_groups addresses;
  for (int rank = 0; rank < facts.size; ++rank) {
    const member_info& member = members.at(rank);
    hosts[facts.host_of[static_cast<std::size_t>(rank)]].push_back(rank);
    addresses[concat(address(member.monitor).host_text(), ", because ", member.reason)].push_back(
        rank);
  }
  for (const auto& [leader, ranks] : hosts) {
    if (ranks.size() == 1) continue;
    text += concat("  ", name_ranks(ranks),
                   ": shm with one another, because they reach a local socket of rank ", leader,
                   " (", members.at(leader).process, ")\n");
  }
  if (hosts.size() == 1) return text;
  const char* const pairs = facts.hosts == facts.size ? "  every pair: " : "  every other pair: ";
  if (given.transport == "ucx") return concat(text, pairs, "ucx, because it was asked for\n", rdma);
  if (!rdma.empty()) text += concat(pairs, "ucx, unless a warning has said otherwise\n", rdma);
  text += given.transport == "tcp" ? "  every pair: tcp, because it was asked for\n"
          : !rdma.empty()
              ? "  to fall back on:\n"
              : "  every other pair: tcp, because they could not pass memory over a local socket\n";
  int_map<int, std::string> lines;
  for (const auto& [where, ranks] : addresses)
    lines[ranks.front()] = concat("  ", name_ranks(ranks), ": tcp at ", where, "\n");
  for (const auto& [first, line] : lines) text += line;
  return text;
}

}  // namespace coll::detail
