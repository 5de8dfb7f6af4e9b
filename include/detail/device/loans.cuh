#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "step_list.cuh"

namespace coll::detail::device {

/// Which of a call's buffers are in windows, and whether they share memory.
struct buffer_facts {
  bool in_place;
  bool lends_input;
  bool lends_output;

  bool operator==(const buffer_facts&) const = default;
};

/// Decides which messages a peer may read straight from this rank's buffers.
///
/// The sender does not wait for the reader until its kernel ends. So a region can be lent only if
/// no later step overwrites it, or if that step receives the peer's reply: a message that the peer
/// made from the lent one, and so sent after reading it. An in-place two-shot is like that.
class loan_planner {
 public:
  loan_planner(const policy_input& call, int rank, const std::vector<listed_step>& steps,
               const buffer_facts& facts)
      : call_(call), rank_(rank), steps_(steps), facts_(facts), parts_(call.hosts, facts.in_place) {
    if (!facts.lends_input && !facts.lends_output) return;
    writers_.resize(parts_.count());
    std::map<int, int> counts;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      const auto number = [&](int link) { numbers_[{index, link}] = counts[link]++; };
      steps[index].each_sender([&](int peer) { number(link_from(peer)); });
      steps[index].each_receiver([&](int peer) { number(link_to(peer)); });
      parts_.each_in(steps[index].view().targets,
                     [&](std::size_t part) { writers_[part].push_back(index); });
    }
  }

  /// The region that holds what a step sends to a peer, or null if it must be copied to a slot.
  const place* lent_by(std::size_t index, int peer, bool copies) {
    const step verb = steps_[index].view();
    const place* found = nullptr;
    const auto offer = [&](bool is_region, const place& each) {
      const bool is_reachable = (each.where == space::input && facts_.lends_input) ||
                                (each.where == space::output && facts_.lends_output);
      if (found == nullptr && is_region && is_reachable && stays(each, index, peer)) found = &each;
    };
    verb.targets.each(offer);
    if (copies) verb.sources.each(offer);
    return found;
  }

 private:
  /// Pairs of a message to a peer and its reply, each by its number on its link.
  using replies = std::set<std::pair<int, int>>;

  bool stays(const place& lent, std::size_t index, int peer) {
    const int sent = numbers_.at({index, link_to(peer)});
    bool is_safe = true;
    parts_.each_in(lent, [&](std::size_t part) {
      for (const std::size_t writer : writers_[part]) {
        if (writer <= index || !is_safe) continue;
        const auto received = numbers_.find({writer, link_from(peer)});
        is_safe = received != numbers_.end() && replies_of(peer).contains({sent, received->second});
      }
    });
    return is_safe;
  }

  /// A policy depends only on the rank and the call, so this rank can run the peer's.
  const replies& replies_of(int peer) {
    const auto [entry, is_new] = replies_.try_emplace(peer);
    if (!is_new) return entry->second;
    const step_list theirs(call_, peer);
    std::pair<int, int> next{0, 0};
    for (const listed_step& each : theirs.steps) {
      if (each.view().check_operands() != step_fault::none) break;
      bool receives = false;
      bool sends = false;
      each.each_sender([&](int other) { receives |= other == rank_; });
      each.each_receiver([&](int other) { sends |= other == rank_; });
      if (receives && sends) entry->second.insert(next);
      next = {next.first + int{receives}, next.second + int{sends}};
    }
    return entry->second;
  }

  const policy_input& call_;
  int rank_;
  const std::vector<listed_step>& steps_;
  buffer_facts facts_;
  part_numbers parts_;
  std::vector<std::vector<std::size_t>> writers_;       ///< The steps that write each part.
  std::map<std::pair<std::size_t, int>, int> numbers_;  ///< Of each step's message on a link.
  std::map<int, replies> replies_;
};

}  // namespace coll::detail::device
