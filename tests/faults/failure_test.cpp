#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

template <class T = float, class Op = coll::sum, class Algo = coll::automatic>
void reduce(coll::communicator& comm, std::size_t count = 100) {
  std::vector<T> values(count);
  coll::all_reduce<T, Op, Algo>(comm, values);
}

struct named_plus : std::plus<float> {
  static constexpr const char* name = "named plus";
};

void require_everywhere(const test::outcomes& ended, errc code, const std::vector<int>& culprits,
                        test::window promise = test::promised::after_fault()) {
  for (const test::outcome& each : ended) test::require_error(each, code, culprits, promise);
}

/// On every rank but the culprit itself.
void require_on_others(const test::outcomes& ended, errc code, int culprit, test::window promise) {
  for (std::size_t rank = 0; rank < ended.size(); ++rank) {
    if (std::cmp_not_equal(rank, culprit))
      test::require_error(ended[rank], code, {culprit}, promise);
  }
}

/// The others take longer if they must first find a new coordinator.
test::window after_exit_of(int rank) {
  return rank == 0 ? test::promised::after_fault() : test::promised::after_exit();
}

}  // namespace

TEST_CASE("a call that differs in any way is a mismatch that names the odd rank", "[failure]") {
  const test::driven_clock clock;
  struct difference {
    test::rank_body usual;
    test::rank_body odd;
    std::string shown;
  };
  const auto plain = [](auto& c) { reduce(c); };
  const std::vector<difference> differences{
      {plain, [](auto& c) { reduce(c, 101); }, "count=101"},
      {plain, [](auto& c) { reduce(c, 0); }, "count=0"},
      {plain, [](auto& c) { reduce(c, 3'000'000); }, "count=3000000"},
      {plain, [](auto& c) { reduce<std::int32_t>(c); }, "int32"},
      {[](auto& c) { reduce<coll::float16>(c); }, [](auto& c) { reduce<coll::bfloat16>(c); },
       "bfloat16"},
      {plain, [](auto& c) { reduce<float, coll::max>(c); }, "max"},
      {[](auto& c) { reduce<float, std::plus<float>>(c); },
       [](auto& c) { reduce<float, named_plus>(c); }, "named plus"},
      {[](auto& c) { reduce<float, coll::sum, coll::ring>(c); },
       [](auto& c) { reduce<float, coll::sum, coll::tree>(c); }, "tree"},
      {plain, [](auto& c) { c.close(); }, "close()"}};
  int odd = 0;
  for (const test::setting& how : test::all_settings()) {
    for (const difference& each : differences) {
      odd = (odd + 1) % 4;
      INFO(how.name() << ", " << each.shown << " on rank " << odd);
      const test::outcomes ended = test::run_job(how, 4, [&](coll::communicator& comm) {
        reduce(comm);
        (comm.rank() == odd ? each.odd : each.usual)(comm);
      });
      require_everywhere(ended, errc::mismatch, {odd});
      INFO(ended[0].message);
      CHECK(ended[0].says("call #2 of communicator \"world\""));
      CHECK(ended[0].says(each.shown));
      CHECK(ended[0].says("failure_test.cpp:"));
    }
  }
}

TEST_CASE("a mismatch is found when no two messages meet", "[failure]") {
  const test::driven_clock clock;
  // Rank 0 waits for rank 1 in a tree, while ranks 1 and 2 wait for it or each other in a ring.
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    const test::outcomes ended = test::run_job(how, 3, [](coll::communicator& comm) {
      if (comm.rank() == 0) return reduce<float, coll::sum, coll::tree>(comm);
      reduce<float, coll::sum, coll::ring>(comm);
    });
    require_everywhere(ended, errc::mismatch, {0});
  }
}

TEST_CASE("a mismatch is found when only the odd rank waits, and nothing reaches it", "[failure]") {
  const test::driven_clock clock;
  std::atomic<int> told{};
  const test::outcomes ended = test::run_job(
      {}, 3,
      [&](coll::communicator& comm) {
        int value = 0;
        const test::outcome own =
            test::attempt([&] { coll::broadcast(comm, value, comm.rank() == 0 ? 1 : 2); });
        ++told;
        while (told < 3) test::pause(1ms);
        expect(comm.rank() != 0 || own.code == errc::mismatch, own.message);
        comm.close();
      },
      {.timeout = coll::never});
  require_everywhere(ended, errc::mismatch, {0});
}

TEST_CASE("the majority counts ranks that arrive a little later", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 5, [](coll::communicator& comm) {
    reduce(comm);
    if (comm.rank() >= 2) test::pause(100ms);
    reduce(comm, comm.rank() == 0 ? 1 : 2);
  });
  require_everywhere(ended, errc::mismatch, {0}, {100ms, 1s});
}

TEST_CASE("on a tie the group with the lowest rank is right", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 4, [](coll::communicator& comm) {
    reduce(comm, comm.rank() == 1 || comm.rank() == 2 ? 1 : 2);
  });
  require_everywhere(ended, errc::mismatch, {1, 2});
  CHECK(ended[0].says("ranks 0, 3"));
  CHECK(ended[0].says("ranks 1-2"));
}

TEST_CASE("after an error the input is intact and every call throws it again", "[failure]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    test::require_success(test::run_job(how, 2, [](coll::communicator& comm) {
      const std::size_t count = comm.rank() == 0 ? 50'000 : 70'000;
      const std::vector<float> in(count, 1);
      std::vector<float> out(count + 100, 7);
      const test::outcome first =
          test::attempt([&] { coll::all_reduce(comm, in, std::span(out).first(count)); });
      expect(first.code == errc::mismatch, first.message);
      expect(in == std::vector<float>(count, 1));
      expect(std::ranges::count(std::span(out).subspan(count), 7.0F) == 100);
      expect(test::attempt([&] { reduce(comm); }).message == first.message);
      expect(test::attempt([&] { comm.close(); }).message == first.message);
    }));
  }
}

TEST_CASE("a killed rank is named on all the others", "[failure]") {
  const test::driven_clock clock;
  for (const char* transport : {"shm", "tcp", "mixed"}) {
    for (int victim = 0; victim < 5; ++victim) {
      for (const auto delay : {0ms, 30ms}) {
        INFO(transport << ", rank " << victim << " after " << delay.count() << " ms");
        const test::outcomes ended =
            test::run_job({test::ranks_as::processes, transport}, 5, [&](coll::communicator& comm) {
              if (comm.rank() == victim && delay == 0ms) std::raise(SIGKILL);
              if (comm.rank() == victim) {
                std::thread([delay] {
                  test::pause_in_real_time(delay);
                  std::raise(SIGKILL);
                }).detach();
              }
              for (;;) reduce<float, coll::sum, coll::ring>(comm, 100'000);
            });
        test::window promise = after_exit_of(victim);
        promise.latest += delay * test::driven_clock::top_speed;
        require_on_others(ended, errc::peer_lost, victim, promise);
      }
    }
  }
}

TEST_CASE("a death reaches a rank that is waiting for someone else", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, "shm"}, 3, [](coll::communicator& comm) {
        reduce(comm);
        if (comm.rank() == 2) {
          test::pause(100ms);
          std::raise(SIGKILL);
        }
        if (comm.rank() == 1) test::pause(3s);
        reduce<float, coll::sum, coll::tree>(comm);
      });
  test::require_error(ended[0], errc::peer_lost, {2}, test::promised::after_exit(100ms));
  test::require_error(ended[1], errc::peer_lost, {2}, test::promised::after_exit(3s));
  CHECK(ended[0].seconds < ended[1].seconds);
  CHECK(ended[0].says("died"));
}

TEST_CASE("a rank that leaves early is named, with its last call", "[failure]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::all_settings()) {
    for (const int leaver : {0, 2}) {
      for (const int calls : {0, 3}) {
        INFO(how.name() << ", rank " << leaver << " after " << calls << " calls");
        const test::outcomes ended = test::run_job(how, 4, [&](coll::communicator& comm) {
          for (int call = 0; call < calls || comm.rank() != leaver; ++call) reduce(comm);
        });
        require_on_others(ended, errc::peer_lost, leaver, after_exit_of(leaver));
        INFO(ended[1].message);
        CHECK(ended[1].says(calls == 0 ? "left before its first call" : "left after call #3"));
      }
    }
  }
}

TEST_CASE("ranks that leave one after another are all named", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 5, [](coll::communicator& comm) {
    reduce(comm);
    test::pause(comm.rank() < 3 ? comm.rank() * 100ms : 800ms);
    if (comm.rank() >= 3) reduce(comm);
  });
  test::require_error(ended[3], errc::peer_lost, {0, 1, 2}, test::promised::after_fault(800ms));
  test::require_error(ended[4], errc::peer_lost, {0, 1, 2}, test::promised::after_fault(800ms));
}

TEST_CASE("a late rank is an error only at the deadline, and is the one blamed", "[failure]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    const test::outcomes ended = test::run_job(how, 4, [](coll::communicator& comm) {
      if (comm.rank() == 2) test::pause(400ms);
      reduce(comm);
      if (comm.rank() == 2) test::pause(1200ms);
      static_cast<void>(coll::all_reduce(comm.within(200ms).with(coll::ring{}), 1.0F));
    });
    for (const std::size_t rank : {0U, 1U, 3U})
      test::require_error(ended[rank], errc::timeout, {2},
                          test::promised::at_deadline(400ms + 200ms));
    test::require_error(ended[2], errc::timeout, {2}, test::promised::at_deadline(400ms + 1200ms));
    CHECK(ended[0].says("call #2"));
    CHECK(ended[0].says("alive but late"));
  }
}

TEST_CASE("a stopped rank is blamed at the deadline, even rank 0", "[failure]") {
  const test::driven_clock clock;
  for (const int frozen : {0, 1}) {
    const test::outcomes ended =
        test::run_job({test::ranks_as::processes, "shm"}, 3,
                      [frozen](coll::communicator& comm) {
                        static_cast<void>(coll::all_reduce(comm.within(60s), 1.0F));
                        if (comm.rank() == frozen) std::raise(SIGSTOP);
                        reduce(comm);
                      },
                      {.timeout = 300ms});
    require_on_others(ended, errc::timeout, frozen, test::promised::after_deadline(300ms));
  }
}

TEST_CASE("a bad argument is refused untouched, and fails every rank", "[failure]") {
  const test::driven_clock clock;
  using buffers = std::pair<std::span<float>, std::span<float>>;
  const std::vector<std::pair<std::string, buffers (*)(std::span<float>)>> mistakes{
      {"same size", [](std::span<float> all) { return buffers{all.first(10), all.last(9)}; }},
      {"overlap", [](std::span<float> all) { return buffers{all.first(10), all.subspan(1, 10)}; }},
      {"overlap", [](std::span<float> all) { return buffers{all.subspan(9, 10), all.first(10)}; }},
      {"null", [](std::span<float> all) {
         return buffers{all.first(10), {static_cast<float*>(nullptr), 10}};
       }}};
  for (const test::setting& how : test::settings()) {
    for (const auto& mistake : mistakes) {
      for (const int ranks : {1, 3}) {
        const test::outcomes ended = test::run_job(how, ranks, [&](coll::communicator& comm) {
          if (comm.rank() != ranks - 1) return reduce(comm, 10);
          std::vector<float> all(20, 5);
          const buffers given = mistake.second(all);
          try {
            coll::all_reduce(comm, given.first, given.second);
          } catch (const coll::error&) {
            expect(all == std::vector<float>(20, 5));
            throw;
          }
        });
        require_everywhere(ended, errc::invalid_argument, {ranks - 1},
                           test::promised::after_exit());
        CHECK(ended[0].says(mistake.first));
      }
    }
  }
}

TEST_CASE("abort from another thread ends every rank's call", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    std::jthread other;
    if (comm.rank() == 1) {
      other = std::jthread([&comm] {
        test::pause_in_real_time(50ms);
        comm.abort("disk full");
      });
    }
    for (;;) reduce(comm);
  });
  test::window promise = test::promised::after_exit();
  promise.latest += 50ms * test::driven_clock::top_speed;
  require_everywhere(ended, errc::aborted, {1}, promise);
  CHECK(ended[0].says("disk full"));
}

TEST_CASE("an operator's exception reaches its caller, and frees the others", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    const auto add = [rank = comm.rank()](int a, int b) {
      if (rank == 0) throw std::overflow_error("too big");
      return a + b;
    };
    static_cast<void>(coll::all_reduce(comm.with(coll::tree{}), 1, add));
  });
  CHECK(ended[0].message == "too big");
  require_on_others(ended, errc::aborted, 0, test::promised::after_exit());
  CHECK(ended[1].says("too big"));
}

TEST_CASE("so does an operator's exception in a tiny call that two ranks repeat", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 2, [](coll::communicator& comm) {
    const auto add = [rank = comm.rank()](int a, int b) {
      if (rank == 0 && a == 100) throw std::overflow_error("too big");
      return a + b;
    };
    for (int turn = 0;; ++turn) test::expect(coll::all_reduce(comm, turn, add) == 2 * turn);
  });
  CHECK(ended[0].message == "too big");
  require_on_others(ended, errc::aborted, 0, test::promised::after_exit());
  CHECK(ended[1].says("too big"));
}

TEST_CASE("two threads in one communicator get an error", "[failure]") {
  const test::driven_clock clock;
  std::atomic<bool> both_failed{};
  const test::outcomes ended = test::run_job({}, 2, [&](coll::communicator& comm) {
    if (comm.rank() == 0) {
      while (!both_failed) test::pause(1ms);
      return reduce(comm);
    }
    test::outcome other;
    std::thread second([&] { other = test::attempt([&] { reduce(comm); }); });
    const test::outcome own = test::attempt([&] { reduce(comm); });
    second.join();
    both_failed = true;
    expect(own.says("one thread at a time") && other.message == own.message, own.message);
  });
  test::require_success({ended[1]});
  test::require_error(ended[0], errc::invalid_argument, {1}, test::promised::after_exit());
}

TEST_CASE("a rank that has left fails a call that is waiting for someone else", "[failure]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    reduce(comm);
    if (comm.rank() == 2) return;
    if (comm.rank() == 1) test::pause(2s);
    reduce<float, coll::sum, coll::tree>(comm);
  });
  test::require_error(ended[0], errc::peer_lost, {2}, test::promised::after_exit());
  test::require_error(ended[1], errc::peer_lost, {2}, test::promised::after_exit(2s));
  CHECK(ended[0].says("rank 0 was waiting in call #2"));
}

TEST_CASE("a process that ends after close has not died", "[failure]") {
  const test::driven_clock clock;
  // Rank 1 is held up inside close, so rank 3 still waits there when ranks 0 and 2 have exited.
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, "shm"}, 4, [](coll::communicator& comm) {
        reduce<float, coll::sum, coll::tree>(comm);
        if (comm.rank() == 0) test::pause(300ms);
        std::jthread interrupter;
        if (comm.rank() == 1) {
          std::signal(SIGUSR1, [](int) {
            const int interrupted = errno;
            test::pause(1500ms);
            errno = interrupted;
          });
          interrupter = std::jthread([closing = ::pthread_self()] {
            test::pause(150ms);
            ::pthread_kill(closing, SIGUSR1);
          });
        }
        comm.close();
        if (comm.rank() % 2 == 0) std::raise(SIGKILL);
      });
  test::require_success({ended[1], ended[3]});
  CHECK(ended[3].seconds > 1.5);
}
