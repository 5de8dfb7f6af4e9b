#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../state/call_history.hpp"

// What a rank reports about itself when a fault is investigated.
namespace coll::detail {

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
  int peer = 0;              ///< In the job's numbers, or `any_peer`.
  bool background = false;
  std::string text;

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.number, self.peer, self.background, self.text);
  }
};

/// One rank's latest calls on one communicator, oldest first.
struct rank_history {
  std::uint64_t communicator = 0;
  std::string name;
  std::vector<reported_call> calls;
  bool left = false;                   ///< The rank has destroyed the communicator.
  int opening = -1;                    ///< The rank to which it is waiting for a link to open.
  std::vector<reported_wait> waits{};  ///< On any communicator.
  int unheard = -1;  ///< A rank whose bytes it is waiting for, although that rank has sent them.
  bool closing = false;  ///< It is in `close`, and sends no more point-to-point messages.

  /// The number of its latest call.
  [[nodiscard]] std::uint64_t reached() const { return calls.empty() ? 0 : calls.back().number; }

  static void fields(auto& self, auto& wire) {
    wire(self.communicator, self.name, self.calls, self.left, self.opening, self.waits,
         self.unheard, self.closing);
  }
};

/// Without the text, a call has only its number and hash.
template <class = void>
rank_history read_history(const call_history& history, bool with_text) {
  rank_history read{history.id(), history.name(), {}, false, history.opening()};
  read.closing = history.is_closing();
  for (const recorded_call& entry : history.executed()) {
    read.calls.emplace_back() = {entry.number, entry.hash, with_text ? describe(entry.made) : "",
                                 with_text ? locate(entry.made) : ""};
  }
  return read;
}

}  // namespace coll::detail
