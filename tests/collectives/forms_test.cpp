#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <list>
#include <new>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

using test::expect;

namespace {

/// No default constructor, and no assignment.
struct sealed {
  explicit sealed(int given) : value(given) {}
  const int value;
};

}  // namespace

TEST_CASE("one value, one object or one buffer serves where that is natural", "[forms]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const int me = comm.rank();
    expect(coll::reduce(comm, me + 1, 2, coll::prod{}) ==
           (me == 2 ? std::optional(6) : std::nullopt));
    expect(coll::inclusive_scan(comm, me + 1) == (me + 1) * (me + 2) / 2);
    expect(coll::exclusive_scan(comm, 1.0, 10) == 10 + me);
    expect(coll::all_gather(comm, me == 1) == std::vector{false, true, false});
    expect(coll::all_gather(comm, sealed(me)).at(2).value == 2);
    expect(coll::gather(comm, me, 1) == (me == 1 ? std::vector{0, 1, 2} : std::vector<int>()));

    sealed object(me);
    coll::broadcast(comm, object, 2);
    expect(std::launder(&object)->value == 2);
    int plain[2] = {me, me};
    coll::broadcast<int, coll::tree>(comm, plain, 1);
    coll::reduce(comm, plain, 0);
    expect(plain[1] == (me == 0 ? 3 : 1));

    std::vector<int> blocks = me == 1 ? std::vector{0, 0, 1, 1, 0, 0} : std::vector{me, me};
    coll::gather(comm, blocks, 1);
    expect(blocks == (me == 1 ? std::vector{0, 0, 1, 1, 2, 2} : std::vector{me, me}));
    coll::barrier<coll::ring>(comm);
  }));
}

TEST_CASE("counts are any range of sizes, and unused sides may be empty", "[forms]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const std::vector<int> own(static_cast<std::size_t>(comm.rank()), comm.rank());
    const std::vector all{1, 2, 2};
    std::vector<int> out(3);
    coll::all_gather_v(comm, own, out, std::views::iota(std::size_t{0}, std::size_t{3}));
    expect(out == all);
    coll::all_gather_v(comm, own, out, std::list<std::size_t>{0, 1, 2}, {0, 2, 0});
    expect(out == std::vector{2, 2, 1});
    std::vector<int> back(own.size());
    if (comm.rank() == 0) {
      coll::gather_v(comm, own, out, {0, 1, 2}, 0);
      expect(out == all);
      coll::scatter_v(comm, all, {0, 1, 2}, {0, 1, 1}, back, 0);
    } else {
      coll::gather_v(comm, own, std::vector<int>(), {}, 0);
      coll::scatter_v(comm, std::span<const int>(), {}, back, 0);
      expect(back == std::vector<int>(own.size(), 2));
    }
    expect(coll::all_gather_v(comm, std::array{true, false}).data.size() == 6);
  }));
}

TEST_CASE("argmin and argmax give ties to the lower index, and find a NaN", "[forms]") {
  test::require_success(test::run_job({}, 5, [](coll::communicator& comm) {
    const int me = comm.rank();
    const coll::indexed own{static_cast<float>(me % 2), 10 - me};
    expect(coll::all_reduce(comm, own, coll::argmax{}) == coll::indexed{1.0F, 7});
    expect(coll::all_reduce(comm.with(coll::ring{}), own, coll::argmin{}) ==
           coll::indexed{0.0F, 6});
    const coll::indexed<double> odd{me == 1 || me == 3 ? NAN : 0.0, me};
    expect(coll::all_reduce(comm, odd, coll::argmin{}).index == 1);
    expect(coll::all_reduce(comm, odd, coll::argmax{}).index == 1);
  }));
}

TEST_CASE("every reduction within a host rounds narrow floats once, and avg divides once",
          "[forms]") {
  test::require_success(test::run_job({}, 9, [](coll::communicator& comm) {
    const int me = comm.rank();
    const coll::bfloat16 own(me == 0 ? 256.0F : 1.0F);
    const auto is = [](coll::bfloat16 found, int exact) {
      return static_cast<float>(found) ==
             static_cast<float>(coll::bfloat16(static_cast<float>(exact)));
    };
    for (const std::size_t count : {1U, 30'000U}) {
      const std::vector in(9 * count, own);
      std::vector out(9 * count, own);
      const std::span block = std::span(out).first(count);
      coll::reduce(comm, in, out, 4);
      expect(me != 4 || is(out.back(), 264));
      coll::reduce_scatter(comm, in, block);
      expect(is(block.back(), 264));
      coll::inclusive_scan(comm, in, out);
      expect(is(out.back(), 256 + me));
      coll::exclusive_scan(comm, in, out, coll::bfloat16(1.0F));
      expect(is(out.back(), me == 0 ? 1 : 256 + me));

      const std::vector ranks(9 * count, 1.0 * me);
      std::vector<double> means(ranks.size());
      const auto check_avg = [&](auto on) {
        coll::reduce(on, ranks, means, 8, coll::avg{});
        expect(me != 8 || means == std::vector(ranks.size(), 4.0));
        means.assign(means.size(), 0);
        coll::reduce_scatter(on, ranks, std::span(means).first(count), coll::avg{});
        expect(means[count - 1] == 4 && means[count] == 0);
      };
      check_avg(comm.with(coll::direct{}));
      check_avg(comm.with(coll::butterfly{}));
    }
  }));
}

TEST_CASE("elements larger than a message go through the policies that join blocks", "[forms]") {
  using huge = std::array<unsigned char, 100'001>;
  struct boxed {
    huge bytes;
  };
  const auto add = coll::commutative([](const boxed& a, const boxed& b) {
    boxed sum = a;
    sum.bytes.back() += b.bytes.back();
    return sum;
  });
  for (const test::setting& how : test::settings()) {
    test::require_success(test::run_job(how, 5, [&](coll::communicator& comm) {
      std::vector<boxed> in(10), out(2);
      for (std::size_t i = 0; i < in.size(); ++i)
        in[i].bytes.back() = static_cast<unsigned char>(i);
      coll::reduce_scatter(comm.with(coll::butterfly{}), in, out, add);
      expect(out[1].bytes.back() == 5 * (2 * comm.rank() + 1));
    }));
  }
}

TEST_CASE("no rank leaves a barrier before the last has come", "[forms]") {
  const int ranks = GENERATE(2, 11);
  const test::setting how{.transport = GENERATE("shm", "tcp")};
  std::atomic<int> arrived{};
  test::require_success(test::run_job(how, ranks, [&](coll::communicator& comm) {
    for (int round = 0; round < 100; ++round) {
      if (round < 11 && comm.rank() == round % ranks) test::pause(std::chrono::milliseconds(5));
      ++arrived;
      coll::barrier(comm);
      expect(arrived >= ranks * (round + 1));
    }
  }));
}
