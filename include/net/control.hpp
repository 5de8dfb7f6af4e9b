#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../coll/error.hpp"
#include "../detail/job.hpp"
#include "../detail/ledger.hpp"
#include "wire.hpp"

// What monitors say to one another. Each frame is a `topic` and then the fields named beside it.
namespace coll::detail {

enum class topic : std::uint8_t {
  // To the hub.
  stall,      ///< testimony without its text, the rank that is waited for, roster
  complaint,  ///< complaint, roster
  testimony,  ///< testimony
  // From the hub.
  summons,  ///< a communicator's id
  verdict,  ///< a communicator's id, verdict
  // Either way: the sender is leaving, or has just joined a new hub.
  departures,  ///< vector of departure
  // Either way: how to record the sender, should its connection simply end.
  will,  ///< departure
};

struct reported_call {
  std::uint64_t number = 0;
  std::uint64_t hash = 0;
  std::string text;
  std::string location;

  static void fields(auto& self, auto& wire) {
    wire(self.number, self.hash, self.text, self.location);
  }
};

/// One rank's latest calls on one communicator, oldest first.
struct testimony {
  std::uint64_t communicator = 0;
  std::string name;
  std::vector<reported_call> calls;
  bool left = false;  ///< The rank has destroyed the communicator.
  int opening = -1;   ///< The rank to which it is waiting for a link to open.

  [[nodiscard]] std::uint64_t reached() const { return calls.empty() ? 0 : calls.back().number; }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.name, self.calls, self.left, self.opening);
  }
};

/// The job's number for each rank of a communicator, as runs: most take a few bytes at any size.
struct roster {
  struct run {
    int first = 0;
    int stride = 0;
    int count = 0;

    static void fields(auto& self, auto& wire) { wire(self.first, self.stride, self.count); }
  };
  std::vector<run> runs;

  static roster of(const std::vector<int>& members) {
    roster made;
    for (const int member : members) {
      run* const last = made.runs.empty() ? nullptr : &made.runs.back();
      if (last != nullptr && last->count == 1) last->stride = member - last->first;
      if (last != nullptr && last->first + last->count * last->stride == member) {
        ++last->count;
      } else {
        made.runs.push_back({member, 0, 1});
      }
    }
    return made;
  }

  /// Empty unless they are all ranks of a job of this size.
  [[nodiscard]] std::vector<int> members(std::size_t job_size) const {
    std::vector<int> all;
    for (const run& each : runs) {
      for (std::int64_t i = 0; i < each.count; ++i) {
        const std::int64_t member = each.first + i * each.stride;
        if (static_cast<std::size_t>(member) >= job_size || all.size() == job_size) return {};
        all.push_back(static_cast<int>(member));
      }
    }
    return all;
  }

  static void fields(auto& self, auto& wire) { wire(self.runs); }
};

inline testimony testify(const ledger& book, bool with_text) {
  testimony told{book.id(), book.name(), {}, false, book.opening()};
  for (const recorded_call& entry : book.executed()) {
    told.calls.push_back({entry.number, entry.hash, with_text ? describe(entry.made) : "",
                          with_text ? locate(entry.made) : ""});
  }
  return told;
}

enum class fate : std::uint8_t {
  left,      ///< It said goodbye.
  died,      ///< Its connection ended without that.
  vanished,  ///< It was gone when a monitor called; nobody saw how.
};

struct departure {
  int rank = 0;
  fate how = fate::left;
  std::vector<testimony> last_words;

  static void fields(auto& self, auto& wire) { wire(self.rank, self.how, self.last_words); }
};

/// A coll::error on the wire.
struct verdict {
  errc code = errc::aborted;
  std::vector<int> ranks;
  std::string text;

  static verdict of(const error& fault) { return {fault.code(), fault.ranks(), fault.what()}; }
  [[nodiscard]] error as_error() const { return {code, ranks, text}; }

  static void fields(auto& self, auto& wire) { wire(self.code, self.ranks, self.text); }
};

/// A frame from the hub.
struct notice {
  topic about{};
  std::uint64_t communicator = 0;
  verdict found;
  std::vector<departure> gone;

  static std::optional<notice> parse(std::string_view frame) {
    wire_reader read(frame);
    notice told;
    if (!read(told.about)) return std::nullopt;
    const bool sound = (told.about == topic::summons && read(told.communicator)) ||
                       (told.about == topic::verdict && read(told.communicator, told.found)) ||
                       (told.about == topic::departures && read(told.gone)) ||
                       (told.about == topic::will && read(told.gone.emplace_back()));
    return sound ? std::optional(std::move(told)) : std::nullopt;
  }
};

/// What each rank tells the others about itself at start-up.
struct member_card {
  std::string process;  ///< "host node7, pid 4121"
  std::string monitor;  ///< The address at which it serves as hub, should its turn come.
  std::string machine;
  std::string cores;
  std::string reason;  ///< Why it has that address.

  static void fields(auto& self, auto& wire) {
    wire(self.process, self.monitor, self.machine, self.cores, self.reason);
  }
};

}  // namespace coll::detail
