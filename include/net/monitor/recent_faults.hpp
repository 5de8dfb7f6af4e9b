#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "../../detail/state/deadline.hpp"
#include "messages.hpp"

namespace coll::detail {

/// The job's latest diagnoses, on any communicator. With them, a rank that exits because of an
/// error is not taken for its cause. Every rank keeps them, since any may become the coordinator.
template <class = void>
class recent_faults {
 public:
  void add(const fault_notice& news) {
    for (const auto& [index, each] : entries_) {
      if (each.what.communicator == news.communicator) return;
    }
    entries_.append() = {news, clock::now()};
    if (entries_.size() > most) entries_.pop_front();
  }

  /// The communicator has been shrunk, so its fault explains nothing further.
  void close(std::uint64_t communicator) {
    for (auto& [index, each] : entries_) {
      if (each.what.communicator == communicator) each.time = {};
    }
  }

  /// The fresh ones, to be sent to a new coordinator or from one.
  [[nodiscard]] std::vector<std::string> frames() const {
    std::vector<std::string> all;
    for (const auto& [index, each] : entries_) {
      if (clock::now() - each.time < fresh_time)
        all.push_back(encode(topic::fault_notice, each.what));
    }
    return all;
  }

  /// Fills in `known.earlier_errors`, from the first fault that touched each member.
  void explain(fault_evidence<>& known, std::size_t job_size) const {
    const clock::time_point now = clock::now();
    std::set<int> touched;
    for (const auto& [index, each] : entries_) {
      if (each.time == clock::time_point() || now - each.time > lasting_time) continue;
      fault_evidence<>::earlier_error effect{{}, now - each.time < fresh_time, each.what.text};
      for (const int culprit : each.what.culprits.members(job_size)) {
        touched.insert(culprit);
        if (known.ranks.contains(culprit)) effect.origin.push_back(known.ranks.at(culprit));
      }
      for (const int member : each.what.members.members(job_size)) {
        if (touched.insert(member).second && known.ranks.contains(member))
          known.earlier_errors[known.ranks.at(member)] = effect;
      }
    }
  }

 private:
  static constexpr std::size_t most = 32;
  /// How long a fault explains any departure; and how long if its culprit has gone too.
  static constexpr std::chrono::seconds fresh_time{5};
  static constexpr std::chrono::minutes lasting_time{10};

  struct entry {
    fault_notice what;
    clock::time_point time;
  };

  stable_list<entry> entries_;
};

}  // namespace coll::detail
