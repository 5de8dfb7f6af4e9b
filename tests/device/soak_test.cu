// The cases of gpu-check's `run soak`. They are hidden, so that only it runs them.

#include <chrono>
#include <random>

#include "every_call.cuh"

namespace {

/// Calls of every kind, and then a run of short sums with nothing between them. It goes on for
/// COLL_TEST_SECONDS, and on a GPU passes the point at which a link's lines are swept.
void soak(const test::setting& how, int ranks, int short_calls) {
  const coll::detail::setting given = coll::detail::variable("COLL_TEST_SECONDS");
  const std::chrono::seconds length(given ? given.integer(0, 86'400) : 1);
  INFO("COLL_TEST_SEED=" << test::seed());
  test::require_success(test::run_on_device(how, ranks, [&](test::device_rank& own) {
    const auto end = std::chrono::steady_clock::now() + length;
    std::mt19937_64 random(test::seed());
    long laps = 0;
    do {
      if (laps == 1 && how.transport == "shm") own.register_pool();
      test::check_every_call(own, random(), 1);
      const std::span sums = own.upload(std::vector(1 + random() % 3000, 1U));
      unsigned expected = 1;
      for (int call = 0; call < short_calls; ++call, expected *= static_cast<unsigned>(ranks))
        coll::all_reduce(own.on(), sums);
      test::expect(own.download(sums) == std::vector(sums.size(), expected), "a wrong sum");
      ++laps;
    } while (coll::all_reduce(own.comm, laps < 2 || std::chrono::steady_clock::now() < end,
                              coll::logical_or{}));
    if (own.rank() == 0) std::printf("%ld laps\n", laps);
    std::fflush(stdout);
  }));
}

#ifdef COLL_STAND_IN
constexpr int many_calls = 20;
#else
constexpr int many_calls = 2000;
#endif

}  // namespace

// An odd number of ranks keeps the sums from wrapping to zero.
TEST_CASE("soak: 7 threads", "[.soak]") { soak({}, 7, many_calls); }
TEST_CASE("soak: 3 threads through the proxy", "[.soak]") {
  soak({test::ranks_as::threads, "tcp"}, 3, 50);
}
TEST_CASE("soak: 3 processes", "[.soak]") { soak({test::ranks_as::processes}, 3, 10); }

// Short enough for compute-sanitizer. A lone rank runs even if that lets only one kernel run at a
// time.
TEST_CASE("sanitizer: 1 rank", "[.sanitizer]") { soak({}, 1, 2); }
TEST_CASE("sanitizer: 3 processes", "[.sanitizer]") { soak({test::ranks_as::processes}, 3, 2); }
