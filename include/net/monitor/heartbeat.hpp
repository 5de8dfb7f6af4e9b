#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>

#include "../../detail/base/text.hpp"
#include "../bootstrap/handshake.hpp"

namespace coll::detail {

/// How often monitors show that they are alive. Silence is counted in the listener's own beats and
/// not by the clock, so a job that is suspended as a whole loses nobody.
struct heartbeat {
  seconds timeout{};
  std::chrono::milliseconds interval{};
  int limit = 0;  ///< A rank is evicted after more beats than this.

  static heartbeat of(seconds timeout, std::size_t ranks) {
    // The coordinator sends a beat to every rank, so in a large job it beats slower.
    const double affordable = std::max(250.0, static_cast<double>(ranks));
    const double step = std::floor(std::clamp(timeout.count() * 1000 / 16, 2.0, affordable));
    // One more, since the last beat heard may have come a whole interval before the silence began.
    const double beats = std::min(std::ceil(timeout.count() * 1000 / step) + 1, 1e9);
    return {timeout, std::chrono::milliseconds(static_cast<long>(step)), static_cast<int>(beats)};
  }

  /// The shortest of the ranks' timeouts holds for all.
  static heartbeat of(const member_table& members) {
    double strictest = members.at(0).silence;
    for (const auto& [rank, member] : members) strictest = std::min(strictest, member.silence);
    return of(seconds(strictest), members.size());
  }

  /// Whether it is time to try another way of reaching a rank.
  [[nodiscard]] bool is_suspicious(int silence) const { return silence > limit / 4; }
};

}  // namespace coll::detail
