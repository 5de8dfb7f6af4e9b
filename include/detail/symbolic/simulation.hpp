#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../../coll/verification.hpp"
#include "memory.hpp"
#include "program.hpp"

namespace coll::detail::symbolic {

/// A message, for the drawing.
struct arrow {
  int from;
  int to;
  int depth;  ///< It ends a chain of this many.
  std::size_t step;
  std::size_t bytes;
};

/// Runs all ranks' programs against links that hold two messages. A step waits for all its sources
/// and for room at all its targets before it does anything, which is the most that any backend
/// waits. Links are queues with one reader and one writer, so the order in which ranks run changes
/// nothing: one run speaks for all. And as every link ends empty, one slice speaks for any number.
class simulation {
 public:
  simulation(const problem& posed, const std::vector<program>& programs, bool keeps_arrows)
      : posed_(posed),
        programs_(programs),
        keeps_arrows_(keeps_arrows),
        memory_(posed),
        ranks_(programs.size()),
        rows_(divide_up(programs.size(), row_length)),
        links_(programs.size() * rows_),
        traffic(programs.size()) {}

  /// Throws a `flaw`.
  void run() {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      runnable_.push_back(static_cast<int>(rank));
      if (!is_barrier()) continue;
      ranks_[rank].heard.resize(divide_up(ranks_.size(), 64));
      ranks_[rank].heard[rank / 64] = std::uint64_t{1} << (rank % 64);
    }
    for (; !runnable_.empty(); runnable_.pop_front())
      while (try_step(runnable_.front())) continue;
    check_finished();
    check_links();
    if (is_barrier()) return check_heard();
    memory_.check_outputs();
  }

 private:
  struct message {
    content data;
    int parts;
    int depth;
    std::size_t step;
    std::vector<std::uint64_t> heard;
  };

  struct link {
    std::array<std::shared_ptr<const message>, 2> queue;
    bool used = false;
  };

  /// Most links are never used, so they are made a row at a time.
  static constexpr std::size_t row_length = 16;
  using link_row = std::array<link, row_length>;

  struct rank_state {
    std::size_t next = 0;
    bool prepared = false;
    std::vector<int> peers;  ///< Of the next step: its senders, and then its receivers.
    std::size_t senders = 0;
    std::size_t ready = 0;  ///< How many of them are known to be.
    int awaited = -1;
    std::vector<std::uint64_t> heard;  ///< In a barrier, the ranks known to have started.
  };

  static std::size_t index(int rank) { return static_cast<std::size_t>(rank); }
  std::unique_ptr<link_row>& row_of(int from, int to) {
    return links_[index(from) * rows_ + index(to) / row_length];
  }
  link& link_of(int from, int to) {
    std::unique_ptr<link_row>& row = row_of(from, to);
    if (!row) row = std::make_unique<link_row>();
    return (*row)[index(to) % row_length];
  }
  [[nodiscard]] bool is_used(int from, int to) {
    return row_of(from, to) && link_of(from, to).used;
  }
  [[nodiscard]] bool is_barrier() const { return posed_.rules.gives == meaning::nothing; }

  bool try_step(int rank) {
    rank_state& own = ranks_[index(rank)];
    if (own.next == programs_[index(rank)].size()) return false;
    const step verb = programs_[index(rank)][own.next];
    if (!std::exchange(own.prepared, true)) {
      const auto list = [&own](bool is_region, const place& each) {
        for (int peer = each.first; !is_region && peer < each.last; ++peer)
          own.peers.push_back(peer);
      };
      own.peers.clear();
      verb.sources.each(list);
      own.senders = own.peers.size();
      verb.targets.each(list);
      own.ready = 0;
    }
    for (; own.ready < own.peers.size(); ++own.ready) {
      own.awaited = own.peers[own.ready];
      const bool is_ready = own.ready < own.senders
                                ? link_of(own.awaited, rank).queue[0] != nullptr
                                : link_of(rank, own.awaited).queue[1] == nullptr;
      if (!is_ready) return false;
    }
    own.awaited = -1;
    own.prepared = false;
    perform(rank, ++own.next, verb);
    return true;
  }

  void perform(int rank, std::size_t number, const step& verb) {
    rank_state& own = ranks_[index(rank)];
    const int parts = verb.any_region().count();
    std::vector<const content*>& sources = sources_;
    taken_.clear();
    sources.clear();
    content* next_local = regions_.data();
    verb.sources.each([&](bool is_region, const place& each) {
      if (is_region && !is_barrier()) memory_.read(rank, number, each, *next_local);
      if (is_region) return sources.push_back(next_local++);
      for (int peer = each.first; peer < each.last; ++peer)
        sources.push_back(&taken_.emplace_back(take(peer, rank, number, parts))->data);
    });
    content result = sources.size() == 1 || is_barrier() || parts == 0
                         ? *sources[0]
                         : memory_.fold(rank, number, sources);
    const bool is_own = sources.size() == 1 && verb.sources.items[0].where < space::scratch;
    verb.targets.each([&](bool is_region, const place& each) {
      if (!is_region || is_barrier()) return;
      verb.each_region([&](const place& other) { memory_.check_apart(rank, number, each, other); });
      memory_.write(rank, number, each, result, is_own);
    });
    if (own.peers.size() == own.senders) return;
    const int most = posed_.promised.sends_single_parts ? 1 : posed_.promised.most_parts;
    if (most > 0 && parts > most && !is_barrier())
      throw flaw{rank, number, std::string(describe(step_fault::too_long))};
    const std::size_t bytes = bytes_of(result);
    const auto sent = std::make_shared<const message>(
        message{std::move(result), parts, traffic[index(rank)].steps + 1, number, own.heard});
    for (std::size_t i = own.senders; i < own.peers.size(); ++i)
      give(rank, own.peers[i], sent, bytes);
  }

  std::shared_ptr<const message> take(int from, int to, std::size_t number, int parts) {
    auto& queue = link_of(from, to).queue;
    std::shared_ptr<const message> next = std::exchange(queue[0], std::move(queue[1]));
    if (next->parts != parts && !is_barrier()) {
      throw flaw{to, number,
                 concat("expects ", parts, " parts, but step ", next->step, " of rank ", from,
                        " sent ", next->parts)};
    }
    traffic[index(to)].steps = std::max(traffic[index(to)].steps, next->depth);
    std::vector<std::uint64_t>& heard = ranks_[index(to)].heard;
    for (std::size_t word = 0; word < heard.size(); ++word) heard[word] |= next->heard[word];
    wake(from, to);
    return next;
  }

  void give(int from, int to, const std::shared_ptr<const message>& sent, std::size_t bytes) {
    auto& queue = link_of(from, to).queue;
    queue[queue[0] ? 1 : 0] = sent;
    link_of(from, to).used = true;
    verification::traffic& own = traffic[index(from)];
    ++own.messages;
    own.bytes += bytes;
    if (posed_.hosts.host_of[from] != posed_.hosts.host_of[to]) own.bytes_across += bytes;
    if (keeps_arrows_) arrows.push_back({from, to, sent->depth, sent->step, bytes});
    wake(to, from);
  }

  void wake(int rank, int by) {
    if (ranks_[index(rank)].awaited != by) return;
    ranks_[index(rank)].awaited = -1;
    runnable_.push_back(rank);
  }

  [[nodiscard]] std::size_t bytes_of(const content& data) const {
    const std::size_t each = posed_.shape.bytes;
    const auto start = [&](int part) {
      if (posed_.rules.cut != cutting::divided) return posed_.block_bytes * index(part);
      const std::size_t parts = index(posed_.parts);
      return each / parts * index(part) + each % parts * index(part) / parts;
    };
    std::size_t bytes = 0;
    for (const segment& some : data) bytes += start(some.origin + some.parts) - start(some.origin);
    return bytes;
  }

  /// Follows the waits from a stuck rank to a circle, or to a rank that has finished.
  void check_finished() const {
    const auto is_stuck = [this](int rank) { return ranks_[index(rank)].awaited >= 0; };
    int rank = 0;
    while (index(rank) < ranks_.size() && !is_stuck(rank)) ++rank;
    if (index(rank) == ranks_.size()) return;
    std::vector<bool> visited(ranks_.size());
    for (; !visited[index(rank)] && is_stuck(ranks_[index(rank)].awaited);
         rank = ranks_[index(rank)].awaited) {
      visited[index(rank)] = true;
    }
    const auto wait_of = [this](int waiter) {
      const rank_state& own = ranks_[index(waiter)];
      return concat(own.ready < own.senders ? "for a message from rank " : "for room at rank ",
                    own.awaited);
    };
    std::string text = "is stuck, waiting " + wait_of(rank);
    int lines = 0;
    for (int next = ranks_[index(rank)].awaited; next != rank; next = ranks_[index(next)].awaited) {
      if (!is_stuck(next) || ++lines > 6) {
        text += is_stuck(next) ? "\n  and so on, in a circle" : ", which has finished";
        break;
      }
      text += concat("\n  rank ", next, ", step ", ranks_[index(next)].next + 1, " is waiting ",
                     wait_of(next));
    }
    throw flaw{rank, ranks_[index(rank)].next + 1, text};
  }

  void check_links() {
    const int ranks = posed_.shape.ranks;
    for (int from = 0; from < ranks; ++from) {
      for (int to = 0; to < ranks; ++to) {
        if (!is_used(from, to)) continue;
        if (const auto& unread = link_of(from, to).queue[0]) {
          throw flaw{from, unread->step,
                     concat("sends a message that rank ", to, " never receives")};
        }
        ++traffic[index(from)].links;
        if (!is_used(to, from)) ++traffic[index(to)].links;
      }
    }
  }

  void check_heard() const {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      std::vector<int> unheard;
      for (std::size_t other = 0; other < ranks_.size(); ++other) {
        if ((ranks_[rank].heard[other / 64] >> (other % 64) & 1) == 0)
          unheard.push_back(static_cast<int>(other));
      }
      if (unheard.empty()) continue;
      throw flaw{static_cast<int>(rank), 0,
                 concat("may finish before ", name_ranks(unheard), " can have started")};
    }
  }

  const problem& posed_;
  const std::vector<program>& programs_;
  bool keeps_arrows_;
  memory memory_;
  std::vector<rank_state> ranks_;
  std::size_t rows_;                              ///< For each sender.
  std::vector<std::unique_ptr<link_row>> links_;  ///< By sender, then by receiver.
  std::deque<int> runnable_;
  // Of the current step.
  std::vector<std::shared_ptr<const message>> taken_;
  std::array<content, 8> regions_;
  std::vector<const content*> sources_;

 public:
  // As far as it has got.
  std::vector<verification::traffic> traffic;
  std::vector<arrow> arrows;
};

}  // namespace coll::detail::symbolic
