#include <chrono>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <optional>
#include <thread>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

TEST_CASE("split_by_host groups the ranks that share memory", "[split]") {
  if (!test::can_mix()) return;
  test::require_success(
      test::run_job({test::ranks_as::processes, "mixed"}, 6, [](coll::communicator& comm) {
        coll::communicator host = comm.split_by_host();
        expect(coll::all_gather(host, comm.rank()) ==
               (comm.rank() % 3 == 1 ? std::vector{comm.rank()} : std::vector{0, 2, 3, 5}));
      }));
}

TEST_CASE("the transport does not change which ranks are on a host", "[split]") {
  for (const char* transport : {"tcp", "trickle"}) {
    test::require_success(test::run_job({.transport = transport}, 3, [](coll::communicator& comm) {
      expect(comm.split_by_host().rank() == comm.rank());
    }));
  }
}

TEST_CASE("a split outlives its parent, and serves another thread than its sibling", "[split]") {
  for (const test::setting& how : test::settings()) {
    test::require_success(test::run_job(how, 4, [](coll::communicator& world) {
      coll::communicator row = world.split(world.rank() / 2),
                         column = world.split(world.rank() % 2);
      const int me = world.rank();
      {
        const coll::communicator gone = std::move(world);
      }
      test::outcome beside;
      std::thread other([&] {
        beside = test::attempt([&] {
          for (int i = 0; i < 200; ++i) expect(coll::all_reduce(row, me) == me / 2 * 4 + 1);
        });
      });
      const test::outcome own = test::attempt([&] {
        if (me == 0) test::pause(300ms);  // Long enough for a stall to be looked into.
        for (int i = 0; i < 200; ++i) expect(coll::all_reduce(column, me) == me % 2 * 2 + 2);
      });
      other.join();
      expect(!own.threw && !beside.threw, own.message + beside.message);
    }));
  }
}

TEST_CASE("a fault in a split is told in its own ranks, and spares the others", "[split]") {
  const test::driven_clock clock;
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes}, 6, [](coll::communicator& world) {
        coll::communicator part = world.split(world.rank() % 2, -world.rank());
        std::vector<int> data(world.rank() == 5 ? 2 : 1);
        const test::outcome own = test::attempt([&] { coll::all_reduce(part, data); });
        expect(coll::all_reduce(world, own.threw ? 1 : 0) == 3);
        part.close();
      });
  for (const std::size_t rank : {0U, 2U, 4U}) {
    CHECK(!ended[rank].threw);
    test::require_error(ended[rank + 1], errc::mismatch, {0});
    CHECK(ended[rank + 1].says("call #1 of communicator \"world/1:1\""));
  }
}

TEST_CASE("a death fails only the communicators that the rank was in", "[split]") {
  const test::driven_clock clock;
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes}, 4, [](coll::communicator& world) {
        coll::communicator part = world.split(world.rank() / 2, -world.rank());
        coll::barrier(part);
        test::pause(300ms);
        if (world.rank() == 0) std::raise(SIGKILL);
        if (world.rank() == 3) test::pause(600ms);
        coll::barrier(part);
      });
  test::require_error(ended[1], errc::peer_lost, {1}, test::promised::after_fault(300ms));
  CHECK(ended[1].says("rank 0 of the job"));
  test::require_success({ended[2], ended[3]});
}

TEST_CASE("a rank that destroys a split is missed, though its process lives on", "[split]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    for (const int calls_before : {0, 2}) {
      const test::outcomes ended = test::run_job(how, 3, [&](coll::communicator& world) {
        std::optional part(world.split(0));
        for (int call = 0; call < calls_before; ++call) coll::barrier(*part);
        if (world.rank() == 1) part.reset();
        if (part) test::attempt([&] { coll::barrier(*part); });
        coll::barrier(world);
        if (part) coll::barrier(*part);
      });
      for (const test::outcome& each : {ended[0], ended[2]}) {
        test::require_error(each, errc::peer_lost, {1}, test::promised::after_exit());
        CHECK(each.says(calls_before == 0 ? "left before its first call" : "left after call #2"));
      }
    }
  }
}

TEST_CASE("200 splits at once cost no more than their links", "[split]") {
  test::require_success(
      test::run_job({test::ranks_as::processes}, 4, [](coll::communicator& world) {
        test::pause(300ms);  // The monitor's thread counts only once it has run and named itself.
        const int before = test::count_held();
        std::vector<coll::communicator> parts;
        parts.reserve(200);
        while (parts.size() < 200) parts.push_back(world.split(0));
        for (coll::communicator& part : parts) expect(coll::all_reduce(part, 1) == 4);
        // A socket and a segment for each peer, once duplicate connections have been closed.
        const auto excess = [&] { return test::count_held() - before - 2 * 3 * 201; };
        for (int tries = 0; tries < 100 && excess() > 0; ++tries) test::pause(50ms);
        expect(excess() <= 0, std::to_string(excess()));
        world.close();
      }));
}

TEST_CASE("splits that come and go leave no descriptor or thread behind", "[split]") {
  test::require_success(
      test::run_job({test::ranks_as::processes}, 3, [](coll::communicator& world) {
        const auto held = [&world] {
          coll::barrier(world);
          test::pause(200ms);
          const auto count = [](const char* folder) {
            return std::distance(std::filesystem::directory_iterator(folder), {});
          };
          return count("/proc/self/fd") + count("/proc/self/task");
        };
        const auto before = held();
        for (int round = 0; round < 200; ++round) {
          coll::communicator part = world.split(0);
          int value = round;
          coll::barrier(part.async()).wait();
          if (part.rank() == 0) coll::send(part.async(), value, 1).wait();
          if (part.rank() == 1) coll::recv(part, value, 0);
        }
        expect(held() <= before);
      }));
}
