#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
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

std::vector<int> payload(int from, int serial) {
  const std::size_t lengths[] = {0, 1, 4096, 4097, 200'000};
  return std::vector<int>(lengths[serial % 5], 1000 * from + serial);
}

}  // namespace

TEST_CASE("messages match in order for each tag, whatever order the tags are asked for in",
          "[transfers]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      constexpr int messages = 30;
      std::vector<std::vector<int>> sent;
      std::vector<coll::request> requests;
      sent.reserve(messages);
      for (int serial = 0; serial < messages; ++serial) {
        sent.push_back(payload(comm.rank(), serial));
        for (int peer = 0; peer < 3; ++peer)
          requests.push_back(coll::send(comm.async(), sent.back(), peer, serial % 3));
      }
      coll::barrier(comm);  // Collectives pass them.
      for (int tag = 2; tag >= 0; --tag) {
        for (int serial = tag; serial < messages; serial += 3) {
          for (int peer = 0; peer < 3; ++peer) {
            std::vector<int> got(payload(peer, serial).size());
            coll::recv(comm, got, peer, tag);
            expect(got == payload(peer, serial));
          }
        }
      }
      comm.close();
      for (coll::request& each : requests) expect(each.test());
    }));
  }
}

TEST_CASE("messages pass a collective that is waiting, and take no call number", "[transfers]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    double object = comm.rank();
    if (comm.rank() == 0) {
      coll::request waiting = coll::barrier(comm.async());
      coll::send(comm, 2.5, 1);
      coll::recv(comm, object, 1);
    } else {
      if (comm.rank() == 1) coll::recv(comm, object, 0), coll::send(comm, 2 * object, 0);
      coll::barrier(comm);
    }
    expect(object == std::vector{5.0, 2.5, 2.0}[static_cast<std::size_t>(comm.rank())]);
    comm.close();
  }));
}

TEST_CASE("in memory, four messages wait for no receiver, whatever came before", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    std::vector<int> brief(25, comm.rank()), longer(16'384, comm.rank());
    for (int before = 1; before < 8; ++before) {
      for (int i = 0; i < before; ++i)
        comm.rank() == 0 ? coll::send(comm, brief, 1) : coll::recv(comm, brief, 0);
      coll::barrier(comm);
      if (comm.rank() == 0) {
        const coll::request first = coll::send(comm.async(), longer, 1);
        for (int i = 0; i < 3; ++i) coll::send(comm, brief, 1);
        coll::barrier(comm);
      } else {
        coll::barrier(comm);
        coll::recv(comm, longer, 0);
        for (int i = 0; i < 3; ++i) coll::recv(comm, brief, 0);
      }
    }
    expect(brief.back() == 0 && longer.back() == 0);
  }));
}

TEST_CASE("in memory, long sends that fill the queue hold up no short one", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    int value = 0;
    coll::send_recv(comm, comm.rank(), 1 - comm.rank(), value, 1 - comm.rank());  // Opens the link.
    coll::barrier(comm);
    std::vector<int> data(32'768, comm.rank());
    std::vector<coll::request> sends;
    for (int i = 0; i < 6 && comm.rank() == 0; ++i)
      sends.push_back(coll::send(comm.async(), data, 1));
    if (comm.rank() == 0) coll::send(comm, 7, 1);
    coll::barrier(comm);
    if (comm.rank() == 0) return coll::wait_all(sends);
    for (int i = 0; i < 6; ++i) coll::recv(comm, data, 0);
    coll::recv(comm, value, 0);
    expect(data.back() == 0 && value == 7);
  }));
}

TEST_CASE("in memory, 32 short messages wait for no receiver", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    int value = 0;
    coll::send_recv(comm, comm.rank(), 1 - comm.rank(), value, 1 - comm.rank());  // Opens the link.
    for (int round = 0; round < 3; ++round) {
      coll::barrier(comm);
      for (int i = 0; i < 32 && comm.rank() == 0; ++i) coll::send(comm, round + i, 1);
      coll::barrier(comm);
      for (int i = 0; i < 32 && comm.rank() == 1; ++i) {
        coll::recv(comm, value, 0);
        expect(value == round + i);
      }
    }
  }));
}

TEST_CASE("in memory, a rank with many sends unread leaves its peer room to send", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const std::vector<int> own(25, comm.rank());
    std::vector<int> got(25);
    std::vector<coll::request> sends;
    for (int i = 0; i < 12; ++i) {
      if (comm.rank() == 0) sends.push_back(coll::send(comm.async(), own, 1));
      if (comm.rank() == 1) coll::send(comm, own, 0);
    }
    for (int i = 0; i < 12; ++i) coll::recv(comm, got, 1 - comm.rank());
    coll::wait_all(sends);
    expect(got.back() == 1 - comm.rank());
  }));
}

TEST_CASE("in memory, a receive takes its message whole or in pieces", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int peer = 1 - comm.rank();
    for (const std::size_t count : {4096U, 4097U, 10'000U, 16'385U, 65'536U, 65'537U, 300'000U}) {
      std::vector<int> sent(count), got(count);
      std::iota(sent.begin(), sent.end(), 0);
      const auto check = [&] { expect(std::exchange(got, std::vector<int>(count)) == sent); };
      if (peer == 1) coll::send(comm, sent, peer);  // Only this one is written in parts.
      coll::recv(comm, got, peer);
      if (peer == 0) coll::send(comm.async(), sent, peer).wait();
      check();
      coll::send_recv(comm, sent, peer, got, peer);
      check();
    }
  }));
}

TEST_CASE("in memory, a short message of any length arrives, however it is received",
          "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int peer = 1 - comm.rank();
    for (std::size_t bytes = 0; bytes <= 130; ++bytes) {
      const auto made_by = [bytes](int rank, int tag) {
        std::vector<unsigned char> made(bytes);
        const std::size_t first = bytes + static_cast<std::size_t>(100 * rank + 7 * tag + 1);
        std::iota(made.begin(), made.end(), static_cast<unsigned char>(first));
        return made;
      };
      for (int tag = 0; tag < 4; ++tag) coll::send(comm, made_by(comm.rank(), tag), peer, tag);
      // Straight from the queue, in both ways; then past an early message; then that one.
      for (const int tag : {0, 1, 3, 2}) {
        std::vector<unsigned char> got(bytes);
        tag == 1 ? coll::recv(comm.async(), got, peer, tag).wait()
                 : coll::recv(comm, got, peer, tag);
        expect(got == made_by(peer, tag));
      }
    }
  }));
}

TEST_CASE("a long exchange ends though its two messages differ in length", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int peer = 1 - comm.rank();
    const std::size_t counts[] = {70'000, 900'000};
    std::vector<int> sent(counts[comm.rank()], comm.rank()), got(counts[peer], -1);
    coll::send_recv(comm, sent, peer, got, peer);
    expect(got == std::vector<int>(counts[peer], peer));
  }));
}

TEST_CASE("threads may send and receive at once, each with its own tag", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int other = 1 - comm.rank();
    test::outcomes ended(3);
    std::vector<std::thread> threads;
    threads.reserve(3);
    for (int tag = 0; tag < 3; ++tag) {
      threads.emplace_back([&, tag] {
        ended[static_cast<std::size_t>(tag)] = test::attempt([&] {
          for (int serial = tag; serial < 40; ++serial) {
            std::vector<int> got(payload(other, serial).size());
            coll::send_recv(comm, payload(comm.rank(), serial), other, got, other, tag);
            expect(got == payload(other, serial));
          }
        });
      });
    }
    for (std::thread& each : threads) each.join();
    for (const test::outcome& each : ended) expect(!each.threw, each.message);
  }));
}

TEST_CASE("what a rank has sent stays deliverable after it has gone, and no more", "[transfers]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    const test::outcomes ended = test::run_job(how, 2, [](coll::communicator& comm) {
      if (comm.rank() == 1) return coll::send(comm, payload(1, 2), 0);
      test::pause(300ms);
      std::vector<int> got(4096);
      coll::recv(comm, got, 1);
      expect(got == payload(1, 2));
      coll::recv(comm, got, 1, 9);
    });
    CHECK(!ended[1].threw);
    test::require_error(ended[0], errc::peer_lost, {1}, test::promised::after_exit(300ms));
    CHECK(ended[0].says("recv<int32>(count=4096, peer=1, tag=9)  at transfers_test.cpp:"));
  }
}

TEST_CASE("a receive that was started first gets its message, whatever call comes next",
          "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    for (int turn = 0; turn < 600; ++turn) {
      if (comm.rank() == 1) {
        coll::send(comm, -1, 0, 8);
        coll::send(comm, 2 * turn, 0);
        coll::send(comm, std::array{2 * turn + 1, 0}, 0);
        coll::barrier(comm);
        continue;
      }
      int first = -1;
      std::array second{-1, -1};
      coll::barrier(comm);
      // With the other tag out of the way, the next frame on the link is the first receive's.
      if (int other = 0; turn % 12 < 6) coll::recv(comm, other, 1, 8);
      coll::request older = coll::recv(comm.async(), first, 1);
      if (turn % 6 == 0) older.wait();
      if (turn % 6 == 1) coll::recv(comm.async(), second, 1).wait();
      if (turn % 6 == 2) expect(coll::probe(comm, 1).count == 2);
      if (const auto next = turn % 6 == 3 ? coll::try_probe(comm, 1) : std::nullopt)
        expect(next->count == 2);
      if (turn % 6 == 4) coll::recv(comm, second, coll::any_source);
      if (turn % 6 != 1 && turn % 6 != 4) coll::recv(comm, second, 1);
      expect(older.status() == coll::message_status{1, 0, 1, sizeof(int)});
      expect(first == 2 * turn && second[0] == first + 1);
      if (int other = 0; turn % 12 >= 6) coll::recv(comm, other, 1, 8);
    }
  }));
}

TEST_CASE("a message that bypasses the cache arrives whole at any alignment", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    constexpr std::size_t bytes = (std::size_t{32} << 20) + 12'345;
    std::vector<unsigned char> sent(bytes), got(bytes + 4, 255);
    for (std::size_t i = 0; i < 251; ++i) sent[i] = static_cast<unsigned char>(i);
    for (std::size_t done = 251; done < bytes; done *= 2)
      std::memcpy(&sent[done], sent.data(), std::min(done, bytes - done));
    const int peer = 1 - comm.rank();
    coll::send_recv(comm, sent, peer, std::span(got).subspan(3, bytes), peer);
    expect(got[2] == 255 && got.back() == 255 && std::memcmp(&got[3], sent.data(), bytes) == 0);
  }));
}

TEST_CASE("a request keeps its status while any number of later ones come and go", "[transfers]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int peer = 1 - comm.rank();
    std::vector<int> got(300, -1);
    std::vector<coll::request> kept;
    kept.reserve(got.size());
    for (int tag = 0; tag < 300; ++tag) {
      kept.push_back(coll::recv(comm.async(), got[kept.size()], peer, tag));
      if (tag % 3 != 0) coll::send(comm, tag, peer, tag);
      if (tag % 3 == 1) kept.back().wait();
      if (tag % 3 == 2) kept.back() = {};
    }
    for (int tag = 0; tag < 300; tag += 3) coll::send(comm, tag, peer, tag);
    for (std::size_t i = 0; i < got.size(); ++i) {
      const int tag = kept[i].status().tag;
      expect(std::cmp_equal(got[i], i) && (i % 3 == 2 || tag == got[i]));
    }
  }));
}

TEST_CASE("a receive of another size or type than its send names the pair", "[transfers]") {
  const test::driven_clock clock;
  for (const test::setting& how : test::settings()) {
    for (const std::size_t count : {3U, 4U, 100'000U}) {
      const test::outcomes ended = test::run_job(how, 3, [count](coll::communicator& comm) {
        std::vector<int> got(5, 7);
        if (comm.rank() == 2) {
          count == 4 ? coll::send(comm, std::vector<float>(4), 1)
                     : coll::send(comm, std::vector<int>(count), 1);
        }
        if (comm.rank() == 1) test::attempt([&] { coll::recv(comm, std::span(got).first(4), 2); });
        expect(got == std::vector<int>(5, 7));
        comm.close();
      });
      for (const test::outcome& each : ended) test::require_error(each, errc::mismatch, {1, 2});
      CHECK(ended[0].says("expected 16 bytes, but rank 2 sent " + std::to_string(4 * count)));
    }
  }
}

TEST_CASE("a receive that waits in vain shows the message with another tag", "[transfers]") {
  const test::driven_clock clock;
  for (const bool leaves : {false, true}) {
    const test::outcomes ended = test::run_job({}, 2, [leaves](coll::communicator& comm) {
      int value = 0;
      if (comm.rank() == 0) return coll::recv(comm.within(500ms), value, 1, 2);
      coll::send(comm, value, 0, 1);
      if (!leaves) coll::barrier(comm);
    });
    INFO(ended[0].message);
    CHECK(ended[0].code == (leaves ? errc::peer_lost : errc::timeout));
    CHECK(ended[0].says("peer=1, tag=2"));
    CHECK(ended[0].says("a message from that peer with tag 1 (4 bytes) has no receive"));
  }
}

TEST_CASE("a receive ends at its deadline, or when any rank dies", "[transfers]") {
  const test::driven_clock clock;
  const test::setting how{test::ranks_as::processes};
  for (const bool dies : {false, true}) {
    const test::outcomes ended = test::run_job(how, 3, [dies](coll::communicator& comm) {
      int value = 0;
      if (comm.rank() == 2 && dies) std::raise(SIGKILL);
      const bool is_hasty = comm.rank() == 0 && !dies;
      coll::recv(comm.within(is_hasty ? 200ms : 1min), value, comm.rank() == 1 ? 0 : 1);
    });
    for (const test::outcome& each : {ended[0], ended[1]}) {
      test::require_error(each, dies ? errc::peer_lost : errc::timeout, {dies ? 2 : 1},
                          dies ? test::promised::after_exit() : test::promised::at_deadline(200ms));
    }
  }
}
