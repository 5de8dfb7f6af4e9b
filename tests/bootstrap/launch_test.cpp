#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include <detail/config/settings.hpp>
#include <detail/os/socket_address.hpp>
#include <net/bootstrap/handshake.hpp>
#include <net/socket/greeting.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

using environment = std::map<std::string, std::string>;

void inherit(const environment& given) {
  for (const auto& [name, value] : given) ::setenv(name.c_str(), value.c_str(), 1);
}

environment under_torchrun(int rank, const std::string& id, int restarts = 0) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", "2"},
          {"LOCAL_WORLD_SIZE", "2"},
          {"MASTER_ADDR", "localhost"},
          {"MASTER_PORT", "29500"},
          {"TORCHELASTIC_RUN_ID", id},
          {"TORCHELASTIC_RESTART_COUNT", std::to_string(restarts)}};
}

coll::detail::descriptor connect_and_send(const coll::detail::address& to,
                                          const std::string& bytes) {
  coll::detail::descriptor socket(::socket(to.family(), SOCK_STREAM, 0));
  for (int tries = 0; ::connect(socket.get(), to.data(), to.size()) != 0; ++tries) {
    expect(tries < 2000, "nothing listens at " + to.text());
    test::pause(5ms);
  }
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return socket;
}

std::string read_to_end(const coll::detail::descriptor& socket) {
  std::string all;
  for (char letter = 0; ::recv(socket.get(), &letter, 1, 0) == 1;) all += letter;
  return all;
}

std::vector<coll::detail::address> own_listeners() {
  std::vector<coll::detail::address> found;
  for (int socket = 0; socket < 100; ++socket) {
    int listens = 0;
    socklen_t size = sizeof listens;
    ::getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
    if (listens != 0) found.push_back(coll::detail::address::of(socket));
  }
  return found;
}

using port_pair = std::array<std::uint16_t, 2>;

port_pair ports_of(coll::communicator& comm, int rank) {
  const std::vector<coll::detail::address> own = own_listeners();
  port_pair ports{own.at(0).port(), own.at(1).port()};
  coll::broadcast(comm, ports, rank);
  return ports;
}

/// Listens on these ports, sends each client `reply`, and closes without a reset.
std::jthread take_over(const port_pair& ports, const std::string& reply) {
  using namespace coll::detail;
  std::vector<descriptor> listeners;
  for (const std::uint16_t port : ports)
    listeners.push_back(listen_on(address::numeric("127.0.0.1", port)));
  return std::jthread([listeners = std::move(listeners), reply](const std::stop_token& stop) {
    for (std::vector<descriptor> clients; !stop.stop_requested(); test::pause(1ms)) {
      for (const descriptor& listener : listeners) {
        descriptor client(::accept(listener.get(), nullptr, nullptr));
        if (!client) continue;
        ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
        ::shutdown(client.get(), SHUT_WR);
        clients.push_back(std::move(client));
      }
    }
  });
}

}  // namespace

TEST_CASE("the innermost launcher says which rank this is", "[launch]") {
  const environment batch{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}};
  const std::vector<std::pair<environment, const char*>> layers{
      {{{"SLURM_PROCID", "1"},
        {"SLURM_STEP_NUM_TASKS", "9"},
        {"SLURM_STEP_NODELIST", "n[01-09]"},
        {"PMI_RANK", "1"},
        {"PMI_SIZE", "9"}},
       "srun"},
      {{{"PMI_RANK", "2"}, {"MPI_LOCALNRANKS", "1"}}, "Hydra"},
      {{{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "9"}}, "Open MPI"},
      {{{"RANK", "4"}, {"WORLD_SIZE", "9"}, {"MASTER_ADDR", "n01"}}, "torchrun"},
      {{{"COLL_RANK", "5"}, {"COLL_SIZE", "9"}, {"COLL_ROOT", "n01:1"}}, "COLL_RANK"}};
  test::require_success(test::run_processes(1, [&](int) {
    inherit(batch);
    expect(coll::detail::read_settings({}).size == 1, "a batch script is no step");
    int rank = 0;
    for (const auto& [layer, launcher] : layers) {
      inherit(layer);
      const coll::detail::settings read = coll::detail::read_settings({});
      expect(read.rank == ++rank && read.size == 9 && read.launcher == launcher, launcher);
      expect(coll::detail::read_settings({.root = "mine:7"}).root_port == 7);
    }
  }));
  CHECK(coll::detail::first_host("gpu[007-009,12],cpu3") == "gpu007");
  CHECK(coll::detail::first_host("rack[2,4]-n[01-16].site") == "rack2-n01.site");
  CHECK(coll::detail::first_host("login,gpu[1-2]") == "login");
}

TEST_CASE("a launcher that gives no way to meet is refused by its variables", "[launch]") {
  const auto [given, seen] = GENERATE(table<environment, std::string>(
      {{{{"PALS_RANKID", "0"}, {"PALS_LOCAL_SIZE", "1"}}, "PALS_RANKID=0"},
       {{{"ALPS_APP_PE", "3"}}, "ALPS_APP_PE=3"},
       {{{"PMI_RANK", "1"}}, "PMI_RANK=1"},
       {{{"PMIX_RANK", "1"}}, "PMIX_RANK=1"},
       {{{"MV2_COMM_WORLD_RANK", "1"}, {"MV2_COMM_WORLD_SIZE", "2"}}, "MV2_COMM_WORLD_RANK=1"},
       {{{"RANK", "0"}, {"WORLD_SIZE", "2"}}, "WORLD_SIZE=2"}}));
  const environment& variables = given;
  const test::outcome ended = test::run_processes(1, [&](int) {
                                inherit(variables);
                                expect(coll::connect({.size = 1}).size() == 1);
                                std::ignore = coll::connect();
                              }).front();
  test::require_error(ended, errc::bootstrap, {});
  CHECK(ended.says(seen));
  test::require_success(test::run_processes(1, [](int) {
    inherit({{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "1"}});
    expect(coll::connect().size() == 1);
  }));
}

TEST_CASE("the forked children of a job's ranks may make a job of their own", "[forked]") {
  const std::string id = coll::detail::random_token();
  test::require_success(test::run_processes(2, [&](int rank) {
    inherit(under_torchrun(rank, id));
    coll::communicator parents = coll::connect();
    const test::outcome child = test::run_processes(1, [](int) {
                                  coll::communicator children = coll::connect();
                                  expect(coll::all_reduce(children, 1) == 2);
                                }).front();
    expect(!child.threw, child.message);
    coll::barrier(parents);
  }));
}

TEST_CASE("a restarted job does not connect to ranks of its earlier run", "[launch]") {
  const test::driven_clock clock;
  const std::string id = coll::detail::random_token();
  const test::outcomes ended = test::run_processes(3, [&](int index) {
    const bool is_old = index == 0;
    inherit(under_torchrun(index == 1 ? 0 : 1, id, is_old ? 0 : 1));
    if (index == 2) test::pause(200ms);
    coll::communicator comm = coll::connect({.connect_timeout = is_old ? 1s : 30s});
    expect(coll::all_reduce(comm, index) == 3);
  });
  test::require_error(ended[0], errc::bootstrap, {0}, test::promised::after_deadline(1s));
  test::require_success({ended[1], ended[2]});
}

TEST_CASE("a port that a launcher's job guesses may be taken", "[launch]") {
  const test::driven_clock clock;
  environment job = under_torchrun(0, coll::detail::random_token());
  job["LOCAL_WORLD_SIZE"] = "1";
  job["MASTER_ADDR"] = "127.0.0.1";
  // In a network of its own, so that no guess reaches anything but this test.
  const test::outcome ended =
      test::run_processes(1, [&](int) {
        if (!test::enter_own_network()) return;
        inherit(job);
        const std::string told = test::attempt([] {
                                   static_cast<void>(coll::connect({.connect_timeout = 1ms}));
                                 }).message;
        const auto port =
            static_cast<std::uint16_t>(std::stoi(told.substr(told.find("port ") + 5)));
        const auto silent =
            coll::detail::listen_on(coll::detail::address::numeric("127.0.0.1", port));
        for (const test::outcome& each : test::run_processes(2, [](int rank) {
               inherit({{"RANK", std::to_string(rank)}});
               coll::communicator comm = coll::connect({.connect_timeout = 30s});
               expect(coll::all_reduce(comm, 1) == 2);
             })) {
          expect(!each.threw, each.message);
        }
        throw std::runtime_error("ran");
      }).front();
  if (!ended.threw) test::report_skip("there is no privilege to make a network namespace");
  CHECK((!ended.threw || ended.message == "ran"));
}

TEST_CASE("ranks meet through an application's all-gather, which also carries a bad setting",
          "[launch]") {
  const test::driven_clock clock;
  for (const bool is_sound : {true, false}) {
    std::barrier everyone(3);
    std::vector<std::byte> board(3000);
    test::outcomes ended(3);
    std::vector<std::jthread> ranks;
    ranks.reserve(3);
    for (std::size_t rank = 0; rank < 3; ++rank) {
      ranks.emplace_back([&, rank] {
        const auto all_gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
          std::ranges::copy(mine, &board.at(rank * mine.size()));
          everyone.arrive_and_wait();
          std::memcpy(all.data(), board.data(), all.size());
          everyone.arrive_and_wait();
        };
        ended[rank] = test::attempt([&] {
          coll::communicator comm = coll::connect_through(
              static_cast<int>(rank), 3, all_gather, {.log = is_sound || rank != 2 ? "" : "loud"});
          expect(coll::all_gather(comm, rank) == std::vector<std::size_t>{0, 1, 2});
        });
      });
    }
    ranks.clear();
    if (is_sound) test::require_success(ended);
    for (const test::outcome& each : is_sound ? test::outcomes() : ended) {
      test::require_error(each, errc::bootstrap, {2});
      CHECK(each.says("options::log is \"loud\""));
    }
  }
  const auto idle = [](auto, auto) {};
  CHECK(test::attempt([&] {
          std::ignore = coll::connect_through(0, 2, idle);
        }).says("did not deliver"));
  CHECK(
      test::attempt([&] { std::ignore = coll::connect_through(2, 2, idle); }).says("rank 2 of 2"));
}

TEST_CASE("a taken port fails at once, with the port and the remedy", "[launch]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  REQUIRE(::listen(port.socket(), 1) == 0);
  const test::outcome ended = test::attempt(
      [&] { std::ignore = coll::connect({.rank = 0, .size = 2, .root = port.root()}); });
  test::require_error(ended, errc::bootstrap, {0});
  CHECK(ended.says(port.root() + ": Address already in use; choose another port"));
}

TEST_CASE("ranks 0, 1, 0, 1 are all told of both duplicates", "[launch]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  for (const test::outcome& each : test::run_processes(4, [&](int index) {
         test::pause(index * 30ms);
         std::ignore = coll::connect({.rank = index % 2, .size = 4, .root = port.root()});
       })) {
    test::require_error(each, errc::bootstrap, {0, 1});
    CHECK((each.says("two processes claim rank 0: (host ") &&
           each.says("two processes claim rank 1")));
  }
}

TEST_CASE("ranks that differ in a setting are refused with every value, and the minority is blamed",
          "[launch]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  for (const test::outcome& each : test::run_processes(4, [&](int rank) {
         std::ignore = coll::connect({.rank = rank,
                                      .size = 4,
                                      .root = port.root(),
                                      .transport = rank == 0   ? "shm"
                                                   : rank == 3 ? "auto"
                                                               : "tcp"});
       })) {
    test::require_error(each, errc::bootstrap, {0, 3});
    CHECK((each.says("rank 0 has shm") && each.says("ranks 1-2 have tcp") &&
           each.says("rank 3 has auto")));
  }

  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    if (rank == 0) std::ignore = coll::connect({.rank = 0, .size = 2, .root = port.root()});
    using namespace coll::detail;
    const hello later{.version = 99,
                      .token = "",
                      .rank = 1,
                      .size = 2,
                      .transport = "",
                      .process = "tomorrow",
                      .nonce = ""};
    expect(read_to_end(
               connect_and_send(address::numeric("127.0.0.1", port.port()), encode(encode(later))))
               .find("rank 1 has 99 (tomorrow)") != std::string::npos);
  });
  test::require_error(ended[0], errc::bootstrap, {1});
  CHECK(ended[0].says("protocol version"));
  test::require_success({ended[1]});
}

TEST_CASE("a listener sends nothing to a client without the token, and is not held up by it",
          "[launch]") {
  const test::driven_clock clock;
  for (const char* transport : {"shm", "tcp"}) {
    test::require_success(
        test::run_job({test::ranks_as::processes, transport}, 3, [](coll::communicator& comm) {
          using namespace coll::detail;
          const std::vector<address> listeners = own_listeners();
          expect(listeners.size() == 2);
          std::vector<descriptor> silent;
          for (const address& each : listeners) {
            const greeting forged{std::string(32, '0'), (comm.rank() + 1) % 3, comm.rank(), 0};
            for (const std::string& noise :
                 {encode(encode(forged)), std::string("GET / HTTP/1.1\r\n\r\n"),
                  std::string("\xFF\xFF\xFF\xFF")}) {
              expect(read_to_end(connect_and_send(each, noise)).empty());
            }
            const linger reset{1, 0};
            ::setsockopt(connect_and_send(each, "\x10").get(), SOL_SOCKET, SO_LINGER, &reset,
                         sizeof reset);
            for (int count = 0; count < 100; ++count) silent.push_back(connect_and_send(each, ""));
            expect(read_to_end(silent[silent.size() - 100]).empty());
          }
          expect(coll::all_reduce(comm, 1) == 3);
        }));
  }
}

TEST_CASE("a link is refused where something else has taken a rank's port", "[launch]") {
  const test::driven_clock clock;
  test::require_success(
      test::run_job({test::ranks_as::processes, "tcp"}, 2, [](coll::communicator& comm) {
        const port_pair theirs = ports_of(comm, 1);
        coll::barrier(comm);
        if (comm.rank() == 1) return;
        test::pause(400ms);
        const std::jthread other_server = take_over(theirs, std::string(20'000, 'y'));
        const test::outcome sent = test::attempt([&] { coll::send(comm, 42, 1); });
        expect(sent.says("is not that rank"), sent.message);
      }));
}

TEST_CASE("a rank that died unseen is found gone, though its port has been taken", "[launch]") {
  const test::driven_clock clock;
  // Rank 1 would be the next coordinator; rank 2 is one that the next coordinator has to look for.
  const int victim = GENERATE(1, 2);
  const std::string reply = GENERATE("", "SSH-2.0");
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, "tcp"}, 4, [&](coll::communicator& world) {
        coll::communicator rest = world.split(world.rank() == 0 ? 0 : 1);
        const port_pair theirs = ports_of(world, victim);
        pid_t coordinator = ::getpid();
        coll::broadcast(world, coordinator, 0);
        int value = 0;
        if (world.rank() == victim) coll::send(rest, value, 2);
        if (world.rank() == 3) coll::recv(rest, value, victim - 1);
        coll::barrier(world);
        test::pause(100ms);
        if (world.rank() == 0) std::raise(SIGSTOP);
        test::pause(100ms);
        if (world.rank() == victim) std::raise(SIGKILL);
        if (world.rank() != 3) return coll::recv(rest, value, 2);
        test::pause(300ms);
        const std::jthread other_server = take_over(theirs, reply);
        ::kill(coordinator, SIGKILL);
        coll::recv(rest, value, victim - 1);
      });
  for (const int rank : {3 - victim, 3}) {
    const test::outcome& each = ended[static_cast<std::size_t>(rank)];
    test::require_error(each, errc::peer_lost, {victim - 1}, test::promised::after_fault(500ms));
    INFO(each.message);
    CHECK(each.says("is gone"));
  }
}
