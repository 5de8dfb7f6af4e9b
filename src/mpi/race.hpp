#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "outcome.hpp"

namespace coll::mpi {

/// Finds out whether coll or MPI is faster at one collective in one range of sizes, by timing the
/// program's own first calls. It is only for calls whose result is the same either way.
class race {
 public:
  /// Intel MPI takes about a dozen calls to touch all its buffers. A program may make few long
  /// ones.
  explicit race(std::size_t bytes) : turn_(bytes < std::size_t{256} * 1024 ? 16 : 4) {}

  [[nodiscard]] bool is_decided() const { return started_ > nanoseconds_.size(); }
  [[nodiscard]] bool has_all_times() const { return started_ == nanoseconds_.size(); }

  /// A library may still have been cold, or the program may change. So after a while, and then
  /// ever more seldom, this starts the race again. The answer stands for about so many `calls`.
  outcome take_winner(std::uint64_t calls) {
    uses_ += calls;
    if (uses_ >= uses_to_rematch_) {
      uses_to_rematch_ *= 8;
      started_ = 0;
    }
    return winner_;
  }

  /// The two take turns of several calls, since the first of a turn finds the other's cache.
  outcome start_trial() {
    return is_colls_turn(started_++) ? outcome::served : outcome::timing_mpi;
  }
  [[nodiscard]] std::int64_t& time_of_trial() { return nanoseconds_[started_ - 1]; }
  [[nodiscard]] std::span<std::int64_t> times() { return nanoseconds_; }

  /// Call once the times are those of the slowest rank, and so the same on all.
  void decide() {
    std::array<std::int64_t, 2> best{INT64_MAX, INT64_MAX};
    for (std::size_t trial = 0; trial < nanoseconds_.size(); ++trial) {
      std::int64_t& own = best[is_colls_turn(trial) ? 0 : 1];
      own = std::min(own, nanoseconds_[trial]);
    }
    winner_ = best[0] <= best[1] ? outcome::served : outcome::mpi_is_faster;
    ++started_;
  }

 private:
  [[nodiscard]] bool is_colls_turn(std::size_t trial) const { return trial / turn_ % 2 == 0; }

  std::size_t turn_;
  std::vector<std::int64_t> nanoseconds_ = std::vector<std::int64_t>(4 * turn_);
  std::size_t started_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t uses_to_rematch_ = 768;
  outcome winner_ = outcome::served;
};

/// Spares most calls their vote. While the votes come out the same, each stands for more calls.
class standing_choice {
 public:
  /// A mismatch between calls that went to MPI must still be in the history at the next vote.
  static constexpr int longest = 23;

  /// What the next call is to do, unless it has to vote.
  std::optional<outcome> use() {
    if (left_ == 0) return std::nullopt;
    --left_;
    return choice_;
  }

  void renew(outcome voted) {
    length_ = voted == choice_ ? std::min(2 * length_ + 1, longest) : 0;
    left_ = length_;
    choice_ = voted;
  }

 private:
  outcome choice_ = outcome::not_started;
  int length_ = 0;
  int left_ = 0;
};

}  // namespace coll::mpi
