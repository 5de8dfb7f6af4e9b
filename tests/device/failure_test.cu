#include <chrono>
#include <csignal>
#include <string_view>
#include <thread>
#include <utility>

#include "support.cuh"

using namespace std::chrono_literals;
using coll::errc;
using test::device_rank;
using test::expect;

namespace {

struct writes_input {};

void require_on_all_but(int spared, const test::outcomes& ended, errc code, int culprit) {
  for (std::size_t rank = 0; rank < ended.size(); ++rank) {
    if (std::cmp_not_equal(rank, spared)) test::require_error(ended[rank], code, {culprit});
  }
}

}  // namespace

template <>
struct coll::all_reduce_policy<writes_input> {
  static constexpr std::string_view name = "writes_input";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    if (p.rank() == 1) p.fold(from(p.output()), to(p.input()));
    if (p.rank() == 0) p.recv(1, p.output());
  }
};

DEVICE_TEST(mismatches, "a device call that differs is a mismatch that names the odd rank") {
  using difference = std::pair<const char*, void (*)(device_rank&, std::span<float>)>;
  const std::vector<difference> differences{
      {"count=101",
       [](device_rank& own, std::span<float> all) { coll::all_reduce(own.on(), all.first(101)); }},
      {"count=300000",
       [](device_rank& own, std::span<float> all) { coll::all_reduce(own.on(), all); }},
      {"tree", [](device_rank& own, std::span<float> all) {
         coll::all_reduce(own.on().with(coll::tree{}), all.first(100));
       }}};
  int odd = 0;
  for (const char* transport : {"shm", "tcp"}) {
    for (const difference& each : differences) {
      odd = (odd + 1) % 3;
      INFO(transport << ", " << each.first << " on rank " << odd);
      const test::outcomes ended = test::run_on_device({mode, transport}, 3, [&](device_rank& own) {
        test::check_sum(own, 10);
        const std::span all = own.take<float>(300'000);
        if (own.rank() == odd) {
          each.second(own, all);
        } else {
          coll::all_reduce(own.on(), all.first(100));
        }
        test::expect_cuda(cudaStreamSynchronize(own.stream()));
        const test::outcome first = test::attempt([&] { own.gpu.check(); });
        expect(coll::all_reduce(own.comm, 1) == 3, "the host communicator is not affected");
        expect(first.threw, "check() did not throw");
        coll::all_reduce(own.on(), all);
      });
      require_on_all_but(-1, ended, errc::mismatch, odd);
      INFO(ended[0].message);
      CHECK(ended[0].says("call #2"));
      CHECK(ended[0].says(each.first));
      CHECK(ended[0].says("failure_test.cu:"));
    }
  }
}

TEST_CASE("a killed rank ends the kernels that wait for it", "[processes]") {
  for (const char* transport : {"shm", "tcp"}) {
    for (const int victim : {0, 2}) {
      INFO(transport << ", rank " << victim);
      const test::outcomes ended =
          test::run_on_device({test::ranks_as::processes, transport}, 3, [&](device_rank& own) {
            test::check_sum(own, 10);
            if (own.rank() == victim) {
              test::pause(100ms);
              std::raise(SIGKILL);
            }
            test::check_sum(own, 10'000);
          });
      require_on_all_but(victim, ended, errc::peer_lost, victim);
    }
  }
}

DEVICE_TEST(departure, "a rank that drops its device communicator is lost to later calls") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    const test::outcomes ended = test::run_on_device({mode, transport}, 3, [](device_rank& own) {
      test::check_sum(own, 10'000);
      if (own.rank() == 1) {
        {
          const coll::device_communicator dropped = std::move(own.gpu);
        }
        return own.meet();
      }
      test::pause(100ms);
      const test::outcome lost = test::attempt([&] { test::check_sum(own, 10); });
      own.meet();
      expect(lost.threw);
      own.gpu.check();
    });
    test::require_success({ended[1]});
    require_on_all_but(1, ended, errc::peer_lost, 1);
  }
}

DEVICE_TEST(deadline, "a kernel waits for a late rank until the deadline and no longer") {
  const test::outcomes ended = test::run_on_device({mode, "shm"}, 3, [](device_rank& own) {
    if (own.rank() == 1) test::pause(400ms);
    test::check_sum(own, 10);
    if (own.rank() != 1) {
      coll::all_reduce(own.on().within(200ms), own.take<float>(10));
      test::expect_cuda(cudaStreamSynchronize(own.stream()));
    }
    own.meet();
    test::pause(100ms);
    own.gpu.check();
  });
  require_on_all_but(-1, ended, errc::timeout, 1);
  CHECK(ended[0].says("call #2"));
}

DEVICE_TEST(aborts, "an abort of either communicator ends the waiting kernels") {
  for (const bool on_host : {false, true}) {
    const test::outcomes ended = test::run_on_device({mode, "shm"}, 2, [&](device_rank& own) {
      const std::span data = own.take<float>(20'000);
      if (own.rank() == 0) {
        for (int call = 0; call < 3; ++call) coll::all_reduce(own.on(), data);
        own.meet();
        return own.gpu.synchronize(own.stream());
      }
      own.meet();
      test::pause(100ms);
      if (on_host) {
        own.comm.abort("disk full");
      } else {
        own.gpu.abort("disk full");
      }
      own.gpu.check();
    });
    require_on_all_but(-1, ended, errc::aborted, 1);
    CHECK(ended[0].says("disk full"));
  }
}

DEVICE_TEST(bad_arguments, "a host pointer or a bad policy is an invalid argument on every rank") {
  using mistake = std::pair<const char*, void (*)(device_rank&, std::span<float>)>;
  const std::vector<mistake> mistakes{
      {"host memory",
       [](device_rank& own, std::span<float> data) {
         std::vector<float> on_host(data.size());
         coll::all_reduce(own.on(), own.rank() == 1 ? std::span(on_host) : data, data);
       }},
      {"host memory",
       [](device_rank& own, std::span<float> data) {
         std::vector<float> on_host(data.size());
         if (own.rank() == 0) return coll::all_reduce(own.on(), data);
         const test::graph refused(own.stream(), [&] {
           test::attempt([&] { coll::all_reduce(own.on(), on_host, data); });
         });
       }},
      {"overlap",
       [](device_rank& own, std::span<float> data) {
         coll::all_reduce(own.on(), data.first(9), own.rank() == 1 ? data.last(9) : data.first(9));
       }},
      {"writes to the input", [](device_rank& own, std::span<float> data) {
         coll::all_reduce(own.on().with(writes_input{}), data);
       }}};
  for (const mistake& each : mistakes) {
    const test::outcomes ended = test::run_on_device({mode, "shm"}, 2, [&](device_rank& own) {
      each.second(own, own.take<float>(10));
      own.gpu.synchronize(own.stream());
    });
    require_on_all_but(-1, ended, errc::invalid_argument, 1);
    CHECK(ended[0].says(each.first));
  }
}

TEST_CASE("with no device the error says so and host calls still work", "[processes]") {
  test::require_success(
      test::run_job({test::ranks_as::processes, "shm"}, 2, [](coll::communicator& comm) {
#ifdef COLL_STAND_IN
        if (comm.rank() == 1) stand_in::pretended().devices = 0;
#else
        if (comm.rank() == 1) ::setenv("CUDA_VISIBLE_DEVICES", "", 1);
#endif
        const test::outcome ended =
            test::attempt([&] { const coll::device_communicator gpu{comm}; });
        expect(ended.code == errc::cuda && ended.ranks == std::vector{1}, ended.message);
        expect(ended.says("no CUDA device"), ended.message);
        expect(coll::all_reduce(comm, 1) == 2);
      }));
}

DEVICE_TEST(idle_history, "a late rank's last call is known though none of its kernels stalled") {
  const test::outcomes ended = test::run_on_device({mode}, 2, [](device_rank& own) {
    const std::span data = own.take<float>(3);
    const test::graph replay(own.stream(), [&] { coll::broadcast(own.on(), data, 1); });
    own.meet();
    for (int round = 0; round < 2; ++round) replay.launch(own.stream());
    if (own.rank() == 0) coll::barrier(own.on().within(200ms));
    for (int waited = 0; waited < 2000; ++waited, test::pause(10ms)) own.gpu.check();
  });
  require_on_all_but(-1, ended, errc::timeout, 1);
  INFO(ended[0].message);
  CHECK(ended[0].says("it is after call #2, broadcast<float32"));
}

// These two leave a process's GPU unusable.

TEST_CASE("a fault in the program's own kernel reaches the ranks that wait for it", "[processes]") {
  const test::outcomes ended =
      test::run_on_device({test::ranks_as::processes}, 3, [](device_rank& own) {
        const std::span data = own.take<float>(10);
        if (own.rank() == 1)
          test::expect_cuda(test::launch(test::faulty_kernel<>, 1, 32, own.stream()));
        if (own.rank() != 1) {
          coll::all_reduce(own.on().within(10s), data);
          test::expect_cuda(cudaStreamSynchronize(own.stream()));
        }
        own.meet();  // Until now rank 1 has made no call on the device that could tell it.
        own.gpu.check();
      });
  require_on_all_but(-1, ended, errc::cuda, 1);
  CHECK(ended[0].says("an earlier kernel left unusable"));
}

TEST_CASE("with trap nothing runs after a failed call and the error keeps its cause",
          "[processes]") {
  for (const bool traps : {false, true}) {
    INFO("trap is " << traps);
    const auto body = [traps](device_rank& own) {
      const coll::detail::device::pinned_memory witness = coll::detail::device::allocate_pinned(4);
      *witness = std::byte{0};
      own.meet();
      coll::all_reduce(own.on(), own.take<float>(own.rank() == 2 ? 9 : 10));
      cudaMemsetAsync(witness.get(), 1, 4, own.stream());  // It may be refused already.
      const test::outcome failed = test::attempt([&] { own.gpu.synchronize(own.stream()); });
      expect(failed.threw && (*witness == std::byte{0}) == traps, "the next work ran, or did not");
      own.gpu.check();
    };
    const test::outcomes ended =
        test::run_on_device({test::ranks_as::processes}, 3, body, {.trap = traps});
    require_on_all_but(-1, ended, errc::mismatch, 2);
    CHECK(ended[0].says("count=9"));
  }
}

TEST_CASE("the ranks keep to the lowest cap on blocks and all hear of a bad one", "[processes]") {
  test::require_success(test::run_job({test::ranks_as::processes}, 3, [](coll::communicator& comm) {
    // NOLINTBEGIN(concurrency-mt-unsafe): the library's threads read no variable.
    for (const auto& [name, value] :
         {std::pair{"COLL_GPU_MAX_BLOCKS", "0"}, {"COLL_GPU_TRAP", "maybe"}}) {
      if (comm.rank() == 1) ::setenv(name, value, 1);
      const test::outcome refused =
          test::attempt([&] { const coll::device_communicator gpu{comm}; });
      expect(refused.code == errc::invalid_argument && refused.ranks == std::vector{1},
             refused.message);
      expect(
          refused.says(coll::detail::concat("on rank 1, ", name, " is \"", value, "\", but must")),
          refused.message);
      ::unsetenv(name);
    }
    ::setenv("COLL_GPU_ORDER_GRAPHS", " Off", 1);
    ::setenv("COLL_GPU_MAX_BLOCKS", comm.rank() == 2 ? " 1 " : "3", 1);
    // NOLINTEND(concurrency-mt-unsafe)
    device_rank own(comm);
    expect(own.links().sizes().blocks == 1);
    test::check_sum(own, 400'000);
  }));
}
