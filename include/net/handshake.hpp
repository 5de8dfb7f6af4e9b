#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../detail/text.hpp"
#include "control.hpp"
#include "posix.hpp"
#include "wire.hpp"

// The frames of the start-up, and what rank 0 makes of the ranks' claims. Nothing here has a
// socket.
namespace coll::detail {

/// The first frame that a rank sends to rank 0. Its fields up to `process` are the same in every
/// version, so that versions that differ can say so.
struct hello {
  static constexpr std::uint32_t coll_magic = 0x6C6C6F63;  // "coll"

  std::uint32_t magic = coll_magic;
  std::uint32_t version = protocol_version;
  std::string token;
  int rank = 0;
  int size = 0;
  std::string transport;
  std::string process;
  std::string nonce;      ///< The same on all of one rank's calls, should it reach rank 0 twice.
  unsigned families = 0;  ///< As own_families() gives them.
  std::string tuning = "none";

  static void fields(auto& self, auto& wire) {
    wire(self.magic, self.version, self.token, self.rank, self.size, self.transport, self.process,
         self.nonce, self.families, self.tuning);
  }

  static std::optional<hello> parse(std::string_view frame) {
    hello guest;
    guest.magic = 0;
    const bool whole = decode(frame, guest);
    if (guest.magic != coll_magic || (!whole && guest.version == protocol_version))
      return std::nullopt;
    return guest;
  }

  /// What all ranks must agree on: its name, and this rank's value.
  [[nodiscard]] std::vector<std::pair<std::string_view, std::string>> terms() const {
    return {{"coll's protocol version", as_text(version)},
            {"the size (COLL_SIZE)", as_text(size)},
            {"the transport (COLL_TRANSPORT)", transport},
            {"the tuning table (COLL_TUNING)", tuning}};
  }
};

/// Every later frame of the start-up is one of these, and then the fields named beside it.
enum class stage : std::uint8_t {
  round,      ///< vector of string: one to rank 0, everyone's from it
  failure,    ///< verdict
  impatient,  ///< The sender's deadline has passed, and it wants to know who is missing.
  foreign,    ///< The token is not this job's.
};

struct stage_frame {
  stage about{};
  std::vector<std::string> texts;
  verdict cause;

  static std::optional<stage_frame> parse(std::string_view frame) {
    wire_reader read(frame);
    stage_frame found;
    const bool sound = read(found.about) && found.about <= stage::foreign &&
                       (found.about != stage::round || read(found.texts)) &&
                       (found.about != stage::failure || read(found.cause));
    return sound ? std::optional(std::move(found)) : std::nullopt;
  }
};

/// The first frame on a link, or to a new hub or a relay.
struct greeting {
  std::string secret;
  int caller = 0;
  int callee = 0;
  std::uint64_t channel = 0;

  static void fields(auto& self, auto& wire) {
    wire(self.secret, self.caller, self.callee, self.channel);
  }

  /// Empty unless it is for `rank`, from another rank of the job that has this secret.
  static std::optional<greeting> admit(std::string_view frame, std::string_view secret, int rank,
                                       std::size_t size) {
    greeting found;
    const bool sound = decode(frame, found) && same_secret(found.secret, secret) &&
                       found.callee == rank && found.caller != rank &&
                       static_cast<std::size_t>(found.caller) < size;
    return sound ? std::optional(found) : std::nullopt;
  }
};

/// The first term on which the claims differ, with every value. The majority counts as right.
inline std::optional<verdict> find_disagreement(const std::vector<hello>& claims) {
  for (std::size_t term = 0; term < claims.front().terms().size(); ++term) {
    std::map<std::string, std::vector<const hello*>> parties;
    for (const hello& each : claims) parties[each.terms()[term].second].push_back(&each);
    if (parties.size() == 1) continue;
    const std::vector<const hello*>* majority = &parties.at(claims.front().terms()[term].second);
    for (const auto& [value, party] : parties) {
      if (party.size() > majority->size()) majority = &party;
    }
    verdict found{errc::bootstrap,
                  {},
                  concat("coll: ranks disagree on ", claims.front().terms()[term].first)};
    std::size_t lines = 0;
    for (const auto& [value, party] : parties) {
      std::vector<int> ranks;
      for (const hello* each : party) ranks.push_back(each->rank);
      std::ranges::sort(ranks);
      if (&party != majority) found.ranks.insert(found.ranks.end(), ranks.begin(), ranks.end());
      if (++lines > 8) continue;
      found.text += concat("\n  ", name_ranks(ranks), ranks.size() == 1 ? " has " : " have ", value,
                           ranks.size() == 1 ? concat(" (", party.front()->process, ")") : "");
    }
    std::ranges::sort(found.ranks);
    return found;
  }
  return std::nullopt;
}

/// What is wrong with the claims, of which the first is rank 0's own.
inline std::optional<verdict> review_claims(const std::vector<hello>& claims) {
  if (std::optional<verdict> found = find_disagreement(claims)) return found;
  std::map<int, std::vector<const hello*>> claimants;
  for (const hello& each : claims) claimants[each.rank].push_back(&each);
  verdict found{errc::bootstrap, {}, "coll: "};
  for (const auto& [rank, all] : claimants) {
    const bool exists = rank >= 0 && rank < claims.front().size;
    if (exists && all.size() == 1) continue;
    found.ranks.push_back(rank);
    if (found.ranks.size() > 8) continue;
    found.text += exists ? concat("two processes claim rank ", rank, ": (", all[0]->process,
                                  ") and (", all[1]->process, ")\n  ")
                         : concat("there is no rank ", rank, " (", all[0]->process, ")\n  ");
  }
  found.text += "give each process its own COLL_RANK, and each job its own COLL_ROOT";
  return found.ranks.empty() ? std::nullopt : std::optional(found);
}

}  // namespace coll::detail
