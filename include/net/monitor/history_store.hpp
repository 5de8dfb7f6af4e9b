#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "messages.hpp"
#include "recent_keys.hpp"

namespace coll::detail {

/// The call histories of one rank's communicators, and the diagnoses that have come for them. It
/// remembers the last calls of destroyed communicators too, since others may still wait there.
template <class = void>
class history_store {
 public:
  [[nodiscard]] const int_map<std::uint64_t, std::shared_ptr<call_history>>& live() const {
    return live_;
  }
  [[nodiscard]] bool is_decided(std::uint64_t id) const {
    const std::shared_ptr<call_history> history = find(id);
    return diagnoses_.contains(id) || (history && history->announced());
  }
  [[nodiscard]] bool has_left(std::uint64_t id) const { return left_.contains(id); }

  void add_communicator(const std::shared_ptr<call_history>& history) {
    live_[history->id()] = history;
    apply_diagnosis(history->id());
  }

  void remove_communicator(const rank_history& last, const std::shared_ptr<call_history>& history) {
    live_.erase(history->id());
    note_left(last);
    if (last_call* const kept = left_.find(history->id())) kept->dependents = history->dependents();
    (history->id() == 0 ? former_[-1] : former_.append()) = {last, history};
    if (former_.size() <= most_former) return;
    auto second = former_.begin();
    ++second;
    former_.erase((*second).key);
  }

  /// This rank has closed or destroyed a communicator.
  void note_left(const rank_history& last) {
    if (has_left(last.communicator)) return;
    left_[last.communicator] = {last.reached(), last.calls.empty() ? 0 : last.calls.back().hash};
    left_order_.add(last.communicator);
    left_order_.trim(left_);
  }

  void decide(std::uint64_t id, const diagnosis& found) {
    if (!diagnoses_.contains(id)) diagnosis_order_.add(id);
    diagnoses_.try_emplace(id, found.as_error());
    apply_diagnosis(id);
    diagnosis_order_.trim(diagnoses_);
  }

  /// Null if nothing holds it any more.
  [[nodiscard]] std::shared_ptr<call_history> find(std::uint64_t id) const {
    if (live_.contains(id)) return live_.at(id);
    const former* const gone = find_former(id);
    return gone != nullptr ? gone->history.lock() : nullptr;
  }

  [[nodiscard]] rank_history history_of(std::uint64_t id, bool with_text = false) const {
    if (live_.contains(id)) return read_history(*live_.at(id), with_text);
    if (const former* const gone = find_former(id)) return gone->last;
    const last_call* const last = left_.find(id);
    if (last == nullptr) return {id, {}, {}};
    return {id, {}, {{last->number, last->hash, "forgotten", "an unknown line"}}, true};
  }

  /// With what this rank is waiting for, on any communicator.
  [[nodiscard]] rank_history history_with_waits(std::uint64_t id) const {
    rank_history whole = history_of(id, true);
    for (const auto& [other, history] : live_) {
      for (const pending_wait& wait : history->waits().current()) {
        if (wait.is_empty()) continue;
        const int peer = wait.peer == any_peer
                             ? any_peer
                             : history->members()[static_cast<std::size_t>(wait.peer)];
        whole.waits.emplace_back() = {other, wait.is_transfer() ? 0 : wait.number, peer,
                                      wait.background, describe_wait(*history, wait)};
      }
    }
    return whole;
  }

  [[nodiscard]] std::vector<rank_history> final_histories() const {
    std::vector<rank_history> all;
    for (const auto& [id, history] : live_) all.emplace_back() = read_history(*history, true);
    for (const auto& [index, each] : former_) all.emplace_back() = each.last;
    return all;
  }

 private:
  /// For how many destroyed communicators it keeps a history. The first, or the world, always
  /// stays.
  static constexpr std::size_t most_former = 16;
  /// And for how many it keeps the number and hash of the last call.
  static constexpr std::size_t most_left = 4096;

  struct last_call {
    std::uint64_t number;
    std::uint64_t hash;
    /// They get a diagnosis that comes after the communicator has been destroyed.
    std::vector<std::weak_ptr<call_history>> dependents{};
  };

  struct former {
    rank_history last;
    std::weak_ptr<call_history> history;  ///< Another thread may be waiting for its diagnosis.
  };

  [[nodiscard]] const former* find_former(std::uint64_t id) const {
    for (const auto& [index, each] : former_) {
      if (each.last.communicator == id) return &each;
    }
    return nullptr;
  }

  static std::string describe_wait(const call_history& history, const pending_wait& wait) {
    const std::string where = concat("communicator \"", history.name(), "\"");
    if (wait.is_transfer())
      return concat(describe(wait.transfer), " on ", where, " at ", locate(wait.transfer),
                    wait.unmatched.describe());
    std::string text = concat("call #", wait.number, " of ", where);
    for (const recorded_call& entry : history.executed()) {
      if (entry.number == wait.number)
        text += concat(", ", describe(entry.made), " at ", locate(entry.made));
    }
    return text;
  }

  void apply_diagnosis(std::uint64_t id) {
    if (!diagnoses_.contains(id)) return;
    if (const last_call* const gone = left_.find(id)) {
      for (const std::weak_ptr<call_history>& each : gone->dependents) {
        if (const std::shared_ptr<call_history> other = each.lock()) other->fail(diagnoses_.at(id));
      }
    }
    const std::shared_ptr<call_history> history = find(id);
    if (!history) return;
    history->fail(diagnoses_.at(id));
    history->set_announced();
  }

  int_map<std::uint64_t, std::shared_ptr<call_history>> live_;
  stable_list<former> former_;
  int_map<std::uint64_t, last_call> left_;
  recent_keys left_order_{most_left};
  int_map<std::uint64_t, error> diagnoses_;  ///< One may come before its communicator is added.
  recent_keys diagnosis_order_{2 * most_former};
};

}  // namespace coll::detail
