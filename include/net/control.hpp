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
  stall,      ///< stall, roster
  complaint,  ///< complaint, roster
  testimony,  ///< testimony
  glimpse,    ///< testimony without its text
  ballot,     ///< ballot
  // From the hub.
  glance,    ///< a communicator's id: asks for a glimpse
  summons,   ///< a communicator's id
  verdict,   ///< a communicator's id, verdict
  warning,   ///< its text
  canvass,   ///< a communicator's id, and its successor's
  decision,  ///< decision
  // Either way. So is the empty frame, which is a heartbeat.
  departures,  ///< vector of departure: the sender is leaving, or has just joined a new hub
  losses,      ///< fate, roster: these are gone, and the receiver may be among them
  will,        ///< departure: how to record the sender, should its connection simply end
  incident,    ///< incident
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

/// What a rank is waiting for.
struct reported_wait {
  std::uint64_t communicator = 0;
  std::uint64_t number = 0;  ///< 0 for a point-to-point call.
  int peer = 0;              ///< In the job's numbers.
  bool background = false;
  std::string text;

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.number, self.peer, self.background, self.text);
  }
};

/// One rank's latest calls on one communicator, oldest first.
struct testimony {
  std::uint64_t communicator = 0;
  std::string name;
  std::vector<reported_call> calls;
  bool left = false;                   ///< The rank has destroyed the communicator.
  int opening = -1;                    ///< The rank to which it is waiting for a link to open.
  std::vector<reported_wait> waits{};  ///< On any communicator.

  [[nodiscard]] std::uint64_t reached() const { return calls.empty() ? 0 : calls.back().number; }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.name, self.calls, self.left, self.opening, self.waits);
  }
};

struct stall {
  testimony told;  ///< Without its text.
  int peer = 0;
  bool is_transfer = false;
  bool overdue = false;

  static void fields(auto& self, auto& wire) {
    wire(self.told, self.peer, self.is_transfer, self.overdue);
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

/// In order of how much is known.
enum class fate : std::uint8_t {
  left,      ///< It said goodbye.
  died,      ///< Its connection ended without that.
  vanished,  ///< It was gone when a monitor called; nobody saw how.
  silent,    ///< It may be alive, but has been given up.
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
  std::string history{};

  static verdict of(const error& fault) { return {fault.code(), fault.ranks(), fault.what()}; }
  [[nodiscard]] error as_error() const { return {code, ranks, text, history}; }

  static void fields(auto& self, auto& wire) {
    wire(self.code, self.ranks, self.text, self.history);
  }
};

/// What the whole job is told of a verdict.
struct incident {
  std::uint64_t communicator = 0;
  roster members;
  roster culprits;
  std::string text;

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.members, self.culprits, self.text);
  }
};

/// Where a rank stands on a `shrink`.
enum class stance : std::uint8_t { absent, left, willing, overdue, given_up };

struct ballot {
  std::uint64_t communicator = 0;
  std::uint64_t successor = 0;
  roster members;
  stance position = stance::absent;
  int accepted_from = -1;  ///< The latest hub whose proposal it has stored.
  roster accepted;

  [[nodiscard]] bool is_willing() const {
    return position == stance::willing || position == stance::overdue;
  }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.successor, self.members, self.position, self.accepted_from,
         self.accepted);
  }
};

struct decision {
  std::uint64_t successor = 0;
  bool is_final = false;
  roster survivors;
  verdict refusal;  ///< Has no text unless there is one.

  static void fields(auto& self, auto& wire) {
    wire(self.successor, self.is_final, self.survivors, self.refusal);
  }
};

/// A frame from the hub.
struct notice {
  topic about{};
  std::uint64_t communicator = 0;
  verdict found;
  std::vector<departure> gone;
  fate how{};
  roster lost;
  incident news;
  decision made;

  static std::optional<notice> parse(std::string_view frame) {
    wire_reader read(frame);
    notice told;
    if (!read(told.about)) return std::nullopt;
    const bool sound =
        (told.about == topic::summons && read(told.communicator)) ||
        (told.about == topic::glance && read(told.communicator)) ||
        (told.about == topic::verdict && read(told.communicator, told.found)) ||
        (told.about == topic::warning && read(told.found.text)) ||
        (told.about == topic::canvass && read(told.communicator, told.made.successor)) ||
        (told.about == topic::decision && read(told.made)) ||
        (told.about == topic::losses && read(told.how, told.lost)) ||
        (told.about == topic::incident && read(told.news)) ||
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
  double silence = 0;  ///< Its silence timeout, in seconds.

  static void fields(auto& self, auto& wire) {
    wire(self.process, self.monitor, self.machine, self.cores, self.reason, self.silence);
  }
};

}  // namespace coll::detail
