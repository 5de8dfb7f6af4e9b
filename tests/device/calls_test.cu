#include <cstddef>
#include <random>
#include <span>
#include <vector>

#include "../../examples/torus.hpp"
#include "../support/planned_call.hpp"
#include "support.cuh"

namespace {

using test::expect;

/// Enqueues them all before it looks at any.
void check_calls(test::device_rank& own, const std::vector<test::planned_call>& calls) {
  own.release_all();
  std::vector<std::span<std::byte>> memories;
  memories.reserve(calls.size());
  for (const test::planned_call& call : calls) memories.push_back(own.upload(call.before));
  for (std::size_t i = 0; i < calls.size(); ++i)
    test::issue(own.on(), calls[i], memories[i].data()).wait();
  for (std::size_t i = 0; i < calls.size(); ++i) calls[i].check(own.download(memories[i]));
}

void check_every_call(test::device_rank& own, std::uint64_t seed, std::size_t algorithms) {
  std::mt19937_64 random(seed);
  const std::size_t first = random() % test::most_algorithms;
  for (std::size_t algorithm = first; algorithm < first + algorithms; ++algorithm) {
    for (std::size_t type = 0; type < test::call_types; type += 2) {
      std::vector<test::planned_call> calls;
      for (const std::size_t each : {type, type + 1}) {
        calls.emplace_back(random(), static_cast<test::call_type>(each), algorithm, own.rank(),
                           own.size(), 150'000);
      }
      check_calls(own, calls);
    }
  }
}

}  // namespace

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

DEVICE_TEST(both_ways, "send_recv serves a peer that sends first and receives afterwards") {
  test::require_success(test::run_on_device({mode}, 2, [](test::device_rank& own) {
    const std::size_t count = 700'000;
    const std::span in = own.upload(std::vector<int>(count, own.rank()));
    const std::span out = own.take<int>(count);
    if (own.rank() == 0) {
      coll::send_recv(own.on(), in, 1, out, 1);
    } else {
      coll::send(own.on(), in, 0);
      coll::recv(own.on(), out, 0);
    }
    expect(own.download(out) == std::vector<int>(count, 1 - own.rank()));
  }));
}

DEVICE_TEST(replayed_counts, "a graph keeps a call's counts and init") {
  test::require_success(test::run_on_device({mode}, 2, [](test::device_rank& own) {
    using test::affine;
    const std::span in = own.upload(std::vector<test::colour>(own.rank() == 0 ? 1 : 2, {1, 2, 3}));
    const std::span out = own.take<test::colour>(3);
    const std::span scanned = own.upload(std::vector<affine>{{1, 0, 1}});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    test::expect_cuda(cudaStreamBeginCapture(own.stream(), cudaStreamCaptureModeThreadLocal));
    coll::all_gather_v(own.on(), in, out, std::vector<std::size_t>{1, 2});
    coll::exclusive_scan(own.on(), scanned, scanned, affine{1, 0, 10}, test::compose{});
    test::expect_cuda(cudaStreamEndCapture(own.stream(), &graph));
    test::expect_cuda(cudaGraphInstantiate(&ready, graph, 0));
    own.meet();
    for (int replay = 0; replay < 2; ++replay)
      test::expect_cuda(cudaGraphLaunch(ready, own.stream()));
    expect(own.download(out)[2].blue == 3 &&
           own.download(scanned)[0].depth == (own.rank() == 0 ? 10U : 20U));
    own.meet();
    test::expect_cuda(cudaGraphExecDestroy(ready));
    test::expect_cuda(cudaGraphDestroy(graph));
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

DEVICE_TEST(late_sender, "a receive on the device has a deadline") {
  const test::outcomes ended = test::run_on_device({mode}, 2, [](test::device_rank& own) {
    if (own.rank() == 1) return own.meet();
    coll::recv(own.on().within(std::chrono::milliseconds(200)), own.take<int>(1), 1, 5);
    const test::outcome waited = test::attempt([&] { own.gpu.synchronize(own.stream()); });
    own.meet();
    expect(waited.says("recv<int32>(count=1, peer=1, tag=5)"), waited.message);
    own.gpu.check();
  });
  test::require_error(ended[0], coll::errc::timeout, {1});
}
