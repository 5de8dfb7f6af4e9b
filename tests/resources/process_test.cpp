// The application owns its floating-point state, signals, descriptors, limits and lifetime.

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <functional>
#include <stdexcept>
#include <thread>
#include <vector>

#include <detail/os/socket.hpp>
#include <detail/state/deadline.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

namespace process {
namespace {

using namespace std::chrono_literals;
using coll::errc;
using coll::detail::descriptor;
using test::expect;

const test::setting in_processes{test::ranks_as::processes, "shm"};

/// Two processes, each of which calls `before` and then connects.
test::outcomes run_after(const std::function<void()>& before, const test::rank_body& body,
                         coll::options given = {}) {
  const test::reserved_port port;
  given.size = 2;
  given.root = port.root();
  return test::run_processes(2, [&](int rank) {
    given.rank = rank;
    before();
    coll::communicator comm = coll::connect(given);
    body(comm);
    comm.close();
  });
}

void set_limit(decltype(RLIMIT_FSIZE) resource, rlim_t most) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = most;
  expect(::setrlimit(resource, &limit) == 0);
}

/// Waits in each way that there is: rank 1 is late for every call.
void wait_in_every_way(coll::communicator& comm) {
  const auto lag = [&] { test::pause(comm.rank() * 120ms); };
  int value = comm.rank();
  lag();
  const coll::request queued = coll::barrier(comm.async().within(coll::never));
  coll::barrier(comm.within(std::chrono::duration<double>::max()));
  lag();
  coll::send_recv(comm, comm.rank(), 1 - comm.rank(), value, 1 - comm.rank());
  lag();
  expect(value == 1 - comm.rank() && coll::all_reduce(comm, 1) == 2);
}

std::atomic<int> faults_handled;

}  // namespace

TEST_CASE("a time is converted exactly, and a huge one is the longest", "[process]") {
  using coll::detail::seconds;
  using coll::detail::to_ticks;
  for (const std::chrono::nanoseconds time : {0ns, 1ns, 999'999'999ns, 1'800'000'000'001ns})
    CHECK(to_ticks(time) == time);
  CHECK(to_ticks(seconds(-1)) == 0s);
  CHECK(to_ticks(seconds::max()) == coll::detail::longest_time);
  CHECK(to_ticks(coll::never) == coll::detail::longest_time);
}

TEST_CASE("the library's own work raises no floating-point exception", "[process]") {
  const test::driven_clock clock;
  const auto trap_all = [] {
    std::feclearexcept(FE_ALL_EXCEPT);
    ::feenableexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO | FE_UNDERFLOW);
    std::fesetround(FE_UPWARD);
  };
  for (const std::chrono::duration<double> limit : {coll::never, coll::never.max(), {7.1s}}) {
    test::require_success(
        run_after(trap_all,
                  [](coll::communicator& comm) {
                    wait_in_every_way(comm);
                    expect(std::fetestexcept(FE_ALL_EXCEPT) == 0 && std::fegetround() == FE_UPWARD);
                  },
                  {.timeout = limit, .connect_timeout = limit, .silence_timeout = limit}));
  }
}

TEST_CASE("an asynchronous call rounds as a blocking one does", "[process]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD}) {
      std::vector<float> blocking(40, comm.rank() == 0 ? 1.0F : 0x1p-30F), deferred = blocking;
      std::fesetround(mode);
      coll::request started = coll::all_reduce(comm.async(), deferred);
      coll::all_reduce(comm, blocking);
      started.wait();
      expect(deferred == blocking && (deferred[0] > 1) == (mode == FE_UPWARD));
    }
  }));
}

TEST_CASE("an operator has the caller's stack and fault handlers in the background", "[process]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    pthread_attr_t small{};
    ::pthread_attr_init(&small);
    ::pthread_attr_setstacksize(&small, 256 << 10);
    ::pthread_setattr_default_np(&small);
    std::signal(SIGFPE, [](int) { ++faults_handled; });
    std::vector<int> data{1};
    coll::all_reduce(comm.async(), data, [](int a, int b) {
      std::array<volatile char, 4 << 20> workspace;
      for (std::size_t at = workspace.size(); at > 0; at -= 4096) workspace[at - 1] = 0;
      std::raise(SIGFPE);
      return a + b + workspace.back();
    }).wait();
    expect(data[0] == 2 && faults_handled == 1);
  }));
}

TEST_CASE("standard streams that were closed at connect can be opened later", "[process]") {
  const auto close_all = [] {
    for (const int stream : {0, 1, 2}) ::close(stream);
  };
  const auto reopen = [] {
    for (const int stream : {0, 1, 2}) expect(::open("/dev/null", O_RDWR) == stream);
  };
  test::require_success(run_after(close_all, [&](coll::communicator& comm) {
    coll::barrier(comm);
    test::pause(50ms);  // The monitor may be holding one for a moment, as it moves a socket up.
    reopen();
    wait_in_every_way(comm);
  }));
}

TEST_CASE("a full standard error does not stop the heartbeats", "[process]") {
  const test::driven_clock clock;
  const auto fill_pipe = [] {
    std::array<int, 2> ends{};
    expect(::pipe2(ends.data(), O_NONBLOCK) == 0);
    while (::write(ends[1], ends.data(), sizeof ends) > 0) continue;
    ::fcntl(ends[1], F_SETFL, 0);
    ::dup2(ends[1], STDERR_FILENO);
  };
  test::require_success(run_after(fill_pipe,
                                  [](coll::communicator& comm) {
                                    test::pause(comm.rank() * 1800ms);  // Past the warning.
                                    coll::barrier(comm);
                                  },
                                  {.timeout = 2s, .silence_timeout = 400ms}));
}

TEST_CASE("a limit on the size of files does not kill a rank", "[process]") {
  test::require_success(run_after([] { set_limit(RLIMIT_FSIZE, 100'000); }, wait_in_every_way));
  const test::outcomes ended = run_after([] {},
                                         [](coll::communicator& comm) {
                                           coll::communicator part = comm.split(0);
                                           set_limit(RLIMIT_FSIZE, 100'000);
                                           coll::barrier(comm);
                                           coll::barrier(part);
                                         });
  for (const test::outcome& each : ended) {
    INFO(each.message);
    CHECK(each.code == errc::resource);
    CHECK(each.says("ulimit -f"));
  }
}

TEST_CASE("a link opens once the user's other descriptors have arrived", "[process]") {
  const auto drop_privilege = [] { expect(::geteuid() != 0 || ::setuid(54321) == 0); };
  test::require_success(run_after(drop_privilege, [](coll::communicator& comm) {
    set_limit(RLIMIT_NOFILE, 64);
    coll::communicator part = comm.split(0);
    std::array<int, 2> ends{};
    expect(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    const descriptor file(::memfd_create("travelling", 0));
    while (coll::detail::send_some(ends[0], "x", file) == 1) continue;
    expect(errno == ETOOMANYREFS);
    coll::barrier(comm);
    const std::jthread receiver([&] {
      test::pause(300ms);
      ::close(ends[1]);
    });
    coll::barrier(part);
  }));
}

TEST_CASE("a suspension of the whole job does not count against connect", "[process]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  test::require_success(test::run_processes(3, [&](int rank) {
    const std::jthread suspender([] {
      test::pause(100ms);
      test::freeze(3s);
    });
    if (rank == 2) test::pause(3200ms);
    coll::connect({.rank = rank, .size = 3, .root = port.root(), .connect_timeout = 1s}).close();
  }));
}

TEST_CASE("an exception unwinds past a request that cannot finish, and the peers are told",
          "[process]") {
  const test::driven_clock clock;
  for (const bool is_collective : {false, true}) {
    const test::outcomes ended = test::run_job({}, 2, [&](coll::communicator& comm) {
      int value = 0;
      if (comm.rank() == 1) return coll::recv(comm, value, 0);
      const coll::request pending =
          is_collective ? coll::barrier(comm.async()) : coll::recv(comm.async(), value, 1);
      throw std::domain_error("mine");
    });
    CHECK(ended[0].message == "mine");
    const auto patience = is_collective ? 2000ms : 250ms;
    test::require_ended_in(ended[0], {patience, patience + 250ms});
    test::require_error(ended[1], errc::aborted, {0}, {patience, patience + 250ms});
  }
}

TEST_CASE("a request that is about to finish outlasts an exception unharmed", "[process]") {
  const test::driven_clock clock;
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    std::vector<int> data{1};
    test::pause(comm.rank() * 1000ms);
    expect(test::attempt([&] {
             const coll::request pending = coll::all_reduce(comm.async(), data);
             throw std::domain_error("mine");
           }).message == "mine");
    expect(data[0] == 2);
    comm.close();
  }));
}

TEST_CASE("prints to a closed standard stream do not reach a link", "[process]") {
  const test::driven_clock clock;
  test::require_success(
      test::run_job({test::ranks_as::processes, "tcp"}, 2, [](coll::communicator& comm) {
        if (comm.rank() == 0) test::pause(100ms);
        if (comm.rank() == 1) ::close(STDOUT_FILENO);
        expect(coll::all_reduce(comm, 1) == 2);
        if (comm.rank() == 1) expect(::write(STDOUT_FILENO, "noise", 5) < 0);
        expect(coll::all_reduce(comm, 1) == 2);
      }));
}

}  // namespace process
