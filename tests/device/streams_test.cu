#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>

#include "support.cuh"

#ifdef __CUDACC__
#include <thrust/device_vector.h>
#endif

using namespace std::chrono_literals;
using test::device_rank;
using test::expect;
using test::expect_cuda;
using test::graph;
namespace device = coll::detail::device;

namespace {

void join(cudaStream_t from, cudaStream_t to) {
  const device::event mark = device::make_event();
  expect_cuda(cudaEventRecordWithFlags(mark.get(), from, cudaEventRecordDefault));
  expect_cuda(cudaStreamWaitEvent(to, mark.get(), cudaEventWaitDefault));
}

#ifdef __CUDACC__
using vector_on_device = thrust::device_vector<float>;
#else
/// Thrust cannot run on the stand-in. This has the members by which coll knows a device_vector.
class vector_on_device {
 public:
  explicit vector_on_device(std::size_t count)
      : memory_(device::allocate(count * sizeof(float))), count_(count) {}

  [[nodiscard]] auto data() const {
    struct pointer {
      float* raw;
      [[nodiscard]] float* get() const { return raw; }
    };
    return pointer{begin()};
  }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] float* begin() const { return reinterpret_cast<float*>(memory_.get()); }
  [[nodiscard]] float* end() const { return begin() + count_; }

 private:
  device::device_memory memory_;
  std::size_t count_;
};
#endif

/// Used by one test alone, so that their kernels are new to it.
template <int Tag>
struct fresh_sum {
  COLL_HOST_DEVICE int operator()(int a, int b) const { return a + b; }
};

}  // namespace

TEST_CASE("calls return before any peer arrives and a first use cannot deadlock", "[threads]") {
  std::atomic<bool> enqueued{};
  test::require_success(test::run_on_device({}, 2, [&](device_rank& own) {
    const std::span data = own.upload(std::vector{1});
    own.meet();
    while (own.rank() == 1 && !enqueued) test::pause(1ms);
    coll::all_reduce(own.on().with(coll::tree{}), data, fresh_sum<1>{});
    test::pause(100ms);  // Rank 0's first kernel is now running, and waiting for rank 1.
    coll::all_reduce(own.on().with(coll::tree{}), data, fresh_sum<2>{});
    enqueued = true;
    expect(own.download(data) == std::vector{4});
  }));
}

DEVICE_TEST(one_at_a_time, "calls on different streams run one at a time and in order") {
  test::require_success(test::run_on_device({mode, "shm"}, 2, [](device_rank& own) {
    const device::stream other = device::make_stream();
    const std::span data = own.upload(std::vector(5000, 1.0F));
    own.meet();
    if (own.rank() == 1) test::pause(50ms);
    for (int call = 1; call <= 10; ++call) {
      coll::all_reduce(own.gpu.on(call % 2 == 0 ? own.stream() : other.get()), data);
    }
    expect(own.download(data) == std::vector(5000, 1024.0F));
  }));
}

DEVICE_TEST(counted_order, "a call waits for the one before even if that recorded no event") {
  test::require_success(test::run_on_device({mode, "shm"}, 2, [](device_rank& own) {
    const std::span data = own.upload(std::vector(5000, 1.0F));
    device::stream brief = device::make_stream();
    own.meet();
    if (own.rank() == 1) test::pause(50ms);
    // The calls settle on one stream, move to another, settle there, and are followed by a graph.
    for (int call = 0; call < 40; ++call)
      coll::all_reduce(own.gpu.on(call < 20 ? own.stream() : brief.get()), data);
    const graph replay(own.stream(), [&] { coll::all_reduce(own.on(), data); });
    replay.launch(own.stream());
    expect(own.download(data) == std::vector(5000, 0x1p41F));
    own.meet();
  }));
}

DEVICE_TEST(plain_graphs, "without order_graphs a captured call is only a kernel node") {
  const auto body = [](device_rank& own) {
    const std::span data = own.upload(std::vector(9000, 1.0F));
    const graph replay(own.stream(), [&] {
      coll::all_reduce(own.on(), data);
      coll::all_reduce(own.on(), data.first(3));
    });
    expect(replay.node_types == std::vector(2, cudaGraphNodeTypeKernel));
    own.meet();
    for (int round = 0; round < 3; ++round) {
      replay.launch(own.stream());
      coll::all_reduce(own.on(), data);
    }
    const std::vector<float> sums = own.download(data);
    expect(sums.front() == 512 && sums.back() == 64);
    own.meet();
  };
  test::require_success(test::run_on_device({mode}, 2, body, {.order_graphs = false}));
}

TEST_CASE("a replay that overlaps another call is an error", "[processes]") {
  const auto body = [](device_rank& own) {
    const device::stream other = device::make_stream();
    const std::span data = own.upload(std::vector(1, 1.0F));
    const graph replay(own.stream(), [&] { coll::all_reduce(own.on(), data); });
    if (own.rank() == 0) {
      coll::all_reduce(own.on(), data);  // It waits, since rank 1 never comes.
      replay.launch(other.get());
      expect_cuda(cudaStreamSynchronize(own.stream()));
    }
    own.meet();
    test::pause(100ms);
    own.gpu.check();
  };
  for (const test::outcome& each :
       test::run_on_device({test::ranks_as::processes}, 2, body, {.order_graphs = false})) {
    test::require_error(each, coll::errc::invalid_argument, {0});
    CHECK(each.says("two calls of a device communicator at once"));
  }
}

DEVICE_TEST(opposite_orders, "two communicators run at once though ranks start them in any order") {
  test::require_success(test::run_on_device({mode}, 4, [](device_rank& own) {
    const device::stream other = device::make_stream();
    coll::device_communicator second{own.comm};
    const std::size_t count = 500'000;  // Enough for every block.
    const std::span a = own.upload(std::vector(count, 1.0F));
    const std::span b = own.upload(std::vector(count, 2.0F));
    own.meet();
    for (int turn = 0; turn < 2; ++turn) {
      if (turn == own.rank() % 2) {
        coll::all_reduce(own.on().within(20s), a);
      } else {
        coll::all_reduce(second.on(other.get()).within(20s), b);
      }
      if (turn == 0) test::pause(100ms);  // Its blocks are resident now, and waiting.
    }
    second.synchronize(other.get());
    expect(own.download(a) == std::vector(count, 4.0F) &&
           own.download(b) == std::vector(count, 8.0F));
    own.meet();
  }));
}

DEVICE_TEST(graphs, "a graph replays its calls among ordinary ones") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(test::run_on_device({mode, transport}, 2, [](device_rank& own) {
      const device::stream other = device::make_stream();
      const std::span small = own.upload(std::vector(3, 1.0F));
      const std::span large = own.upload(std::vector(9000, 1.0F));
      const auto two_calls = [&] {
        join(own.stream(), other.get());
        coll::all_reduce(own.on(), small);
        coll::all_reduce(own.gpu.on(other.get()), large);
        join(other.get(), own.stream());
      };
      const graph replay(own.stream(), two_calls);
      own.meet();
      coll::all_reduce(own.on(), small);  // Captured, but not yet replayed.
      for (int round = 0; round < 6; ++round) {
        // One rank may replay what another calls anew.
        if (own.rank() == 1 && round % 2 == 1) {
          two_calls();
        } else {
          replay.launch(other.get());
        }
        coll::all_reduce(own.on(), small);
      }
      expect(own.download(small) == std::vector(3, 8192.0F));
      expect(own.download(large) == std::vector(9000, 64.0F));
      own.meet();
    }));
  }
}

DEVICE_TEST(replay_mismatch, "a replay too many is a mismatch") {
  const test::outcomes ended = test::run_on_device({mode, "shm"}, 3, [](device_rank& own) {
    const std::span data = own.upload(std::vector(8, 1.0F));
    const graph replay(own.stream(), [&] { coll::all_reduce(own.on(), data); });
    own.meet();
    for (int round = 0; round < (own.rank() == 2 ? 3 : 2); ++round) replay.launch(own.stream());
    coll::all_reduce(own.on(), data.first(5));
    own.gpu.synchronize(own.stream());
  });
  for (const test::outcome& each : ended) test::require_error(each, coll::errc::mismatch, {2});
  CHECK(ended[0].says("call #3"));
}

DEVICE_TEST(allocators, "buffers may come from any CUDA allocator") {
  test::require_success(test::run_on_device({mode, "shm"}, 2, [](device_rank& own) {
    constexpr std::size_t count = 1000;
    void* managed = nullptr;
    void* pooled = nullptr;
    expect_cuda(cudaMallocManaged(&managed, count * sizeof(float), cudaMemAttachGlobal));
    expect_cuda(cudaMallocAsync(&pooled, count * sizeof(float), own.stream()));
    const device::device_memory owners[] = {device::device_memory(static_cast<std::byte*>(managed)),
                                            device::device_memory(static_cast<std::byte*>(pooled))};
    const device::pinned_memory pinned = device::allocate_pinned(count * sizeof(float));
    vector_on_device vector(count);
    const auto floats = [](void* memory) { return std::span(static_cast<float*>(memory), count); };
    own.write(floats(managed), std::vector(count, 1.0F));
    own.meet();

    coll::all_reduce(own.on(), floats(managed), floats(pooled));
    coll::all_reduce(own.on(), floats(pooled), vector);
    coll::all_reduce(own.on(), vector);
    coll::all_reduce(own.on(), vector, floats(pinned.get()));

    expect(own.download(floats(pinned.get())) == std::vector(count, 16.0F));
    own.meet();
  }));
}

DEVICE_TEST(new_thread, "a thread's first use of CUDA may be a call") {
  test::require_success(test::run_on_device({mode}, 2, [](device_rank& own) {
    const std::span data = own.upload(std::vector(100, 1.0F));
    std::async(std::launch::async, [&] { coll::all_reduce(own.on(), data); }).get();
    expect(own.download(data) == std::vector(100, 2.0F));
  }));
}

DEVICE_TEST(wrap_around, "a line from 2^32 messages ago does not pass for new") {
  test::require_success(test::run_on_device({mode, "shm"}, 2, [](device_rank& own) {
    const auto lap = [&](int salt) {
      for (int call = 0; call < 4; ++call) test::check_sum(own, 1);
      test::check_sum(own, 400, salt);
    };
    lap(1);
    own.meet();

    // Puts the counters where 2^32 - 5 more short messages would have, and leaves the lines.
    std::vector<device::lane> lanes = own.download(std::span(own.links().for_kernels().lanes, 2));
    device::lane& used = lanes[own.rank() == 0 ? 1 : 0];
    expect(used.sent == 4 && used.received == 4);
    used.sent = used.received = device::inbox::origin;
    own.write(std::span(own.links().for_kernels().lanes, 2), lanes);
    own.write(std::span(&used.incoming->consumed, 1), {device::inbox::origin});
    own.meet();

    for (int call = 0; call < 4; ++call) test::check_sum(own, 1);
    own.meet();
    const std::span lines(used.incoming->lines_of(4, own.links().sizes()),
                          own.links().sizes().line_bytes / 8);
    for (const device::flagged_line& line : own.download(std::span<device::flagged_line>(lines))) {
      expect(device::flag_of(line.halves[0]) != 4 && device::flag_of(line.halves[1]) != 4);
    }
    own.meet();
    test::check_sum(own, 400, 2);
  }));
}

DEVICE_TEST(several, "device communicators come and go beside host calls") {
  test::require_success(test::run_on_device({mode, "shm"}, 3, [](device_rank& own) {
    const std::span data = own.upload(std::vector(100, 1.0F));
    for (int turn = 0; turn < 3; ++turn) {
      {
        own.gpu.synchronize(own.stream());
        coll::device_communicator second{own.comm};
        coll::all_reduce(second.on(own.stream()), data);
        expect(coll::all_reduce(own.comm, 1) == 3);
        coll::all_reduce(own.on(), data);
        second.synchronize(own.stream());
        if (own.rank() == 0) test::pause(100ms);  // The others' next call is waiting by then.
      }
      coll::all_reduce(own.on(), data);
    }
    expect(own.download(data) == std::vector(100, 19683.0F));
  }));
}

DEVICE_TEST(last_words, "what a rank sent by proxy arrives after its communicator is gone") {
  test::require_success(test::run_on_device({mode, "tcp"}, 4, [](device_rank& own) {
    const std::span data = own.upload(std::vector(500'000, 1.0F));
    own.meet();
    {
      coll::device_communicator brief{own.comm};
      coll::all_reduce(brief.on(own.stream()).with(coll::tree{}), data);
      brief.synchronize(own.stream());
    }
    expect(own.download(data) == std::vector(500'000, 4.0F));
  }));
}

#ifndef COLL_STAND_IN  // It has no memory nodes.
DEVICE_TEST(graph_memory, "a captured call may use memory that its graph allocates") {
  test::require_success(test::run_on_device({mode, "shm"}, 1, [](device_rank& own) {
    const std::span data = own.upload(std::vector(100, 3.0F));
    const std::span result = own.take<float>(100);
    const graph replay(own.stream(), [&] {
      void* memory = nullptr;
      expect_cuda(cudaMallocAsync(&memory, data.size_bytes(), own.stream()));
      const std::span temporary(static_cast<float*>(memory), data.size());
      coll::all_reduce(own.on(), data, temporary);
      coll::all_reduce(own.on(), temporary, result);
      expect_cuda(cudaFreeAsync(memory, own.stream()));
    });
    replay.launch(own.stream());
    expect(own.download(result) == std::vector(100, 3.0F));
  }));
}
#endif
