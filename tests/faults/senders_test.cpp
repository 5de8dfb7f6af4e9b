#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"
#include "../support/trickle.hpp"

// How a wait for any source ends when no message comes.
namespace senders_test {

using namespace std::chrono_literals;
using coll::any_source, coll::any_tag, coll::errc;
using test::expect;

TEST_CASE("senders that have all closed, or all left, are named", "[senders]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::all_settings()) {
    for (const bool closes : {false, true}) {
      for (const int receiver : {0, 2}) {
        INFO(how.name() << ", receiver " << receiver << (closes ? ", closed" : ", left"));
        const test::outcomes ended = test::run_job(how, 3, [=](coll::communicator& comm) {
          int value = 0;
          if (comm.rank() != receiver) {
            coll::send(comm, value, receiver, comm.rank());
            if (closes) comm.close();
            return;
          }
          test::pause(200ms);
          expect(coll::recv(comm, value, any_source, 1).source == 1);
          coll::probe(comm, any_source, 9);
        });
        const test::outcome& own = ended[static_cast<std::size_t>(receiver)];
        test::require_error(own, errc::peer_lost,
                            receiver == 0 ? std::vector{1, 2} : std::vector{0, 1},
                            test::promised::after_fault(200ms));
        CHECK(own.says("none is left to send"));
        CHECK(own.says("probe(peer=any, tag=9)  at senders_test.cpp:"));
        CHECK(own.says(receiver == 0 ? "from rank 2 with tag 2" : "from rank 0 with tag 0"));
        CHECK(own.says("has called close") == closes);
        CHECK(ended[1].threw == closes);
      }
    }
  }
}

/// A user's transport whose links cannot tell that they have closed.
struct endless : test::trickle {
  static constexpr std::string_view name = "endless";

  struct link : trickle::link {
    static bool closed() { return false; }
  };

  using trickle::trickle;

  std::optional<link> try_open(int peer, std::uint64_t channel) {
    std::optional<trickle::link> opened = trickle::try_open(peer, channel);
    return opened ? std::optional(link{*opened}) : std::nullopt;
  }
};

/// Rank 1 sends and leaves. Rank 2 sends long after the silence timeout.
void outlast_a_sender(coll::communicator& comm, bool polls) {
  if (comm.rank() == 2) test::pause(1500ms);
  if (comm.rank() != 0) return coll::send(comm, comm.rank(), 0);
  for (int sender = 1, value = 0; sender <= 2; ++sender) {
    while (polls && !coll::try_probe(comm, any_source)) test::pause(1ms);
    expect(coll::recv(comm, value, any_source).source == sender && value == sender);
  }
}

TEST_CASE("the link from a sender that has left is not taken for cut", "[senders]") {
  const test::driven_clock clock;
  test::require_success(test::run_job(
      {.transport = "tcp"}, 3, [](coll::communicator& comm) { outlast_a_sender(comm, true); },
      {.silence_timeout = 500ms}));
  test::outcome ended;
  coll::run<endless>(3,
                     [&ended](coll::communicator& comm) {
                       outlast_a_sender(comm, false);
                       if (comm.rank() == 0)
                         ended = test::attempt([&] { coll::probe(comm, any_source); });
                     },
                     {.silence_timeout = 500ms});
  CHECK(ended.says("none is left to send"));
  test::require_ended_in(ended, {2s, 3s});
}

TEST_CASE("one slow sender is waited for after the others have left", "[senders]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    test::require_success(test::run_job(how, 4, [](coll::communicator& comm) {
      int value = 0;
      if (comm.rank() == 1) expect(coll::recv(comm, value, any_source).source == 3 && value == 8);
      if (comm.rank() != 3) return;
      test::pause(1s);
      coll::send(comm, 8, 1);
    }));
  }
}

TEST_CASE("a receive from any source that nobody waits for may outlast its senders", "[senders]") {
  const test::driven_clock clock;
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    int value = 0;
    coll::request listening = coll::recv(comm.async(), value, any_source, any_tag);
    for (int i = 0; i < 8 && comm.rank() == 1; ++i) {
      expect(!listening.test() && !coll::try_probe(comm, any_source));
      test::pause(100ms);
    }
    expect(listening.cancel());
    comm.close();
  }));
}

TEST_CASE("wait_any and close end too when no sender is left", "[senders]") {
  const test::driven_clock clock;
  for (const bool all_listen : {false, true}) {
    const test::outcomes ended = test::run_job({}, 3, [all_listen](coll::communicator& comm) {
      if (comm.rank() != 0 && !all_listen) return;
      std::array<int, 2> values{};
      std::array requests{coll::recv(comm.async(), values[0], any_source, 1),
                          coll::recv(comm.async(), values[1], any_source, 2)};
      if (all_listen) comm.close();
      coll::wait_any(requests);
    });
    CHECK(ended[0].code == errc::peer_lost);
    CHECK(ended[0].says("none is left to send"));
    test::require_ended_in(ended[0], test::promised::after_fault());
  }
}

TEST_CASE("a dead rank ends a wait for any source, and a loop of try_probe", "[senders]") {
  const test::driven_clock clock;
  for (const bool polls : {false, true}) {
    const test::outcomes ended =
        test::run_job({test::ranks_as::processes}, 3, [polls](coll::communicator& comm) {
          if (comm.rank() == 2) std::raise(SIGKILL);
          while (polls && !coll::try_probe(comm, any_source)) test::pause(1ms);
          coll::probe(comm, any_source);
        });
    for (const test::outcome& each : {ended[0], ended[1]})
      test::require_error(each, errc::peer_lost, {2}, test::promised::after_exit());
  }
}

/// Rank 2 dies, and rank 1 sends to rank 0 with tag 5 every 10 ms, for two seconds.
void require_death_seen_in_traffic(const test::rank_body& receive) {
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes}, 3, [&receive](coll::communicator& comm) {
        if (comm.rank() == 2) std::raise(SIGKILL);
        if (comm.rank() == 0) return receive(comm);
        for (int turn = 0; turn < 200; ++turn) {
          coll::send(comm, turn, 0, 5);
          test::pause(10ms);
        }
      });
  test::require_error(ended[0], errc::peer_lost, {2}, test::promised::after_exit());
}

TEST_CASE("other calls do not hide a dead rank from a loop of try_probe", "[senders]") {
  const test::driven_clock clock;
  for (const bool also_sends : {false, true}) {
    require_death_seen_in_traffic([also_sends](coll::communicator& comm) {
      for (int value = 0; !coll::try_probe(comm, 2); test::pause(1ms)) {
        if (also_sends) coll::send(comm, value, coll::no_rank);
        if (coll::try_probe(comm, 1, 5)) coll::recv(comm, value, 1, 5);
      }
    });
  }
}

TEST_CASE("other messages do not hide a dead rank from a wait for any source", "[senders]") {
  const test::driven_clock clock;
  require_death_seen_in_traffic([](coll::communicator& comm) {
    int value = 0;
    coll::recv(comm, value, any_source, 9);
  });
}

TEST_CASE("an older receive does not hide from wait_any that the senders are closing",
          "[senders]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() != 0) return comm.close();
    std::array<int, 3> values{};
    const coll::request older = coll::recv(comm.async(), values[2], 1, 99);
    std::array requests{coll::recv(comm.async(), values[0], any_source, 1),
                        coll::recv(comm.async(), values[1], any_source, 2)};
    coll::wait_any(requests);
  });
  test::require_error(ended[0], errc::peer_lost, {1, 2});
  CHECK(ended[0].says("none is left to send"));
}

TEST_CASE("wait_any ends when the others have gone on to shrink", "[senders]") {
  const test::driven_clock clock;
  test::outcome waited;
  const test::outcomes ended = test::run_job({}, 3, [&waited](coll::communicator& comm) {
    if (comm.rank() == 1) {
      std::array<int, 2> values{};
      std::array requests{coll::recv(comm.async(), values[0], any_source, 1),
                          coll::recv(comm.async(), values[1], any_source, 2)};
      waited = test::attempt([&] { coll::wait_any(requests); });
    }
    expect(comm.shrink().size() == 3);
  });
  test::require_error(waited, errc::peer_lost, {0, 2});
  CHECK(waited.says("has called shrink"));
  test::require_success(ended);
}

TEST_CASE("a receive that wait_any has left behind may outlast its senders", "[senders]") {
  const test::driven_clock clock;
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    std::array<int, 2> values{};
    if (comm.rank() == 0) {
      test::pause(400ms);
      coll::send(comm, 7, 1, 2);
      test::pause(50ms);
    } else {
      std::array requests{coll::recv(comm.async(), values[0], any_source, 1),
                          coll::recv(comm.async(), values[1], any_source, 2)};
      expect(coll::wait_any(requests) == 1 && values[1] == 7);
      test::pause(600ms);
      expect(requests[0].cancel());
    }
    expect(comm.shrink().size() == 2);
  }));
}

TEST_CASE("a wait for any source ends when the others have gone on to shrink", "[senders]") {
  const test::driven_clock clock;
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() == 1)
      expect(test::attempt([&] { coll::probe(comm, any_source); }).says("has called shrink"));
    expect(comm.shrink().size() == 3);
  }));
}

TEST_CASE("at its deadline, a wait for any source names the late ranks, or the deadlock",
          "[senders]") {
  const test::driven_clock clock;
  for (const bool is_late : {false, true}) {
    const test::outcomes ended = test::run_job({}, 4, [is_late](coll::communicator& comm) {
      if (comm.rank() == 3 && is_late) test::pause(1s);
      if (comm.rank() == 2) coll::barrier(comm);
      coll::probe(comm.within(comm.rank() == 0 ? 500ms : 1min), any_source);
    });
    for (const test::outcome& each : {ended[0], ended[1], ended[2]}) {
      test::require_error(each, errc::timeout, is_late ? std::vector{3} : std::vector{1, 2, 3},
                          test::promised::at_deadline(500ms));
    }
    CHECK(ended[0].says("was still waiting for any rank at its deadline"));
    CHECK(ended[0].says("it is waiting for any rank in probe(peer=any, tag=0)") == !is_late);
  }
}

}  // namespace senders_test
