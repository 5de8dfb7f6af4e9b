#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "attendance.hpp"
#include "court.hpp"
#include "electorate.hpp"
#include "wire.hpp"

namespace coll::detail {

/// The monitor's second role, held by the lowest rank still present. It is idle until other ranks
/// attach, but it keeps the departures and incidents on every rank.
class hub {
 public:
  /// `to_self` takes what is addressed to this hub's own rank.
  hub(asio::io_context& io, int rank, const std::vector<member_card>& members, pulse beat,
      std::function<void(std::string)> to_self)
      : roll(rank, members, beat,
             {std::move(to_self), [this](int from, std::string_view frame) { hear(from, frame); },
              [this](int gone) {
                cases.excuse(gone);
                polls_.excuse(gone);
              }}),
        cases(io, roll, past, polls_) {}

  void attach(int rank, const connection::pointer& line) {
    if (!roll.attach(rank, line)) return;
    for (const incident& each : past.recent()) line->send(encode(topic::incident, each));
    greet(rank);
  }

  /// Brings a rank up to date that has only now come under this hub.
  void greet(int rank) {
    cases.greet(rank);
    polls_.greet(rank);
  }

  void hear(int rank, std::string_view frame) {
    wire_reader read(frame);
    topic about{};
    if (!read(about)) return;
    if (std::vector<departure> gone; about == topic::departures && read(gone)) {
      // Silence is in the ear of the listener, so this rank takes no caller's word for it.
      std::erase_if(gone, [](const departure& each) { return each.how == fate::silent; });
      for (departure& each : gone) roll.record(std::move(each));
    }
    if (roll.is_retired()) return;
    roster listed;
    if (stall stuck; about == topic::stall && read(stuck, listed)) {
      cases.hear(rank, stuck, listed);
    } else if (complaint fault; about == topic::complaint && read(fault, listed)) {
      cases.hear(fault, listed);
    } else if (testimony told; about == topic::testimony && read(told)) {
      cases.hear(rank, std::move(told));
    } else if (testimony brief; about == topic::glimpse && read(brief)) {
      cases.compare(brief);
    } else if (ballot cast; about == topic::ballot && read(cast)) {
      polls_.hear(rank, cast);
    } else if (departure will; about == topic::will && read(will)) {
      roll.accept_will(std::move(will));
    } else if (incident news; about == topic::incident && read(news)) {
      past.add(news);
    } else if (fate how{}; about == topic::losses && read(how, listed)) {
      // The caller has given this rank up, or has been given up itself.
      if (listed.members(roll.size()) == std::vector{rank}) return roll.record({rank, how, {}});
      roll.tell_one(roll.rank(), encode(topic::losses, fate::silent, roster::of({roll.rank()})));
    }
  }

  attendance roll;
  incidents past;

 private:
  electorate polls_{roll};

 public:
  court cases;
};

}  // namespace coll::detail
