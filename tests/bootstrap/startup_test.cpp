#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <detail/config/launchers.hpp>
#include <detail/config/settings.hpp>
#include <detail/os/machine.hpp>
#include <detail/os/socket_address.hpp>

#include <detail/state/call_state.hpp>

#include <net/job/crowding.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

using variables = std::map<std::string, std::string>;

/// In a process of its own, so that the test's environment stays as it is.
test::outcome with_variables(const variables& given, const std::function<void()>& body) {
  return test::run_processes(1,
                             [&](int) {
                               for (const auto& [name, value] : given) {
                                 ::setenv(name.c_str(), value.c_str(), 1);
                               }
                               body();
                             })
      .front();
}

void join(const coll::options& given) {
  coll::communicator comm = coll::connect(given);
  expect(coll::all_reduce(comm, 1) == given.size);
}

std::ptrdiff_t count_entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

}  // namespace

TEST_CASE("with no variables a process is the only rank", "[startup]") {
  test::require_success({with_variables({{"COLL_RANK", ""}}, [] {
    coll::communicator comm = coll::connect();
    expect(comm.rank() == 0 && comm.size() == 1);
    expect(coll::all_reduce(comm, 2.5) == 2.5);
  })});
}

TEST_CASE("ranks meet through the variables, even if rank 0 starts last", "[startup]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  test::require_success(test::run_processes(3, [&](int rank) {
    ::setenv("COLL_RANK", std::to_string(rank).c_str(), 1);
    ::setenv("COLL_SIZE", " 3 ", 1);
    ::setenv("COLL_ROOT", ("localhost:" + std::to_string(port.port())).c_str(), 1);
    if (rank == 0) test::pause(300ms);
    coll::communicator first = coll::connect();
    coll::communicator second = coll::connect();
    expect(first.rank() == rank && first.size() == 3);
    expect(coll::all_reduce(second, rank) == 3 && coll::all_reduce(first, 1) == 3);
  }));
}

TEST_CASE("a field wins over its variable, and run ignores the launcher", "[startup]") {
  const variables launcher{
      {"COLL_RANK", "5"}, {"COLL_SIZE", "9"}, {"COLL_ROOT", "nonsense"}, {"COLL_TIMEOUT", "soon"}};
  test::require_success({with_variables(launcher, [] {
    expect(coll::connect({.size = 1, .timeout = 5s}).size() == 1);
    coll::run(2, [](auto& comm) { expect(coll::all_reduce(comm, 1) == 2); }, {.timeout = 60s});
  })});
}

TEST_CASE("settings are read as people type them", "[startup]") {
  const test::driven_clock clock;
  using coll::detail::parse_duration;
  CHECK(parse_duration("90") == 90s);
  CHECK(parse_duration("90 S") == 90s);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("1.5m") == 90s);
  CHECK(parse_duration("2h") == 2h);
  CHECK(parse_duration("Never") == coll::never);
  const variables typed{{"COLL_RANK", " 1"},
                        {"COLL_SIZE", "2\r"},
                        {"COLL_ROOT", "[::1]:294"},
                        {"COLL_TRANSPORT", " TCP"},
                        {"COLL_TIMEOUT", ""}};
  test::require_success({with_variables(typed, [] {
    const coll::detail::settings read = coll::detail::read_settings({});
    expect(read.rank == 1 && read.size == 2 && read.transport == "tcp" && read.timeout == 30min);
    expect(read.root_host == "::1" && read.root_port == 294);
  })});
}

TEST_CASE("a bad setting is named with its value and what is allowed", "[startup]") {
  const test::driven_clock clock;
  const std::vector<std::vector<std::string>> mistakes{
      {"COLL_RANK", "abc", "from 0 to 1"},
      {"COLL_RANK", "2", "from 0 to 1"},
      {"COLL_SIZE", "0", "from 1"},
      {"COLL_ROOT", "localhost", "host:port"},
      {"COLL_ROOT", "localhost:70000", "65535"},
      {"COLL_ROOT", "::1:80", "[IPv6"},
      {"COLL_ROOT", "", "not set"},
      {"COLL_TRANSPORT", "ib", "auto, shm, tcp or ucx"},
      {"COLL_INTERFACE", "^", "such as ib"},
      {"COLL_LOG", "debug", "error, warn or info"},
      {"COLL_TIMEOUT", "-1", "positive"},
      {"COLL_TIMEOUT", "nan", "positive"},
      {"COLL_CONNECT_TIMEOUT", "5 weeks", "500ms"}};
  for (const std::vector<std::string>& mistake : mistakes) {
    variables given{{"COLL_RANK", "0"}, {"COLL_SIZE", "2"}, {"COLL_ROOT", "127.0.0.1:1"}};
    given[mistake[0]] = mistake[1];
    const test::outcome ended = with_variables(given, [] { static_cast<void>(coll::connect()); });
    test::require_error(ended, errc::bootstrap, {});
    INFO(ended.message);
    for (const std::string& part : mistake) CHECK(ended.says(part));
  }
}

TEST_CASE("ranks that never start are named on those that did", "[startup]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    join({.rank = rank, .size = 4, .root = port.root(), .connect_timeout = rank == 0 ? 60s : 1s});
  });
  for (const test::outcome& each : ended)
    test::require_error(each, errc::bootstrap, {2, 3}, test::promised::after_deadline(1s));

  const test::outcome alone = test::attempt(
      [&] { join({.rank = 1, .size = 2, .root = port.root(), .connect_timeout = 100ms}); });
  test::require_error(alone, errc::bootstrap, {0}, test::promised::after_deadline(100ms));
  CHECK(alone.says(port.root()));
}

TEST_CASE("ranks that contradict each other are refused, with both sides", "[startup]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  const std::vector<std::pair<coll::options, const char*>> conflicts{
      {{.rank = 0, .size = 2}, "two processes claim rank 0"},
      {{.rank = 1, .size = 3}, "rank 0 has 2"},
      {{.rank = 1, .size = 2, .transport = "tcp"}, "rank 0 has auto"}};
  for (const auto& conflict : conflicts) {
    const test::outcomes ended = test::run_processes(2, [&](int index) {
      coll::options given = index == 0 ? coll::options{.rank = 0, .size = 2} : conflict.first;
      given.root = port.root();
      given.connect_timeout = 2s;
      test::pause(index * 100ms);
      join(given);
    });
    INFO(ended[0].message << "\n" << ended[1].message);
    CHECK((ended[0].code == errc::bootstrap && ended[1].code == errc::bootstrap));
    CHECK((ended[0].says(conflict.second) || ended[1].says(conflict.second)));
  }

  for (const test::outcome& each : test::run_processes(3, [&](int index) {
         join({.rank = std::min(index, 1), .size = 3, .root = port.root()});
       })) {
    test::require_error(each, errc::bootstrap, {1});
    CHECK(each.says("two processes claim rank 1"));
  }
}

TEST_CASE("unrelated clients and another job's rank do a job no harm", "[startup]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    std::vector<coll::detail::descriptor> clients;
    if (rank == 1) {
      const test::outcome foreign = test::attempt(
          [&] { join({.rank = 1, .size = 2, .root = port.root(), .token = "theirs"}); });
      expect(foreign.code == errc::bootstrap && foreign.says("COLL_TOKEN"), foreign.message);
      const auto root = coll::detail::resolve("127.0.0.1", port.port()).addresses.at(0);
      for (const std::string noise : {"", "GET / HTTP/1.1\r\n\r\n", "\xFF\xFF\xFF\x7F"}) {
        const int socket = clients.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
        expect(::connect(socket, root.data(), root.size()) == 0);
        expect(::send(socket, noise.data(), noise.size(), MSG_NOSIGNAL) >= 0);
      }
    }
    join({.rank = rank, .size = 2, .root = port.root(), .token = "ours"});
  });
  test::require_success(ended);
}

TEST_CASE("memory is shared only by the pairs that prove they can", "[startup]") {
  const test::driven_clock clock;
  if (!test::can_mix()) return;
  const test::setting mixed{test::ranks_as::processes, "mixed"};
  test::require_success(test::run_job(mixed, 5, [](coll::communicator& comm) {
    expect(coll::detail::access::context(comm).state().facts().host_of ==
           std::vector{0, 1, 0, 0, 4});
    expect(coll::all_reduce(comm.with(coll::direct{}), 1) == 5);
    std::ifstream maps("/proc/self/maps");
    int segments = 0;
    for (std::string line; std::getline(maps, line);) segments += test::names_segment(line);
    expect(segments == (comm.rank() % 3 == 1 ? 0 : 2));
  }));
  for (const test::outcome& each : test::run_job(mixed, 3, [](auto&) {}, {.transport = "shm"})) {
    test::require_error(each, errc::bootstrap, {1});
  }
}

TEST_CASE("a rank that runs out of descriptors is named, with its limit", "[startup]") {
  const test::driven_clock clock;
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, "shm"}, 3, [](coll::communicator& comm) {
        rlimit limit{};
        ::getrlimit(RLIMIT_NOFILE, &limit);
        const rlimit none{3, limit.rlim_max};
        expect(coll::all_reduce(comm.with(coll::tree{}), 1) == 3);  // Links 1 and 2 only to 0.
        if (comm.rank() == 2) ::setrlimit(RLIMIT_NOFILE, &none);
        expect(coll::all_reduce(comm.with(coll::tree{}), 1) ==
               3);  // Nobody connects to it before that.
        static_cast<void>(coll::all_reduce(comm.with(coll::ring{}), 1));
      });
  test::require_error(ended[0], errc::resource, {2});
  CHECK(ended[0].says("ulimit -n"));
}

TEST_CASE("connecting again and again leaves no descriptor, thread or segment", "[startup]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  test::require_success(test::run_processes(3, [&](int rank) {
    const auto cycle = [&](int turn) {
      coll::communicator comm = coll::connect(
          {.rank = rank, .size = 3, .root = port.root(), .transport = turn % 2 ? "tcp" : "shm"});
      expect(coll::all_reduce(comm, 1) == 3);
      if (turn % 3 == 0) comm.close();
    };
    cycle(0);
    test::pause(100ms);  // A joined thread stays listed for a moment.
    const auto descriptors = count_entries("/proc/self/fd");
    const auto threads = count_entries("/proc/self/task");
    for (int turn = 0; turn < 1000; ++turn) cycle(turn);
    test::pause(100ms);
    expect(count_entries("/proc/self/fd") == descriptors);
    expect(count_entries("/proc/self/task") == threads);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) expect(!test::names_segment(line));
  }));
}

// Start-up passes its rounds down a tree, whose connections must be closed before the monitor's
// thread takes over their event loop. ThreadSanitizer sees it if they are not.
TEST_CASE("a job with two levels in its start-up tree starts as threads", "[startup]") {
  test::require_success(test::run_job({}, 70, [](coll::communicator& comm) {
    expect(coll::all_reduce(comm.with(coll::tree{}), 1) == 70);
  }));
}

TEST_CASE("cores are counted over all ranks' masks, and capped by the cgroup", "[startup]") {
  CHECK(coll::detail::count_cores({"\x01", "\x02", std::string("\x01\x80")}) == 3);

  const std::filesystem::path mount =
      std::filesystem::temp_directory_path() / ("coll-cgroup-" + std::to_string(::getpid()));
  std::filesystem::create_directories(mount / "job/step");
  std::filesystem::create_directories(mount / "cpuacct,cpu/job");
  std::ofstream(mount / "job/cpu.max") << "250000 100000\n";
  std::ofstream(mount / "job/step/cpu.max") << "max 100000\n";
  std::ofstream(mount / "cpuacct,cpu/job/cpu.cfs_quota_us") << "400000\n";
  std::ofstream(mount / "cpuacct,cpu/job/cpu.cfs_period_us") << "100000\n";
  const std::string mounts = coll::detail::concat(
      "30 20 0:26 / ", mount.string(), " rw shared:4 - cgroup2 cgroup2 rw\n", "31 20 0:27 /docker ",
      mount.string(), "/cpuacct,cpu rw - cgroup cgroup rw,cpuacct,cpu\n");
  const auto quotas = [&](std::string_view groups) {
    return coll::detail::cpu_quotas(groups, mounts);
  };
  CHECK(quotas("0::/job/step\n").at(0).cores == 2);
  CHECK(quotas("3:cpuset:/\n1:cpuacct,cpu:/docker/job\n").at(0).cores == 4);
  CHECK(quotas("0::/\n").empty());

  // Four ranks on eight cores, of which some share a quota of two.
  const std::vector<coll::detail::cpu_quota> own = quotas("0::/job/step\n");
  for (const int sharers : {2, 3}) {
    coll::detail::member_table members;
    for (int rank = 0; rank < 4; ++rank) {
      members[rank].cores = "\xFF";
      if (rank < sharers) members[rank].quotas = {quotas("0::/job\n").at(0).group};
    }
    CHECK(coll::detail::is_crowded(members, "", own) == (sharers == 3));
    CHECK(coll::detail::spare_cores(members, "") == 4);
  }
  std::filesystem::remove_all(mount);
}
