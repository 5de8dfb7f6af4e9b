#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../detail/ledger.hpp"
#include "control.hpp"

namespace coll::detail {

/// The ledgers of one rank's communicators, and the verdicts on them.
class archive {
 public:
  [[nodiscard]] const std::map<std::uint64_t, std::shared_ptr<ledger>>& books() const {
    return books_;
  }
  [[nodiscard]] bool is_decided(std::uint64_t id) const { return verdicts_.contains(id); }

  void enrol(const std::shared_ptr<ledger>& book) {
    books_[book->id()] = book;
    apply_verdict(book->id());
  }

  void withdraw(testimony last, const std::shared_ptr<ledger>& book) {
    books_.erase(book->id());
    note_left(last);
    former_.insert(book->id() == 0 ? former_.begin() : former_.end(), {std::move(last), book});
    if (former_.size() > most_former) former_.erase(former_.begin() + 1);
  }

  /// This rank has closed or destroyed a communicator.
  void note_left(const testimony& last) {
    if (has_left(last.communicator)) return;
    left_.push_back(
        {last.communicator, last.reached(), last.calls.empty() ? 0 : last.calls.back().hash});
    if (left_.size() > most_left) left_.pop_front();
  }

  void decide(std::uint64_t id, const verdict& found) {
    verdicts_.try_emplace(id, found.as_error());
    apply_verdict(id);
  }

  /// Null if nothing holds it any more.
  [[nodiscard]] std::shared_ptr<ledger> find(std::uint64_t id) const {
    if (const auto book = books_.find(id); book != books_.end()) return book->second;
    const former* const gone = find_former(id);
    return gone != nullptr ? gone->book.lock() : nullptr;
  }

  [[nodiscard]] bool has_left(std::uint64_t id) const { return find_left(id) != left_.end(); }

  [[nodiscard]] testimony glimpse_of(std::uint64_t id, bool with_text = false) const {
    if (const auto book = books_.find(id); book != books_.end())
      return testify(*book->second, with_text);
    const former* const gone = find_former(id);
    if (gone != nullptr) return gone->last;
    const auto left = find_left(id);
    if (left == left_.end()) return {id, {}, {}};
    return {id, {}, {{left->number, left->hash, "forgotten", "an unknown line"}}, true};
  }

  /// With what this rank is waiting for, on any communicator.
  [[nodiscard]] testimony testimony_on(std::uint64_t id) const {
    testimony told = glimpse_of(id, true);
    for (const auto& [other, book] : books_) {
      for (const wait_note& note : book->waits().current()) {
        told.waits.push_back({other, note.is_transfer() ? 0 : note.number,
                              book->members()[static_cast<std::size_t>(note.peer)], note.background,
                              describe_wait(*book, note)});
      }
    }
    return told;
  }

  [[nodiscard]] std::vector<testimony> last_words() const {
    std::vector<testimony> all;
    all.reserve(books_.size() + former_.size());
    for (const auto& [id, book] : books_) all.push_back(testify(*book, true));
    for (const former& each : former_) all.push_back(each.last);
    return all;
  }

 private:
  /// How many destroyed communicators it can still testify to. The first, or the world, stays.
  static constexpr std::size_t most_former = 16;

  /// And how many it still knows to have left.
  static constexpr std::size_t most_left = 4096;

  struct last_call {
    std::uint64_t communicator;
    std::uint64_t number;
    std::uint64_t hash;
  };

  [[nodiscard]] std::deque<last_call>::const_iterator find_left(std::uint64_t id) const {
    return std::ranges::find(left_, id, &last_call::communicator);
  }

  struct former {
    testimony last;
    std::weak_ptr<ledger> book;  ///< Another thread may be waiting for its verdict.
  };

  [[nodiscard]] const former* find_former(std::uint64_t id) const {
    const auto found =
        std::ranges::find(former_, id, [](const former& each) { return each.last.communicator; });
    return found == former_.end() ? nullptr : &*found;
  }

  static std::string describe_wait(const ledger& book, const wait_note& note) {
    const std::string where = concat("communicator \"", book.name(), "\"");
    if (note.is_transfer())
      return concat(describe(note.transfer), " on ", where, " at ", locate(note.transfer));
    std::string text = concat("call #", note.number, " of ", where);
    for (const recorded_call& entry : book.executed()) {
      if (entry.number == note.number)
        text += concat(", ", describe(entry.made), " at ", locate(entry.made));
    }
    return text;
  }

  void apply_verdict(std::uint64_t id) {
    const auto found = verdicts_.find(id);
    const std::shared_ptr<ledger> book = find(id);
    if (!book || found == verdicts_.end()) return;
    book->fail(found->second);
    book->set_announced();
  }

  std::map<std::uint64_t, std::shared_ptr<ledger>> books_;
  std::deque<former> former_;
  std::deque<last_call> left_;
  std::map<std::uint64_t, error> verdicts_;
};

}  // namespace coll::detail
