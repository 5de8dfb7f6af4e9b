#include <chrono>
#include <string>

#include "catch.hpp"
#include "driven_clock.hpp"
#include "job.hpp"

namespace test {

void require_success(const outcomes& ended) {
  std::string failures;
  for (std::size_t rank = 0; rank < ended.size(); ++rank) {
    const outcome& own = ended[rank];
    if (!own.threw && own.signal == 0) continue;
    failures += "rank " + std::to_string(rank) + ": ";
    failures += own.threw ? own.message + "\n" : "signal " + std::to_string(own.signal) + "\n";
  }
  INFO(failures);
  REQUIRE(failures.empty());
}

void require_ended_in(const outcome& ended, window promise) {
  using seconds = std::chrono::duration<double>;
  // Ranks start their bodies a few steps of the clock apart.
  constexpr std::chrono::milliseconds skew{30};
  REQUIRE(driven_clock::is_in_use());
  CHECK(ended.seconds >= seconds(promise.earliest - skew).count());
  CHECK(ended.seconds <= seconds(promise.latest).count());
}

void require_error(const outcome& ended, coll::errc code, const std::vector<int>& culprits,
                   window promise) {
  INFO(ended.message);
  REQUIRE(ended.signal == 0);
  REQUIRE(ended.threw);
  REQUIRE(std::string(to_string(ended.code)) == std::string(to_string(code)));
  REQUIRE(ended.ranks == culprits);
  if (driven_clock::is_in_use()) return require_ended_in(ended, promise);
  // The deadline of 2 minutes would find most faults too, and must not be what found this one.
  REQUIRE(ended.seconds < 60);
}

}  // namespace test
