#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../coll/error.hpp"
#include "../detail/job.hpp"
#include "../detail/ledger.hpp"

// What monitors say to one another. Each frame is a `topic` and then the fields named beside it.
namespace coll::detail {

enum class topic : std::uint8_t {
  // To the hub.
  stall,      ///< testimony without its text, and the rank that is waited for
  complaint,  ///< complaint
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

  [[nodiscard]] std::uint64_t reached() const { return calls.empty() ? 0 : calls.back().number; }

  static void fields(auto& self, auto& wire) { wire(self.communicator, self.name, self.calls); }
};

inline testimony testify(const ledger& book, bool with_text) {
  testimony told{book.id(), book.name(), {}};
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

/// What each rank tells the others about itself at start-up.
struct member_card {
  std::string process;  ///< "host node7, pid 4121"
  std::string monitor;  ///< The address at which it serves as hub, should its turn come.
  std::string machine;
  std::string cores;

  static void fields(auto& self, auto& wire) {
    wire(self.process, self.monitor, self.machine, self.cores);
  }
};

}  // namespace coll::detail
