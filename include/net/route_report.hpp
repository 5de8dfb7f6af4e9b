#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../detail/job.hpp"
#include "../detail/settings.hpp"
#include "../detail/text.hpp"
#include "address.hpp"
#include "control.hpp"

namespace coll::detail {

/// Which transport and address each pair of ranks has, and why, for COLL_LOG=info. It goes by
/// hosts, so that it stays short.
inline std::string report_routes(const settings& given, std::string_view venue,
                                 const job_facts& facts, const std::vector<member_card>& members) {
  std::string text =
      concat("coll: ", facts.size, " ranks, started by ", given.launcher, ", met at ", venue, "\n");
  if (given.transport != "auto" && given.transport != "shm" && given.transport != "tcp") {
    return concat(text, "  every pair: the transport \"", given.transport,
                  "\", which the program names\n");
  }
  std::map<int, std::vector<int>> hosts;
  std::map<std::string, std::vector<int>> addresses;
  for (int rank = 0; rank < facts.size; ++rank) {
    const member_card& member = members[static_cast<std::size_t>(rank)];
    hosts[facts.host_of[static_cast<std::size_t>(rank)]].push_back(rank);
    addresses[concat(address(member.monitor).host_text(), ", because ", member.reason)].push_back(
        rank);
  }
  for (const auto& [leader, ranks] : hosts) {
    if (ranks.size() == 1) continue;
    text += concat("  ", name_ranks(ranks),
                   ": shm with one another, because they reach a local socket of rank ", leader,
                   " (", members[static_cast<std::size_t>(leader)].process, ")\n");
  }
  if (hosts.size() == 1) return text;
  text += given.transport == "tcp"
              ? "  every pair: tcp, because it was asked for\n"
              : "  every other pair: tcp, because they could not pass memory over a local socket\n";
  std::map<int, std::string> lines;
  for (const auto& [where, ranks] : addresses)
    lines[ranks.front()] = concat("  ", name_ranks(ranks), ": tcp at ", where, "\n");
  for (const auto& [first, line] : lines) text += line;
  return text;
}

}  // namespace coll::detail
