// What is particular to UCX. The other suites run over it too; see CMakeLists.txt.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <detail/state/call_state.hpp>
#include <net/ucx.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "ucx_faults.hpp"

namespace over_ucx {
namespace {

using namespace std::chrono_literals;
using test::expect;

const test::setting in_processes{test::ranks_as::processes, "tcp"};

void check_sum(coll::communicator& comm, std::size_t count, auto algorithm) {
  std::vector<int> data(count);
  std::iota(data.begin(), data.end(), comm.rank());
  coll::all_reduce(comm.with(algorithm), data);
  const int n = comm.size();
  for (std::size_t i = 0; i < count; ++i)
    expect(data[i] == n * static_cast<int>(i) + n * (n - 1) / 2, "a sum is wrong");
}

std::string route_to(const coll::communicator& comm, int peer) {
  return coll::detail::access::context(comm).state().owner()->rdma_route(peer);
}

/// Runs `body` with the standard error in a file, and returns what was printed.
std::string stderr_of(const std::function<void()>& body) {
  const coll::detail::descriptor file(::memfd_create("stderr", 0)), before(::dup(STDERR_FILENO));
  ::dup2(file.get(), STDERR_FILENO);
  body();
  ::dup2(before.get(), STDERR_FILENO);
  return coll::detail::read_system_file("/proc/self/fd/" + std::to_string(file.get()));
}

/// Three ranks, of which rank 1 is a host of its own.
test::outcomes run_on_two_hosts(const test::rank_body& body) {
  return test::run_job({test::ranks_as::processes, "mixed"}, 3, body, {.log = "warn"});
}

std::size_t count_entries(const char* folder) {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator(folder), {}));
}

}  // namespace

TEST_CASE("net::ucx can be named, and leaves no descriptor, thread or endpoint", "[ucx]") {
  test::require_success(test::run_processes(1, [](int) {
    const auto held = [] {
      return count_entries("/proc/self/fd") + count_entries("/proc/self/task");
    };
    const std::size_t before = held();
    coll::run<coll::net::ucx>(3, [](auto& comm) {
      expect(!route_to(comm, (comm.rank() + 1) % 3).empty());
      check_sum(comm, 300'000, coll::ring{});
    });
    // A thread may be listed for a moment past its join.
    for (int tries = 0; tries < 500 && held() != before; ++tries) test::pause(10ms);
    expect(held() == before && test::ucx::endpoints == 0);
  }));
}

TEST_CASE("a rank of a ring holds two endpoints, and a split gives its own back", "[ucx]") {
  test::require_success(test::run_job(in_processes, 12, [](coll::communicator& comm) {
    check_sum(comm, 100'000, coll::ring{});
    expect(test::ucx::endpoints == 2);
    check_sum(comm, 100'000, coll::ring{});
    // A split goes by Bruck's algorithm, with the peers 1, 2, 4 and 8 away in each direction.
    for (int turn = 0; turn < 5; ++turn) {
      coll::communicator part = comm.split(0);
      check_sum(part, 100'000, coll::ring{});
    }
    for (int tries = 0; tries < 500 && test::ucx::endpoints != 6; ++tries) test::pause(10ms);
    expect(test::ucx::endpoints == 6, std::to_string(test::ucx::endpoints));
    coll::barrier(comm.with(coll::ring{}));
  }));
}

TEST_CASE("UCX has no signal handler, and its threads take no signal", "[ucx]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    check_sum(comm, 100'000, coll::automatic{});
    for (const int number : {SIGHUP, SIGBUS, SIGSEGV}) {
      struct sigaction now{};
      ::sigaction(number, nullptr, &now);
      expect(now.sa_handler == SIG_DFL || now.sa_handler == SIG_IGN, std::to_string(number));
    }
    int open_threads = 0;
    for (const auto& each : std::filesystem::directory_iterator("/proc/self/task")) {
      const std::string status = coll::detail::read_system_file(each.path() / "status");
      const auto blocked = std::stoull(status.substr(status.find("SigBlk:") + 7), nullptr, 16);
      open_threads += (blocked >> (SIGTERM - 1) & 1) == 0;
    }
    expect(count_entries("/proc/self/task") >= 4 && open_threads == 1);
  }));
}

TEST_CASE("a forked child neither uses nor harms its parent's connections", "[ucx]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    std::vector<int> data(300'000, 1);
    coll::all_reduce(comm, data);
    const pid_t child = ::fork();
    if (child == 0) {
      const bool has_data = std::ranges::count(data, 2) == std::ssize(data);
      const test::outcome used = test::attempt([&] { coll::barrier(comm); });
      {
        const coll::communicator destroyed = std::move(comm);
      }
      const test::outcome own = test::attempt([] { coll::run<coll::net::ucx>(2, [](auto&) {}); });
      ::_exit(has_data && used.says("forked child") && own.says("was forked while") ? 0 : 1);
    }
    // The pages are now shared with the child, and the card must still see the parent's.
    std::ranges::fill(data, 3);
    coll::all_reduce(comm, data);
    expect(std::ranges::count(data, 6) == std::ssize(data));
    int status = -1;
    expect(::waitpid(child, &status, 0) == child && status == 0, std::to_string(status));
  }));
}

TEST_CASE("a buffer may be freed and its address used again", "[ucx]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    constexpr std::size_t count = 200'000, bytes = count * sizeof(int);
    void* place = nullptr;
    for (int turn = 1; turn <= 5; ++turn) {
      place = ::mmap(place, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (turn > 1 ? MAP_FIXED : 0), -1, 0);
      const std::span data(static_cast<int*>(place), count);
      std::ranges::fill(data, turn + comm.rank());
      coll::all_reduce(comm, data);
      expect(std::ranges::count(data, 2 * turn + 1) == std::ssize(data));
      ::munmap(place, bytes);
      // So that nothing else takes the address.
      expect(::mmap(place, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == place);
    }
  }));
}

TEST_CASE("a buffer that cannot be registered is copied", "[ucx]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    constexpr std::size_t count = 200'000;
    const std::span zeros(static_cast<const int*>(::mmap(nullptr, count * sizeof(int), PROT_READ,
                                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                          count);
    std::vector<int> sums(count, 1), heard(count, 1);
    coll::all_reduce(comm, zeros, sums);
    coll::send_recv(comm, zeros, 1 - comm.rank(), heard, 1 - comm.rank());
    expect(std::ranges::equal(sums, zeros) && std::ranges::equal(heard, zeros));
  }));
}

TEST_CASE("a link holds a second message while its receiver waits for another rank", "[ucx]") {
  test::require_success(test::run_job(in_processes, 3, [](coll::communicator& comm) {
    const auto on = comm.within(20s).with(coll::direct{});
    std::vector<int> in(5000, 1), out(in.size());
    int token = 0;
    coll::barrier(on);
    if (comm.rank() == 0) test::pause(3ms);
    if (comm.rank() == 1) coll::recv(on, token, 2);
    for (int turn = 0; turn < 2; ++turn) coll::reduce(on, in, out, 0);
    if (comm.rank() == 2) coll::send(on, token, 1);
    expect(comm.rank() != 0 || std::ranges::count(out, 3) == std::ssize(out));
  }));
}

TEST_CASE("calls that fail while one buffer is on several links throw in time", "[ucx]") {
  for (const bool has_other_call : {false, true}) {
    INFO((has_other_call ? "on two communicators" : "on one"));
    test::require_success(test::run_job(in_processes, 3, [=](coll::communicator& comm) {
      coll::communicator failing = comm.split(0), other = comm.split(0);
      for (coll::communicator* const each : {&comm, &failing, &other})
        check_sum(*each, 10, coll::direct{});
      // Nobody receives it, and it is more than is set aside.
      std::vector<int> data(comm.rank() == 0 ? 1 << 20 : 0);
      const auto send_in_vain = [&](coll::communicator& on, std::chrono::milliseconds limit) {
        const auto start = std::chrono::steady_clock::now();
        const test::outcome ended =
            test::attempt([&] { coll::broadcast(on.within(limit).with(coll::direct{}), data, 0); });
        expect(ended.code == coll::errc::timeout, ended.message);
        expect(std::chrono::steady_clock::now() - start < 5s, "UCX kept the buffer");
      };
      if (comm.rank() == 0) {
        auto beside = std::async(std::launch::async, [&] {
          if (has_other_call) send_in_vain(other, 900ms);
        });
        send_in_vain(failing, 200ms);
        beside.get();
      }
      coll::barrier(comm);
    }));
  }
}

TEST_CASE("messages that overtake one another are put back in order", "[ucx]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    test::ucx::reorders = true;
    for (int turn = 0; turn < 60; ++turn) {
      std::vector<int> data(turn % 5 == 4 ? 20'000 : 10, comm.rank() == 0 ? turn : -1);
      if (comm.rank() == 1 && turn % 5 == 0) test::pause(2ms);
      coll::broadcast(comm, data, 0);
      expect(std::ranges::count(data, turn) == std::ssize(data));
    }
    expect(coll::all_reduce(comm, test::ucx::overtaken.load()) > 0);
  }));
}

TEST_CASE("a pair that fails at start-up falls back to TCP, with a warning", "[ucx]") {
  test::ucx::refuses_endpoints = true;
  test::outcomes ended;
  const std::string printed = stderr_of([&] {
    ended = run_on_two_hosts([](coll::communicator& comm) {
      expect(route_to(comm, 1).empty() && route_to(comm, 0).empty());
      check_sum(comm, 300'000, coll::direct{});
    });
  });
  const test::outcomes strict = test::run_job(in_processes, 2, [](auto&) {});
  test::ucx::refuses_endpoints = false;

  test::require_success(ended);
  CHECK(printed ==
        "coll: warning: the pair of ranks 0 and 1, and 1 more, will use TCP in place of RDMA: UCX "
        "could not connect: Destination is unreachable\n");
  for (const test::outcome& each : strict) {
    CHECK(each.code == coll::errc::bootstrap);
    CHECK(each.ranks == std::vector{0, 1});
    CHECK(each.says("cannot use it: UCX could not connect"));
  }
}

TEST_CASE("a link that fails as it opens falls back too, unless UCX was asked for", "[ucx]") {
  for (const int refuser : {0, 1}) {
    INFO("rank " << refuser);
    const auto body = [refuser](coll::communicator& comm) {
      check_sum(comm, 1, coll::direct{});
      test::ucx::refuses_endpoints = comm.rank() == refuser;
      coll::communicator part = comm.split(0);
      check_sum(part, 300'000, coll::direct{});
      check_sum(comm, 300'000, coll::direct{});
      if (comm.rank() < 2) expect(route_to(comm, 1 - comm.rank()).empty());
    };
    test::outcomes ended;
    const std::string printed = stderr_of([&] { ended = run_on_two_hosts(body); });
    test::require_success(ended);
    CHECK(printed.find("the pair of ranks 0 and 1 will use TCP in place of RDMA: UCX could not") !=
          std::string::npos);
    for (const test::outcome& each : test::run_job(in_processes, 2, body)) {
      INFO(each.message);
      CHECK(each.code == coll::errc::peer_lost);
      CHECK(each.says("UCX could not connect"));
    }
  }
}

TEST_CASE("a peer that dies just as UCX connects to it is reported as lost", "[ucx]") {
  const test::outcomes ended = test::run_job(in_processes, 2, [](coll::communicator& comm) {
    const std::vector<pid_t> processes = coll::all_gather(comm, ::getpid());
    if (comm.rank() == 0) test::ucx::dies_after_connect = processes[1];
    // UCX may use a connection that the peer has made, so one link need not be enough.
    for (int link = 0; link < 100; ++link) comm.split(0).close();
  });
  CHECK(ended[1].signal == SIGKILL);
  CHECK(ended[0].signal == 0);
  CHECK(ended[0].code == coll::errc::peer_lost);
}

}  // namespace over_ucx
