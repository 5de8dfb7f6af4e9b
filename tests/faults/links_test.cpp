// Faults of the network between ranks that are all healthy.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include <detail/os/file.hpp>
#include <detail/os/socket.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"
#include "../support/socket_faults.hpp"

namespace links {
namespace {

using namespace std::chrono_literals;
using coll::errc;
using coll::detail::address;
using test::expect;

const test::setting over_tcp{test::ranks_as::processes, "tcp"};
constexpr std::chrono::milliseconds silence{1000};

enum class damage { reset, closed, one_way, both_ways, long_packets };
constexpr std::size_t damages = 5;

/// One end of a connection.
struct socket_end {
  int socket = -1;
  std::uint16_t own_port = 0;
  std::uint16_t peer_port = 0;
};

using socket_table = std::array<socket_end, 32>;

socket_table own_connections() {
  socket_table found{};
  std::size_t count = 0;
  for (int socket = 0; socket < 256; ++socket) {
    const address peer = address::of_peer(socket);
    if (peer.family() == AF_INET)
      found.at(count++) = {socket, address::of(socket).port(), peer.port()};
  }
  return found;
}

/// Collective. This rank's sockets that lead to `peer`, which is -1 on ranks that want none.
std::vector<int> sockets_to(coll::communicator& comm, int peer) {
  // Two ranks may have connected to each other at once. The spare connection is closed before the
  // driven clock moves.
  test::pause(20ms);
  const socket_table own = own_connections();
  std::vector<socket_end> all(own.size() * static_cast<std::size_t>(comm.size()));
  coll::all_gather(comm, own, all);
  std::vector<int> found;
  for (std::size_t at = 0; at < all.size(); ++at) {
    for (const socket_end& each : own) {
      if (static_cast<int>(at / own.size()) == peer && each.socket >= 0 &&
          each.own_port == all[at].peer_port && each.peer_port == all[at].own_port)
        found.push_back(each.socket);
    }
  }
  return found;
}

/// Whether the monitor's event loop has this socket, which it does not with a data link.
bool is_control(int socket) {
  const std::string listed = coll::detail::concat(" ", socket, " events:");
  for (int set = 0; set < 256; ++set) {
    const std::string info =
        coll::detail::read_system_file(coll::detail::concat("/proc/self/fdinfo/", set));
    if (info.find(listed) != std::string::npos) return true;
  }
  return false;
}

/// What all ranks of a run know. The fault is between `near` and `far`.
struct scenario {
  scenario(std::uint64_t seed, damage kind, bool control) : what(kind), on_control(control) {
    std::mt19937_64 random(seed);
    ranks = 2 + static_cast<int>(random() % 4);
    near = on_control ? 0 : static_cast<int>(random() % static_cast<unsigned>(ranks));
    far = (near + 1 + static_cast<int>(random() % static_cast<unsigned>(ranks - 1))) % ranks;
    if (random() % 2 == 0) std::swap(near, far);
    by_messages = random() % 2 == 0;
    count = random() % 4 == 0 ? 100'000 : 300 + random() % 3000;
  }

  /// Every rank exchanges data with every other.
  void exchange(coll::communicator& comm) const {
    const std::vector<int> in(count * static_cast<std::size_t>(ranks), comm.rank());
    std::vector<int> out(in.size(), -1);
    if (!by_messages) coll::all_to_all(comm.with(coll::direct{}), in, out);
    std::vector<coll::request> requests;
    for (int peer = 0; by_messages && peer < ranks; ++peer) {
      const std::span block = std::span(out).subspan(count * static_cast<std::size_t>(peer), count);
      requests.push_back(
          coll::send_recv(comm.async(), std::span(in).first(count), peer, block, peer));
    }
    coll::wait_all(requests);
    for (std::size_t at = 0; at < out.size(); at += count)
      expect(out[at] == static_cast<int>(at / count));
  }

  /// Opens the links, and at 500 ms damages those between the two ranks.
  void prepare(coll::communicator& comm) const {
    const auto start = std::chrono::steady_clock::now();
    exchange(comm);
    const int peer = comm.rank() == near ? far : comm.rank() == far ? near : -1;
    std::vector<int> sockets = sockets_to(comm, peer);
    std::erase_if(sockets, [this](int socket) { return is_control(socket) != on_control; });
    expect(peer < 0 || !sockets.empty());
    std::this_thread::sleep_until(start + 500ms);
    for (const int socket : sockets) {
      if (comm.rank() == far && what != damage::both_ways) break;
      if (what == damage::reset) {
        test::reset_connection(socket);
      } else if (what == damage::closed) {
        ::shutdown(socket, SHUT_RDWR);
      } else {
        test::drop_packets(socket, what == damage::long_packets ? 100 : 0);
      }
    }
    test::pause(20ms);
  }

  damage what;
  bool on_control;
  int ranks;
  int near;
  int far;
  bool by_messages;
  std::size_t count;
};

template <class Check>
void for_each_scenario(bool on_control, const Check& check) {
  std::mt19937_64 random(test::seed());
  const char* const runs = std::getenv("COLL_TEST_RUNS");
  for (std::size_t run = 0; run < (runs != nullptr ? std::stoul(runs) : 2 * damages); ++run) {
    const scenario given(random(), static_cast<damage>(run % damages), on_control);
    INFO("run " << run << ", damage " << static_cast<int>(given.what) << " between " << given.near
                << " and " << given.far << " of " << given.ranks << ", messages "
                << given.by_messages << ", count " << given.count);
    const test::driven_clock clock;
    check(given);
  }
}

}  // namespace

TEST_CASE("a broken data link is blamed on the link, by the silence timeout", "[links]") {
  for_each_scenario(false, [](const scenario& given) {
    const auto body = [&](coll::communicator& comm) {
      given.prepare(comm);
      for (;; test::pause(5ms)) given.exchange(comm);
    };
    const bool is_seen = given.what == damage::reset || given.what == damage::closed;
    for (const test::outcome& each :
         test::run_job(over_tcp, given.ranks, body, {.timeout = 1h, .silence_timeout = silence})) {
      test::require_error(each, errc::peer_lost,
                          {std::min(given.near, given.far), std::max(given.near, given.far)},
                          is_seen ? test::promised::after_fault(500ms)
                                  : test::promised::after_silence_timeout(500ms + silence));
      INFO(each.message);
      CHECK(each.says("both are alive"));
    }
  });
}

TEST_CASE("a broken control connection is made again, and the job goes on", "[links]") {
  for_each_scenario(true, [](const scenario& given) {
    const auto body = [&](coll::communicator& comm) {
      given.prepare(comm);
      for (int turn = 0; turn < 8; ++turn) {
        if (comm.rank() == turn % given.ranks) test::pause(300ms);  // The others report a stall.
        given.exchange(comm);
      }
      coll::barrier(comm);
      if (comm.rank() == given.far) {
        test::pause(50ms);
        comm.abort("can all hear this?");
      }
      coll::barrier(comm);
    };
    for (const test::outcome& each :
         test::run_job(over_tcp, given.ranks, body, {.timeout = 1h, .silence_timeout = silence}))
      test::require_error(each, errc::aborted, {given.far}, {2900ms, 4500ms});
  });
}

TEST_CASE("a rank that leaves just after its control connection was cut has not died", "[links]") {
  const int leaver = GENERATE(0, 1);
  const test::driven_clock clock;
  const auto body = [&](coll::communicator& comm) {
    coll::barrier(comm);
    for (const int socket : sockets_to(comm, leaver)) {
      if (is_control(socket)) test::drop_packets(socket, 60);
    }
    test::pause(100ms);
    if (comm.rank() != leaver) coll::barrier(comm);
  };
  const test::outcome ended = test::run_job(over_tcp, 2, body)[leaver == 0 ? 1 : 0];
  test::require_error(ended, errc::peer_lost, {leaver}, test::promised::after_fault(100ms));
  INFO(ended.message);
  CHECK(ended.says("left after"));
}

TEST_CASE("a deadline that comes before the silence timeout names a cut link too", "[links]") {
  const test::driven_clock clock;
  const scenario given(7, damage::both_ways, false);
  const auto body = [&](coll::communicator& comm) {
    given.prepare(comm);
    for (;; test::pause(5ms)) given.exchange(comm);
  };
  for (const test::outcome& each : test::run_job(over_tcp, given.ranks, body, {.timeout = 2s})) {
    test::require_error(each, errc::timeout,
                        {std::min(given.near, given.far), std::max(given.near, given.far)},
                        test::promised::after_deadline(2500ms));
  }
}

TEST_CASE("a peer that is late for longer than the silence timeout is no cut link", "[links]") {
  const test::driven_clock clock;
  const auto body = [](coll::communicator& comm) {
    std::vector<int> data(4'000'000, comm.rank());  // More than the sockets hold.
    for (const int late : {0, 1}) {
      if (comm.rank() == late) test::pause(1500ms);
      coll::broadcast(comm, data, 1);
      if (comm.rank() == late) test::pause(1500ms);
      comm.rank() == 0 ? coll::recv(comm, data, 1) : coll::send(comm, data, 0);
    }
    expect(data.back() == 1);
  };
  test::require_success(test::run_job(over_tcp, 2, body, {.silence_timeout = 500ms}));
}

TEST_CASE("a call does not wait for its deadline if the sender left behind a cut link", "[links]") {
  const test::driven_clock clock;
  const auto body = [](coll::communicator& comm) {
    coll::barrier(comm);
    for (const int socket : sockets_to(comm, 1)) {
      if (!is_control(socket)) test::drop_packets(socket);
    }
    test::pause(100ms);
    int value = 0;
    coll::broadcast(comm, value, 1);
  };
  const test::outcomes ended = test::run_job(over_tcp, 2, body, {.silence_timeout = silence});
  test::require_error(ended[0], errc::peer_lost, {1},
                      test::promised::after_silence_timeout(100ms + silence));
  CHECK(ended[0].says("has delivered nothing for 1 s"));
}

TEST_CASE("a control message is sent again if the kernel had no buffer for it", "[links]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job(over_tcp, 2, [](coll::communicator& comm) {
    coll::barrier(comm);
    if (comm.rank() == 1) {
      test::sends_without_buffers = 5;
      comm.abort("why");
      expect(test::sends_without_buffers == 0);
      test::pause(2s);
    }
    coll::barrier(comm);
  });
  test::require_error(ended[0], errc::aborted, {1}, test::promised::after_exit());
}

TEST_CASE("a reset during start-up is reported as that, and not as a death", "[links]") {
  const test::driven_clock clock;
  const test::reserved_port port;
  const test::outcomes ended = test::run_processes(2, [&](int rank) {
    const std::jthread firewall([rank] {
      test::pause(300ms);
      if (rank == 1) test::reset_connection(own_connections().front().socket);
    });
    std::ignore = coll::connect({.rank = rank, .size = 3, .root = port.root()});
  });
  for (const test::outcome& each : ended) {
    INFO(each.message);
    CHECK(each.says("lost its connection to rank"));
    CHECK(!each.says("died"));
  }
}

}  // namespace links
