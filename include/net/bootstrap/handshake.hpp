#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../detail/base/int_map.hpp"
#include "../../detail/base/rank_groups.hpp"
#include "../../detail/base/serialization.hpp"
#include "../../detail/base/text.hpp"
#include "../../detail/diagnosis/diagnosis.hpp"
#include "../../detail/os/socket_address.hpp"

// The frames of the start-up, and rank 0's check of what the ranks say about themselves. Nothing
// here has a socket.
namespace coll::detail {

/// Ranks that differ in this do not connect. It covers the control messages, the shared-memory
/// queue, the built-in thresholds and the costs. A Mac and Linux cannot read each other's
/// addresses, so a Mac's is 1000 more.
inline constexpr std::uint32_t protocol_version = 18 + (has_bsd_sockets ? 1000 : 0);

/// The first frame that a rank sends to rank 0. Its fields up to `process` are the same in every
/// version, so that versions that differ can say so.
struct hello {
  static constexpr std::uint32_t coll_magic = 0x6C6C6F63;  // "coll"
  /// What all ranks must agree on.
  static constexpr std::array<std::string_view, 4> terms{
      "coll's protocol version", "the size (COLL_SIZE)", "the transport (COLL_TRANSPORT)",
      "the tuning table (COLL_TUNING)"};

  std::uint32_t magic = coll_magic;
  std::uint32_t version = protocol_version;
  std::string token;
  int rank = 0;
  int size = 0;
  std::string transport;
  std::string process;
  std::string nonce;      ///< The same on all of a rank's connections, should two reach rank 0.
  unsigned families = 0;  ///< As own_families() gives them.
  std::string tuning = "none";

  static void fields(auto& self, auto& wire) {
    wire(self.magic, self.version, self.token, self.rank, self.size, self.transport, self.process,
         self.nonce, self.families, self.tuning);
  }

  /// Decodes a frame. Returns whether it is from coll, of any version.
  [[nodiscard]] bool parse(std::string_view frame) {
    magic = 0;
    return (decode(frame, *this) || version != protocol_version) && magic == coll_magic;
  }

  /// This rank's value for each of the `terms`.
  [[nodiscard]] std::array<std::string, terms.size()> values() const {
    return {concat(version), concat(size), transport, tuning};
  }
};

/// What a later frame of the start-up is. The fields named beside it follow.
enum class stage : std::uint8_t {
  round,        ///< vector of string: one text to rank 0, or everyone's from it
  failure,      ///< diagnosis
  overdue,      ///< The sender's deadline has passed, and it wants to know who is missing.
  wrong_token,  ///< The token is not this job's.
  referral,     ///< vector of string: the address of the host where rank 0 is.
};

struct stage_frame {
  stage about{};
  std::vector<std::string> texts;
  diagnosis cause;

  /// Decodes a frame. Returns whether it is well formed.
  [[nodiscard]] bool parse(std::string_view frame) {
    wire_reader read(frame);
    if (!read(about) || about > stage::referral) return false;
    if (about == stage::round || about == stage::referral) return read(texts);
    return about != stage::failure || read(cause);
  }
};

/// What each rank tells all others about itself, once they have met.
struct member_info {
  std::string process;                  ///< "host node7, pid 4121"
  std::string monitor;                  ///< The address at which its monitor listens.
  std::string machine;                  ///< As machine_id() gives it.
  std::string cores;                    ///< As affinity_mask() gives them.
  std::string reason;                   ///< Why it has that address.
  double silence = 0;                   ///< Its silence timeout, in seconds.
  std::vector<std::uint64_t> quotas{};  ///< The groups whose processor quotas it shares.
  int numa_node = -1;                   ///< As in `location`, as is the next.
  int cache = -1;
  bool prefers_long_messages = false;

  static void fields(auto& self, auto& wire) {
    wire(self.process, self.monitor, self.machine, self.cores, self.reason, self.silence,
         self.quotas, self.numa_node, self.cache, self.prefers_long_messages);
  }
};

/// Every rank's, by rank.
using member_table = int_map<int, member_info>;

/// The hellos that rank 0 has received, after its own.
using hello_list = int_map<int, hello>;

/// The first term on which the ranks differ, with every value. The majority counts as right.
template <class = void>
std::optional<diagnosis> find_disagreement(const hello_list& hellos) {
  for (std::size_t term = 0; term < hello::terms.size(); ++term) {
    rank_groups groups;
    for (const auto& [index, each] : hellos) groups[each.values()[term]].push_back(index);
    if (groups.size() == 1) continue;
    const std::vector<int>* majority = &groups[hellos.at(0).values()[term]];
    for (const auto& [value, group] : groups) {
      if (group.size() > majority->size()) majority = &group;
    }
    diagnosis found{errc::bootstrap, {}, concat("coll: ranks disagree on ", hello::terms[term])};
    std::size_t lines = 0;
    for (const auto& [value, group] : groups) {
      std::vector<int> ranks;
      for (const int index : group) {
        ranks.push_back(hellos.at(index).rank);
        if (&group != majority) found.ranks.push_back(ranks.back());
      }
      if (++lines > 8) continue;
      found.text +=
          concat("\n  ", name_ranks(sorted(ranks)), ranks.size() == 1 ? " has " : " have ", value);
      if (ranks.size() == 1) found.text += concat(" (", hellos.at(group.front()).process, ")");
    }
    found.ranks = sorted(found.ranks);
    return found;
  }
  return std::nullopt;
}

/// Why these ranks cannot make up a job, if they cannot.
template <class = void>
std::optional<diagnosis> check_hellos(const hello_list& hellos) {
  if (std::optional<diagnosis> found = find_disagreement(hellos)) return found;
  int_map<int, std::vector<std::string>> processes;
  for (const auto& [index, each] : hellos) processes[each.rank].push_back(each.process);
  diagnosis found{errc::bootstrap, {}, "coll: "};
  for (const auto& [rank, all] : processes) {
    const bool exists = rank >= 0 && rank < hellos.at(0).size;
    if (exists && all.size() == 1) continue;
    found.ranks.push_back(rank);
    if (found.ranks.size() > 8) continue;
    found.text += exists ? concat("two processes claim rank ", rank, ": (", all[0], ") and (",
                                  all[1], ")\n  ")
                         : concat("there is no rank ", rank, " (", all[0], ")\n  ");
  }
  found.text += "give each process its own COLL_RANK, and each job its own COLL_ROOT";
  return found.ranks.empty() ? std::nullopt : std::optional(found);
}

}  // namespace coll::detail
