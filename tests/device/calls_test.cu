#include <algorithm>
#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "../../examples/torus.hpp"
#include "../support/placed.hpp"
#include "every_call.cuh"

using test::check_every_call;
using test::expect;

DEVICE_TEST(every_call, "every call on the device gives what a serial model does") {
  std::mt19937_64 random(test::seed());
  const bool threads = mode == test::ranks_as::threads;
  for (const char* transport : {"shm", threads ? "tcp" : "mixed"}) {
    for (const int ranks : {1, 2, threads ? 3 : 4}) {
      INFO(transport << ", " << ranks << " ranks");
      const std::uint64_t seed = random();
      test::require_success(
          test::run_on_device({mode, transport}, ranks, [&](test::device_rank& own) {
            check_every_call(own, seed, ranks > 2 ? test::most_algorithms : 2);
          }));
    }
  }
}

DEVICE_TEST(every_call_registered, "every call is right when peers read its buffers in place") {
  std::mt19937_64 random(test::seed());
  for (const int ranks : {2, mode == test::ranks_as::threads ? 5 : 3}) {
    INFO(ranks << " ranks");
    const std::uint64_t seed = random();
    test::require_success(test::run_on_device({mode}, ranks, [&](test::device_rank& own) {
      own.register_pool();
      check_every_call(own, seed, test::most_algorithms);
    }));
  }
}

TEST_CASE("tables too long for a kernel's argument serve calls and graphs in turn", "[threads]") {
  test::require_success(test::run_on_device({}, 18, [](test::device_rank& own) {
    const std::span data = own.upload(std::vector<float>(3000, 1));
    const auto call = [&](std::size_t count) {
      coll::all_reduce(own.on().with(coll::ring{}), data.first(count));
    };
    const test::graph replay(own.stream(), [&] { call(1000); });
    expect(std::ranges::count(replay.node_types, cudaGraphNodeTypeKernel) > 1,
           "the table is short");
    own.meet();
    call(2000);
    replay.launch(own.stream());
    call(3000);
    call(2000);
    const std::vector<float> sums = own.download(data);
    expect(sums[999] == 18 * 18 * 18 * 18 && sums[1999] == 18 * 18 * 18 && sums[2999] == 18);
    own.meet();
  }));
}

DEVICE_TEST(many_sizes, "calls stay right when there are more sizes than cached tables") {
  test::require_success(test::run_on_device({mode}, 2, [](test::device_rank& own) {
    for (std::size_t call = 0; call < 160; ++call) test::check_sum(own, call % 80 * 3);
  }));
}

DEVICE_TEST(torus_policy, "a policy from outside the library runs in a kernel") {
  test::require_success(test::run_on_device({mode}, 6, [](test::device_rank& own) {
    std::vector<float> values(50'001);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(i % 97) + 2.0F * static_cast<float>(own.rank());
    const std::span data = own.upload(values);
    coll::all_reduce(own.on().with(torus{}), data, coll::avg{});
    values = own.download(data);
    for (std::size_t i = 0; i < values.size(); ++i)
      expect(values[i] == static_cast<float>(i % 97 + 5));
  }));
}

TEST_CASE("the algorithms that know the machine run in kernels", "[threads]") {
  const auto body = [](test::device_rank& own) {
    using namespace coll;
    constexpr std::size_t block = 1'001, count = 5 * block;
    const auto rank = static_cast<std::size_t>(own.rank());
    const auto made = [](std::size_t length, const auto& value) {
      std::vector<float> all(length);
      for (std::size_t i = 0; i < length; ++i) all[i] = static_cast<float>(value(i));
      return all;
    };
    const auto of = [](std::size_t owner, std::size_t i) { return i % 997 + 1000 * owner; };
    const auto sum_at = [](std::size_t i) { return 5 * (i % 997) + 10'000; };
    const std::span in = own.upload(made(count, [&](std::size_t i) { return of(rank, i); }));
    const auto gives = [&](std::size_t length, const auto& value, const auto& call) {
      const std::span out = own.upload(std::vector<float>(length, -1));
      call(out);
      return own.download(out) == made(length, value);
    };
    using lanes = multilane<direct, butterfly>;
    using trees = multilane<direct, two_trees>;
    expect(gives(count, sum_at, [&](auto out) {
      all_reduce(own.on().with(multilane<direct, circulant>{}), in, out);
    }));
    expect(gives(count, sum_at, [&](auto out) { all_reduce(own.on().with(ring{}), in, out); }));
    expect(gives(count, sum_at, [&](auto out) {
      reduce(own.on().with(trees{}), in, out, 4);
      broadcast(own.on().with(trees{}), out, 4);
    }));
    expect(gives(
        block, [&](std::size_t i) { return sum_at(rank * block + i); },
        [&](auto out) { reduce_scatter(own.on().with(lanes{}), in, out); }));
    expect(gives(
        count, [&](std::size_t i) { return of(i / block, i % block); },
        [&](auto out) { all_gather(own.on().with(lanes{}), in.first(block), out); }));
    expect(gives(
        count, [&](std::size_t i) { return of(i / block, rank * block + i % block); },
        [&](auto out) { all_to_all(own.on().with(multilane<direct, direct>{}), in, out); }));
  };
  test::placed::hosts = {0, 1, 0, 1, 0};
  test::require_success(test::run_on_device({test::ranks_as::threads, "placed"}, 5, body));
}

DEVICE_TEST(on_a_split, "a device communicator can be made of a split") {
  test::require_success(test::run_job({mode}, 4, [](coll::communicator& world) {
    coll::communicator part = world.split(world.rank() % 2, -world.rank());
    test::device_rank own(part);
    coll::barrier(world);  // Nobody allocates while a kernel waits.
    const std::span mine = own.upload(std::vector{world.rank()});
    const std::span both = own.take<int>(2);
    coll::all_gather(own.on(), mine, both);
    expect(own.download(both) == std::vector{world.rank() % 2 + 2, world.rank() % 2});
    coll::barrier(world);
  }));
}

DEVICE_TEST(replayed_counts, "a graph keeps a call's counts and init") {
  test::require_success(test::run_on_device({mode}, 2, [](test::device_rank& own) {
    using test::affine;
    const std::span in = own.upload(std::vector<test::colour>(own.rank() == 0 ? 1 : 2, {1, 2, 3}));
    const std::span out = own.take<test::colour>(3);
    const std::span scanned = own.upload(std::vector<affine>{{1, 0, 1}});
    const test::graph calls(own.stream(), [&] {
      coll::all_gather_v(own.on(), in, out, std::vector<std::size_t>{1, 2});
      coll::exclusive_scan(own.on(), scanned, scanned, affine{1, 0, 10}, test::compose{});
    });
    own.meet();
    for (int replay = 0; replay < 2; ++replay) calls.launch(own.stream());
    expect(own.download(out)[2].blue == 3 &&
           own.download(scanned)[0].depth == (own.rank() == 0 ? 10U : 20U));
    own.meet();
  }));
}

DEVICE_TEST(unpaired, "sizes that only a pair knows are checked on the device") {
  for (const bool is_transfer : {false, true}) {
    const test::outcomes ended = test::run_on_device({mode}, 3, [&](test::device_rank& own) {
      // The shorter is a whole number of slices, so every message that it has is of the right
      // length.
      const std::size_t slice = own.links().sizes().layer_bytes();
      const std::vector<std::size_t> counts{0, 0, 3 * slice};
      const std::span in = own.take<test::colour>(own.rank() == 2 ? 4 * slice : 0);
      const std::span out = own.take<test::colour>(3 * slice);
      if (!is_transfer) {
        coll::gather_v(own.on(), in, out, counts, 1);
      } else if (own.rank() != 0) {
        coll::send_recv(own.on(), in, own.rank() == 2 ? 1 : coll::no_rank, out,
                        own.rank() == 1 ? 2 : coll::no_rank);
      }
      coll::barrier(own.on());
      own.gpu.synchronize(own.stream());
    });
    for (const test::outcome& each : ended) test::require_error(each, coll::errc::mismatch, {1, 2});
  }
}
