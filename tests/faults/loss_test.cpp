#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

const test::setting in_processes{test::ranks_as::processes, "mixed"};

/// Each rank waits only for its neighbour.
void pass_round(coll::communicator& comm) {
  expect(coll::all_reduce(comm.with(coll::ring{}), 1) == comm.size());
}

/// Rank 0 is killed, and the others end as soon as they are told.
void follow_rank_0(coll::communicator& comm, bool terminates) {
  pass_round(comm);
  if (comm.rank() == 0) {
    test::pause(200ms);
    std::raise(SIGKILL);
  }
  expect(test::attempt([&] { pass_round(comm); }).ranks == std::vector{0});
  if (terminates) test::succeed_abruptly();
}

/// Collects what the ranks of a job print to the standard error.
class captured_errors {
 public:
  captured_errors() { ::dup2(file_, STDERR_FILENO); }
  captured_errors(const captured_errors&) = delete;
  captured_errors& operator=(const captured_errors&) = delete;
  ~captured_errors() {
    ::dup2(original_, STDERR_FILENO);
    ::close(original_);
    ::close(file_);
  }

  [[nodiscard]] test::outcome text() const {
    std::array<char, 8192> bytes{};
    static_cast<void>(::pread(file_, bytes.data(), bytes.size() - 1, 0) > 0);
    return {.ranks = {}, .message = bytes.data()};
  }

 private:
  int original_ = ::dup(STDERR_FILENO);
  int file_ = ::memfd_create("errors", 0);
};

}  // namespace

TEST_CASE("frozen ranks are lost at the silence timeout, and are told so if they thaw", "[loss]") {
  const test::driven_clock clock;
  for (const std::vector<int>& frozen : {std::vector{3}, {0}, {0, 1, 3}}) {
    const test::outcomes ended = test::run_job(in_processes, 6,
                                               [&](coll::communicator& comm) {
                                                 pass_round(comm);
                                                 if (std::ranges::count(frozen, comm.rank()) != 0)
                                                   test::freeze(1800ms);
                                                 for (;;) pass_round(comm);
                                               },
                                               {.silence_timeout = 800ms});
    for (int rank = 0; rank < 6; ++rank) {
      const test::outcome& own = ended[static_cast<std::size_t>(rank)];
      INFO(own.message);
      CHECK(own.code == errc::peer_lost);
      if (std::ranges::count(frozen, rank) == 0) {
        CHECK(own.ranks == frozen);
        test::require_ended_in(own, test::promised::after_silence_timeout(800ms));
        CHECK(own.says("silent for 0.8 s (COLL_SILENCE_TIMEOUT)"));
      } else if (frozen.size() == 1) {
        CHECK(own.ranks == frozen);
        test::require_ended_in(own, test::promised::after_fault(1800ms));
        CHECK(own.says("the others have given up this rank"));
      }
    }
  }
}

TEST_CASE("a short freeze does no harm, nor does a long one of the whole job", "[loss]") {
  const test::driven_clock clock;
  test::require_success(
      test::run_job(in_processes, 3,
                    [](coll::communicator& comm) {
                      for (const int frozen : {0, 2}) {
                        if (comm.rank() == frozen) test::freeze(400ms);
                        pass_round(comm);
                      }
                      // The others are inside a call when it comes, and for longer than their
                      // deadline.
                      const std::jthread suspender([] {
                        test::pause(100ms);
                        test::freeze(1500ms);
                      });
                      if (comm.rank() == 1) test::pause(1700ms);
                      pass_round(comm);
                      comm.close();
                    },
                    {.timeout = 1200ms, .silence_timeout = 800ms, .log = "error"}));
}

TEST_CASE("a busy rank is named in one warning, and is not taken for silent", "[loss]") {
  const test::driven_clock clock;
  for (const std::string level : {"warn", "error"}) {
    const captured_errors printed;
    test::require_success(
        test::run_job(in_processes, 4,
                      [](coll::communicator& comm) {
                        pass_round(comm);
                        if (comm.rank() == 2) test::pause(1100ms);
                        pass_round(comm);
                      },
                      {.timeout = 1600ms, .silence_timeout = 700ms, .log = level}));
    const test::outcome warning = printed.text();
    INFO(warning.message);
    CHECK(warning.message.rfind("coll: warning") == (level == "warn" ? 0 : std::string::npos));
    if (level == "error") continue;
    CHECK(warning.says("rank 2 (host "));
    CHECK(warning.says("is alive but late: it has not reached call #2"));
    CHECK(warning.says("ranks 0-1, 3 are waiting in call #2"));
  }
}

TEST_CASE("communicators used in opposite orders show where each rank waits", "[loss]") {
  const test::driven_clock clock;
  const captured_errors printed;
  const test::outcomes ended = test::run_job({}, 2,
                                             [](coll::communicator& world) {
                                               coll::communicator twin = world.split(0);
                                               if (world.rank() == 0)
                                                 coll::barrier(world.within(600ms));
                                               coll::barrier(twin);
                                             },
                                             {.log = "warn"});
  test::require_error(ended[0], errc::timeout, {1}, test::promised::at_deadline(600ms));
  for (const test::outcome& report : {ended[0], printed.text()}) {
    INFO(report.message);
    CHECK(report.says("rank 0 is waiting in call #2 of communicator \"world\", barrier"));
    CHECK(report.says("waiting for rank 0 in call #1 of communicator \"world/1:0\", barrier"));
  }
}

TEST_CASE("a timeout blames the rank at the end of a chain of waits", "[loss]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 4,
                                             [](coll::communicator& world) {
                                               coll::communicator twin = world.split(0);
                                               int value = 0;
                                               if (world.rank() == 3) test::pause(900ms);
                                               if (world.rank() == 1 || world.rank() == 2)
                                                 coll::recv(twin, value, world.rank() + 1);
                                               coll::barrier(world.within(400ms));
                                             },
                                             {.log = "error"});
  test::require_error(ended[0], errc::timeout, {3}, test::promised::at_deadline(400ms));
  INFO(ended[0].message);
  CHECK(ended[0].says("rank 1 is waiting in recv<int32>(count=1, peer=2, tag=0)"));
}

TEST_CASE("a timeout does not blame a rank that has only just begun the call", "[loss]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3,
                                             [](coll::communicator& world) {
                                               coll::communicator twin = world.split(0);
                                               int value = 0;
                                               if (world.rank() == 0) test::pause(360ms);
                                               if (world.rank() == 1) coll::recv(twin, value, 0);
                                               coll::barrier(world.within(400ms));
                                             },
                                             {.log = "error"});
  test::require_error(ended[2], errc::timeout, {1}, test::promised::at_deadline(400ms));
  INFO(ended[2].message);
  CHECK(ended[2].says("it is waiting for rank 0 in recv<int32>"));
}

TEST_CASE("a rank that stops because of an error is not blamed for it", "[loss]") {
  const test::driven_clock clock;
  for (const bool terminates : {false, true}) {
    const test::outcomes ended = test::run_job(in_processes, 4, [&](coll::communicator& world) {
      coll::communicator pair = world.split(world.rank() / 2);
      coll::communicator other = world.split(world.rank() % 2);
      pass_round(world);
      if (world.rank() == 3) std::raise(SIGKILL);
      if (world.rank() == 2) {
        expect(test::attempt([&] { pass_round(pair); }).threw);
        if (terminates) std::raise(SIGKILL);
        return;
      }
      test::pause(400ms);
      pass_round(world.rank() == 0 ? other : world);
    });
    test::require_error(ended[1], errc::peer_lost, {3}, test::promised::after_exit(400ms));
    // Rank 3 is no member here, so only the text can name it.
    test::require_error(ended[0], errc::peer_lost, {1}, test::promised::after_exit(400ms));
    INFO(ended[0].message);
    CHECK(ended[0].says("(at fault: rank 3 of the job)"));
  }
}

TEST_CASE("every rank learns why the next coordinator stopped, however soon it does", "[loss]") {
  const test::driven_clock clock;
  for (const bool terminates : {false, true}) {
    const test::outcomes ended = test::run_job(in_processes, 4, [&](coll::communicator& world) {
      coll::communicator lower = world.split(world.rank() <= 2 ? 0 : 1);
      coll::communicator upper = world.split(world.rank() >= 2 ? 0 : 1);
      if (world.rank() != 3) return follow_rank_0(lower, terminates);
      test::freeze(350ms);  // So it is the last to find that coordinator.
      test::pause(500ms);
      pass_round(upper);
    });
    test::require_success({ended[1], ended[2]});
    // That is rank 2 of the job: rank 0 is no member here, so only the text can name it.
    test::require_error(ended[3], errc::peer_lost, {0}, test::promised::after_fault(350ms + 500ms));
    INFO(ended[3].message);
    CHECK(ended[3].says("(at fault: rank 0 of the job)"));
  }
}

TEST_CASE("a rank that was stopped during a death does not blame those that left after it",
          "[loss]") {
  const test::driven_clock clock;
  for (const bool terminates : {false, true}) {
    const test::outcomes ended = test::run_job(in_processes, 4, [&](coll::communicator& world) {
      coll::communicator lower = world.split(world.rank() <= 2 ? 0 : 1);
      int value = 0;
      if (world.rank() == 2) coll::send(world, value, 3);
      if (world.rank() != 3) return follow_rank_0(lower, terminates);
      coll::recv(world, value, 2);
      test::freeze(1500ms);
      coll::recv(world, value, 2);
    });
    test::require_success({ended[1], ended[2]});
    test::require_error(ended[3], errc::peer_lost, {0}, test::promised::after_fault(1500ms));
    INFO(ended[3].message);
    // The others would still have been there, had their diagnosis waited for this rank to thaw.
    CHECK(ended[3].says("is gone too, perhaps in consequence"));
  }
}

TEST_CASE("a diagnosis that waits for a rank to find the coordinator does not change meanwhile",
          "[loss]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(in_processes, 5, [](coll::communicator& world) {
    coll::communicator trio = world.split(world.rank() % 4 == 0 ? 0 : 1);
    coll::communicator twin = trio.split(0);
    pass_round(world);
    if (world.rank() == 0) return test::pause(200ms);
    if (world.rank() == 4) return test::freeze(1500ms);
    // Rank 1 times out waiting for rank 2, and rank 3 comes a moment after that.
    int value = 0;
    if (world.rank() == 3) {
      test::pause(850ms);
      coll::send(twin, value, 1);
    }
    if (world.rank() == 2) coll::recv(twin, value, 2);
    coll::barrier(trio.within(world.rank() == 1 ? 500ms : 10'000ms));
    coll::barrier(trio);
  });
  test::require_error(ended[1], errc::timeout, {2}, test::promised::after_deadline(500ms));
}

TEST_CASE("a new coordinator waits only once for a rank that does not find it", "[loss]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(in_processes, 7, [](coll::communicator& world) {
    // Rank 0 leaves. Each of ranks 1 to 4 then aborts its pair with the one above.
    const int rank = world.rank();
    coll::communicator even = world.split(rank / 2), odd = world.split((rank + 1) / 2);
    pass_round(world);
    if (rank == 0) return test::pause(200ms);
    if (rank == 6) return test::freeze(3s);
    coll::communicator& below = rank % 2 == 0 ? odd : even;
    coll::communicator& above = rank % 2 == 0 ? even : odd;
    expect(test::attempt([&] { coll::barrier(below); }).threw);
    if (rank == 5) return;
    above.abort("in turn");
    test::pause(2s);
  });
  test::require_success(ended);
  CHECK(ended[5].seconds < 2.2);  // Five waits would take 2.5 s.
}

TEST_CASE("a rank that ends after close has not died, even to a later coordinator", "[loss]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(in_processes, 4, [](coll::communicator& world) {
    coll::communicator rest = world.split(world.rank() == 0 ? 0 : 1);
    world.close();
    if (world.rank() == 0) return;
    test::pause(world.rank() == 3 ? 800ms : 200ms);
    expect(coll::gather(rest, 7, 0).size() == (world.rank() == 1 ? 3 : 0));
    if (world.rank() == 2) std::raise(SIGKILL);
  });
  test::require_success({ended[1], ended[3]});
}

TEST_CASE("a forked child gets an error, and does not hide its parent's death", "[loss]") {
  const test::driven_clock clock;
  for (const int parent : {0, 1}) {
    const test::outcomes ended = test::run_job(
        in_processes, 3,
        [&](coll::communicator& comm) {
          if (comm.rank() != parent) {
            test::pause(200ms);
            for (;;) pass_round(comm);
          }
          coll::request pending = coll::barrier(comm.async());
          test::pause(50ms);  // Sanitizers' allocators do not survive a fork beside a busy thread.
          const pid_t child = ::fork();
          if (child == 0) {
            const bool refused = test::attempt([&] { pass_round(comm); }).says("forked child") &&
                                 test::attempt([&] { pending.wait(); }).says("forked child") &&
                                 test::attempt([&] { comm.close(); }).says("forked child");
            {
              const coll::communicator destroyed = std::move(comm);
            }
            ::_exit(refused ? 0 : 1);
          }
          int status = 1;
          expect(::waitpid(child, &status, 0) == child && status == 0);
          if (::fork() == 0) {
            test::pause(5s);
            ::_exit(0);
          }
          std::raise(SIGKILL);
        },
        {.timeout = 3s});
    CHECK(ended[static_cast<std::size_t>(parent)].signal == SIGKILL);
    test::require_error(ended[2], errc::peer_lost, {parent},
                        {200ms, test::promised::after_fault(50ms).latest});
  }
}

TEST_CASE("a rank that is killed during start-up is named", "[loss]") {
  const test::driven_clock clock;
  for (const int victim : {0, 2}) {
    const test::reserved_port port;
    const test::outcomes ended = test::run_processes(4, [&](int rank) {
      if (rank == 3) return;  // The others are still waiting for it.
      if (rank == victim) {
        std::thread([] {
          test::pause(300ms);
          std::raise(SIGKILL);
        }).detach();
      }
      std::ignore =
          coll::connect({.rank = rank, .size = 4, .root = port.root(), .connect_timeout = 20s});
    });
    test::require_error(ended[1], errc::peer_lost, {victim}, test::promised::after_fault(300ms));
  }
}

TEST_CASE("signals that interrupt every system call do no harm", "[loss]") {
  // On the machine's clock, since the driven one would hide the interruptions from the library.
  test::require_success(test::run_job(in_processes, 3, [](coll::communicator& comm) {
    struct sigaction handler{};
    handler.sa_handler = [](int) {};
    ::sigaction(SIGALRM, &handler, nullptr);
    ::ualarm(200, 200);
    for (int turn = 0; turn < 20; ++turn) {
      if (turn == comm.rank()) test::pause(120ms);
      std::vector<int> values(200'000, 1);
      coll::all_reduce(comm, values);
      expect(values == std::vector<int>(200'000, 3));
    }
    comm.shrink().close();
  }));
}
