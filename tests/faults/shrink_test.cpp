#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

const test::setting on_mixed_links{test::ranks_as::processes, "mixed"};

void run_until_error(coll::communicator& comm) {
  const test::outcome ended = test::attempt([&] {
    for (;;) coll::barrier(comm);
  });
  expect(ended.code != errc{}, ended.message);
}

std::vector<int> all_but(int ranks, const std::vector<int>& gone) {
  std::vector<int> rest;
  for (int rank = 0; rank < ranks; ++rank) {
    if (std::ranges::count(gone, rank) == 0) rest.push_back(rank);
  }
  return rest;
}

void require_success_of(const test::outcomes& ended, const std::vector<int>& ranks) {
  for (const int rank : ranks) test::require_success({ended[static_cast<std::size_t>(rank)]});
}

}  // namespace

TEST_CASE("the survivors of any deaths get a communicator of their own, in order", "[shrink]") {
  const test::driven_clock clock;
  for (const std::vector<int>& dead :
       {std::vector{0}, {3}, {0, 1, 3}, {0, 1, 2, 3}, {1, 2, 3, 4}}) {
    const std::vector<int> rest = all_but(5, dead);
    const test::outcomes ended = test::run_job(on_mixed_links, 5, [&](coll::communicator& world) {
      if (std::ranges::count(dead, world.rank()) != 0) std::raise(SIGKILL);
      run_until_error(world);
      coll::communicator comm = world.shrink();
      expect(coll::all_gather(comm, world.rank()) == rest);
      comm.close();
    });
    require_success_of(ended, rest);
  }
}

TEST_CASE("shrink keeps a culprit that lives, and drops a rank that has let go", "[shrink]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::all_settings()) {
    test::require_success(test::run_job(how, 4, [](coll::communicator& world) {
      {
        coll::communicator twin = world.split(0, -world.rank());
        if (world.rank() == 1) twin.abort("why");
        run_until_error(twin);
        if (world.rank() == 2) test::pause(50ms);
        if (world.rank() != 2) {
          twin = twin.shrink();
          expect(coll::all_gather(twin, world.rank()) == std::vector{3, 1, 0});
        }
      }
      expect(coll::all_reduce(world, 1) == 4);
    }));
  }
}

TEST_CASE("shrink does not wait for a rank that let go long ago, even the next coordinator",
          "[shrink]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(on_mixed_links, 4,
                                             [](coll::communicator& world) {
                                               std::optional twin = world.split(0);
                                               if (world.rank() == 1) twin.reset();
                                               for (int turn = 0; turn < 20; ++turn)
                                                 world.split(0).close();
                                               test::pause(100ms);
                                               if (world.rank() == 0) std::raise(SIGKILL);
                                               if (twin) {
                                                 run_until_error(*twin);
                                                 expect(twin->shrink().size() == 2);
                                               }
                                               expect(world.shrink().size() == 3);
                                             },
                                             {.timeout = 10s});
  require_success_of(ended, {1, 2, 3});
}

TEST_CASE("ranks that die while others shrink never leave them disagreeing", "[shrink]") {
  const test::driven_clock clock;
  std::mt19937_64 random(test::seed());
  for (int run = 0; run < 20; ++run) {
    // The second to die is the one that decides.
    const std::chrono::microseconds delay(random() % 1500);
    const test::outcomes ended = test::run_job(on_mixed_links, 6, [&](coll::communicator& comm) {
      const int own = comm.rank();
      if (own == 4) std::raise(SIGKILL);
      run_until_error(comm);
      if (own == 0) {
        std::thread([delay] {
          test::pause_in_real_time(delay);
          std::raise(SIGKILL);
        }).detach();
      }
      for (comm = comm.shrink(); comm.size() == 5; comm = comm.shrink()) run_until_error(comm);
      expect(coll::all_gather(comm, own) == std::vector{1, 2, 3, 5});
      comm.close();
    });
    require_success_of(ended, {1, 2, 3, 5});
  }
}

TEST_CASE("a majority goes on without a frozen rank, which cannot go on alone", "[shrink]") {
  const test::driven_clock clock;
  for (const int frozen : {0, 2}) {
    const test::outcomes ended =
        test::run_job(on_mixed_links, 3,
                      [&](coll::communicator& world) {
                        coll::barrier(world);
                        if (world.rank() == frozen) test::freeze(1500ms);
                        run_until_error(world);
                        coll::communicator comm = world.shrink();
                        expect(coll::all_gather(comm, world.rank()) == all_but(3, {frozen}));
                      },
                      {.silence_timeout = 600ms});
    require_success_of(ended, all_but(3, {frozen}));
    CHECK(ended[static_cast<std::size_t>(frozen)].code == errc::peer_lost);
  }
}

TEST_CASE("half is no majority until the other half is known to have exited", "[shrink]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(
      on_mixed_links, 2,
      [](coll::communicator& world) {
        const std::vector<pid_t> processes = coll::all_gather(world, ::getpid());
        if (world.rank() == 1) std::raise(SIGSTOP);
        run_until_error(world);
        const test::outcome refused = test::attempt([&] { static_cast<void>(world.shrink()); });
        expect(refused.ranks == std::vector{1} && refused.says("majority"), refused.message);
        ::kill(processes[1], SIGKILL);
        test::pause(300ms);
        expect(world.shrink().size() == 1);
      },
      {.silence_timeout = 500ms});
  test::require_success({ended[0]});
}

TEST_CASE("shrink names the rank that does not come, at the deadline", "[shrink]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3,
                                             [](coll::communicator& world) {
                                               if (world.rank() == 1) return test::pause(900ms);
                                               static_cast<void>(world.shrink());
                                             },
                                             {.timeout = 300ms, .log = "error"});
  test::require_error(ended[0], errc::timeout, {1}, test::promised::at_deadline(300ms));
}

TEST_CASE("a rank that waits in a split for one that is shrinking is set free", "[shrink]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(on_mixed_links, 3, [](coll::communicator& world) {
    coll::communicator pair = world.split(world.rank() / 2);
    coll::barrier(world);
    if (world.rank() == 2) std::raise(SIGKILL);
    run_until_error(world.rank() == 0 ? pair : world);
    expect(world.shrink().size() == 2);
  });
  require_success_of(ended, {0, 1});
}
