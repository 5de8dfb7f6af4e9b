#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <set>
#include <vector>

#include "../detail/deadline.hpp"
#include "control.hpp"
#include "hearing.hpp"

namespace coll::detail {

/// The job's latest verdicts, on any communicator. They tell a rank that stops because of an error
/// from the rank that caused it. Every rank keeps them, since any may become the hub.
class incidents {
 public:
  void add(const incident& news) {
    const auto is_same = [&](const entry& each) {
      return each.what.communicator == news.communicator;
    };
    if (std::ranges::any_of(entries_, is_same)) return;
    entries_.push_back({news, clock::now()});
    if (entries_.size() > most) entries_.pop_front();
  }

  /// Its survivors have gone on.
  void close(std::uint64_t communicator) {
    for (entry& each : entries_) {
      if (each.what.communicator == communicator) each.time = {};
    }
  }

  [[nodiscard]] std::vector<incident> recent() const {
    std::vector<incident> all;
    for (const entry& each : entries_) {
      if (clock::now() - each.time < fresh_time) all.push_back(each.what);
    }
    return all;
  }

  /// Fills in `known.troubled`, from the first incident that touched each member.
  void explain(hearing& known, std::size_t job_size) const {
    const clock::time_point now = clock::now();
    std::set<int> touched;
    for (const auto& [what, time] : entries_) {
      if (time == clock::time_point() || now - time > lasting_time) continue;
      hearing::aftermath effect{{}, now - time < fresh_time, what.text};
      for (const int culprit : what.culprits.members(job_size)) {
        touched.insert(culprit);
        if (known.ranks.contains(culprit)) effect.origin.push_back(known.ranks.at(culprit));
      }
      for (const int member : what.members.members(job_size)) {
        if (touched.insert(member).second && known.ranks.contains(member))
          known.troubled[known.ranks.at(member)] = effect;
      }
    }
  }

 private:
  static constexpr std::size_t most = 32;
  /// How long an incident explains any departure; and one whose culprit has gone too.
  static constexpr std::chrono::seconds fresh_time{5};
  static constexpr std::chrono::minutes lasting_time{10};

  struct entry {
    incident what;
    clock::time_point time;
  };

  std::deque<entry> entries_;
};

}  // namespace coll::detail
