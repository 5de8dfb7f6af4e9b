#include <array>
#include <cstddef>
#include <functional>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

using test::expect;

TEST_CASE("transform_all_reduce equals a serial loop over all ranks' elements", "[transform]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 4, [](coll::communicator& comm) {
      const std::vector<std::size_t> starts{0, 0, 1000, 1001, 1300};  // Rank 0 has nothing.
      const auto me = static_cast<std::size_t>(comm.rank());
      const auto as_map = [](int x, std::size_t i) {
        return test::affine{2 * i + 1, static_cast<std::uint64_t>(x), 1};
      };
      std::vector<int> own;
      long norm = 5;
      test::affine composed{3, 4, 0};
      for (std::size_t i = 0; i < starts.back(); ++i) {
        const int x = static_cast<int>(test::scramble(i) % 100);
        norm += long{x} * x;
        composed = test::compose{}(composed, as_map(x, i));
        if (i >= starts[me] && i < starts[me + 1]) own.push_back(x);
      }

      const auto square = [](long x) { return x * x; };
      expect(coll::transform_all_reduce(comm, own, 5L, coll::sum{}, square) == norm);
      expect(coll::transform_all_reduce(comm.with(coll::ring{}), own, own, 5L, coll::sum{},
                                        std::multiplies<>{}) == norm);
      std::array<test::affine, 1> found{};
      coll::transform_all_reduce(
          comm, own, test::affine{3, 4, 0}, test::compose{},
          [&](int x, std::size_t i) { return as_map(x, starts[me] + i); }, found);
      expect(found[0].scale == composed.scale && found[0].shift == composed.shift);
      expect(coll::transform_all_reduce(comm, std::vector<int>(), 7L, coll::sum{}, square) == 7);
    }));
  }
}

TEST_CASE("a long sum of floats does not stall, nor one of narrow floats", "[transform]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const std::vector<char> many(20'000'000);
    const auto one = [](char) { return 1.0F; };
    expect(coll::transform_all_reduce(comm, many, 0.0F, coll::sum{}, one) == 4e7F);
    expect(coll::transform_all_reduce(comm, std::span(many).first(512), coll::bfloat16(0),
                                      coll::sum{}, one) == 1024.0F);
  }));
}

TEST_CASE("transform_all_reduce is checked like any call", "[transform]") {
  const std::vector<float> three(3);
  const test::outcomes unequal = test::run_job({}, 2, [&](coll::communicator& comm) {
    const std::vector<float> other(comm.rank() == 1 ? 4 : 3);
    static_cast<void>(
        coll::transform_all_reduce(comm, three, other, 0.0F, coll::sum{}, std::plus<>{}));
  });
  for (const auto& each : unequal) test::require_error(each, coll::errc::invalid_argument, {1});

  const test::outcomes mixed = test::run_job({}, 3, [&](coll::communicator& comm) {
    static_cast<void>(comm.rank() == 0 ? coll::all_reduce(comm, 0.0F)
                                       : coll::transform_all_reduce(comm, three, 0.0F, coll::sum{},
                                                                    std::negate<>{}));
  });
  for (const auto& each : mixed) test::require_error(each, coll::errc::mismatch, {0});
}
