#include <array>
#include <chrono>
#include <climits>
#include <cstddef>
#include <span>
#include <thread>
#include <type_traits>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace wildcards_test {

using namespace std::chrono_literals;
using coll::any_source, coll::any_tag, coll::errc, coll::message_status;
using test::expect;

constexpr std::size_t longest = 100'000;

/// Empty, short, the longest that goes whole, and two that are offered first.
std::vector<int> message(int from, int serial) {
  const std::size_t lengths[] = {0, 1, 4096, 4097, longest};
  return std::vector<int>(lengths[serial % 5], 1000 * from + serial);
}

message_status status_of(int source, int tag, const std::vector<int>& sent) {
  return {source, tag, sent.size(), sent.size() * sizeof(int)};
}

TEST_CASE("a receive from any source gets each sender's messages in order, and reports them",
          "[wildcards]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 4, [](coll::communicator& comm) {
      constexpr int messages = 12;
      const int tags[] = {-1, INT_MIN, 7};
      if (comm.rank() != 1) {
        for (int serial = 0; serial < messages; ++serial)
          coll::send(comm, message(comm.rank(), serial), 1, tags[serial % 3]);
        return comm.close();
      }
      std::array<int, 4> next{};
      for (int left = 3 * messages; left > 0; --left) {
        std::vector<int> got(longest + 1, -1);
        const auto found = coll::recv(comm, got, any_source, any_tag);
        const int serial = next.at(static_cast<std::size_t>(found.source))++;
        std::vector<int> expected = message(found.source, serial);
        expect(found == status_of(found.source, tags[serial % 3], expected));
        expected.resize(got.size(), -1);
        expect(got == expected);
      }
      expect(next == std::array{messages, 0, messages, messages});
      comm.close();
    }));
  }
}

TEST_CASE("a probe reports the message that the next receive gets", "[wildcards]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      std::vector<std::vector<int>> sent;
      std::vector<coll::request> sends;
      for (int serial = 0; serial < 10; ++serial) {
        sent.push_back(message(comm.rank(), serial));
        sends.push_back(coll::send(comm.async(), sent.back(), 0, serial % 2));
      }
      std::array<int, 3> next{1, 1, 1};
      for (int left = comm.rank() == 0 ? 30 : 0; left > 0; --left) {
        if (left == 15) next = {};  // The odd ones first, and then the rest.
        const auto found =
            left > 15 ? coll::probe(comm, any_source, 1) : coll::probe(comm, any_source, any_tag);
        int& serial = next.at(static_cast<std::size_t>(found.source));
        expect(found == status_of(found.source, serial % 2, message(found.source, serial)));
        expect(coll::probe(comm.async(), found.source, found.tag).status() == found);
        expect(coll::try_probe(comm, found.source, found.tag) == found);
        std::vector<int> got(found.count);
        coll::recv(comm, got, found.source, found.tag);
        expect(got == message(found.source, serial));
        serial += 2;
      }
      comm.close();
    }));
  }
}

TEST_CASE("a probe finds a message behind more early ones than a rank holds", "[wildcards]") {
  for (const bool polls : {false, true}) {
    test::require_success(test::run_job({}, 2, [polls](coll::communicator& comm) {
      constexpr int messages = 700;  // 11 MiB
      std::vector<int> data(4096);
      for (int tag = 0; tag < messages && comm.rank() == 1; ++tag) coll::send(comm, data, 0, tag);
      if (comm.rank() == 1) return comm.close();
      while (polls && !coll::try_probe(comm, any_source, messages - 1)) std::this_thread::yield();
      expect(coll::probe(comm, any_source, messages - 1).count == data.size());
      for (int tag = 0; tag < messages; ++tag)
        expect(coll::recv(comm, data, any_source, any_tag).tag == tag);
      comm.close();
    }));
  }
}

TEST_CASE("a probe counts in the sender's elements", "[wildcards]") {
  test::require_success(test::run_job({}, 1, [](coll::communicator& comm) {
    using triple = std::array<double, 3>;
    for (const std::size_t count : {0U, 1U, 23U, 24U, 25U, 5000U}) {
      std::vector<triple> data(count);
      std::vector<triple> got(count);
      coll::request sending = coll::send(comm.async(), data, 0, 3);
      expect(coll::probe(comm, 0, any_tag) == message_status{0, 3, count, 24 * count});
      coll::recv(comm, got, 0, 3);
    }
  }));
}

TEST_CASE("try_probe finds nothing until the message is sent, and then finds it", "[wildcards]") {
  for (const test::setting& how : test::all_settings()) {
    for (const bool is_named : {false, true}) {
      INFO(how.name());
      test::require_success(test::run_job(how, 2, [is_named](coll::communicator& comm) {
        const auto look = [&] {
          return is_named ? coll::try_probe(comm, 1, 4) : coll::try_probe(comm, any_source, 4);
        };
        expect(!look());
        coll::barrier(comm);
        if (comm.rank() == 1) {
          coll::send(comm, 1.5, 0, 3);
          return coll::send(comm, 2.5, 0, 4);
        }
        while (!look()) test::pause(1ms);
        expect(look() == message_status{1, 4, 1, 8});
        double value = 0;
        coll::recv(comm, value, 1, 4);
        expect(value == 2.5 && !look());
        expect(coll::recv(comm, value, 1, any_tag).tag == 3 && value == 1.5);
      }));
    }
  }
}

TEST_CASE("of the receives that match a message, the first posted gets it", "[wildcards]") {
  for (int first = 0; first < 4; ++first) {
    test::require_success(test::run_job({}, 2, [first](coll::communicator& comm) {
      std::array<int, 8> got{};
      std::vector<coll::request> requests;
      for (int i = 0; i < 8 && comm.rank() == 0; ++i) {
        int& into = got[static_cast<std::size_t>(i)];
        const int form = (first + i) % 4;
        requests.push_back(form == 0   ? coll::recv(comm.async(), into, 1, 5)
                           : form == 1 ? coll::recv(comm.async(), into, any_source, 5)
                           : form == 2 ? coll::recv(comm.async(), into, 1, any_tag)
                                       : coll::recv(comm.async(), into, any_source, any_tag));
      }
      coll::barrier(comm);
      for (int i = 0; i < 8 && comm.rank() == 1; ++i) coll::send(comm, i, 0, 5);
      for (coll::request& each : requests) expect(each.status() == message_status{1, 5, 1, 4});
      expect(comm.rank() == 1 || got == std::array{0, 1, 2, 3, 4, 5, 6, 7});
    }));
  }
}

TEST_CASE("a sender with many messages waiting does not starve the others", "[wildcards]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    int value = 0;
    std::vector<coll::request> sends;
    if (comm.rank() != 0) coll::send(comm, value, 0, 1);
    for (int i = 0; i < 40 && comm.rank() != 0; ++i)
      sends.push_back(coll::send(comm.async(), value, 0));
    for (int peer = 1; peer < 3 && comm.rank() == 0; ++peer) coll::recv(comm, value, peer, 1);
    coll::barrier(comm);
    if (comm.rank() != 0) return;
    const int first = coll::recv(comm, value, any_source).source;
    expect(coll::recv(comm, value, any_source).source == 3 - first);
    for (int i = 0; i < 78; ++i) coll::recv(comm, value, any_source);
  }));
}

TEST_CASE("threads that receive from any source get each message once", "[wildcards]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() != 0) {
      for (int i = 0; i < 60; ++i) coll::send(comm, 60 * (comm.rank() - 1) + i, 0, i);
      return comm.close();
    }
    std::vector<int> times(120);
    test::outcomes ended(3);
    std::vector<std::thread> threads;
    for (test::outcome& own : ended) {
      threads.emplace_back([&] {
        own = test::attempt([&] {
          for (int i = 0, value = 0; i < 40; ++i) {
            const auto found = coll::recv(comm, value, any_source, any_tag);
            expect(value == 60 * (found.source - 1) + found.tag);
            ++times.at(static_cast<std::size_t>(value));
          }
        });
      });
    }
    for (std::thread& each : threads) each.join();
    for (const test::outcome& each : ended) expect(!each.threw, each.message);
    expect(times == std::vector<int>(120, 1));
    comm.close();
  }));
}

TEST_CASE("recv_up_to takes a shorter message, and nothing from no_rank", "[wildcards]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    std::vector<int> got(4, -1);
    static_assert(std::is_void_v<decltype(coll::recv(comm, got, 0, {}))>);
    expect(coll::recv_up_to(comm, got, coll::no_rank) == message_status{});
    expect(coll::recv(comm.async(), got, coll::no_rank, any_tag).status() == message_status{});
    expect(coll::probe(comm, coll::no_rank) == message_status{});
    expect(coll::try_probe(comm, coll::no_rank) == message_status{});
    if (comm.rank() == 1) return coll::send(comm, std::array{8, 9}, 0, 2);
    expect(coll::recv_up_to(comm, got, 1, 2) == message_status{1, 2, 2, 8});
    expect(got == std::vector{8, 9, -1, -1});
  }));
}

TEST_CASE("a message that is too long, or of another type, names the pair", "[wildcards]") {
  for (const std::size_t count : {3U, 5U, 100'000U}) {
    for (const bool is_early : {false, true}) {
      const test::outcomes ended = test::run_job({}, 3, [=](coll::communicator& comm) {
        std::vector<int> got(5, 7);
        if (comm.rank() == 2) {
          count == 3 ? coll::send(comm, std::vector<float>(3), 1)
                     : coll::send(comm, std::vector<int>(count), 1);
        }
        if (comm.rank() == 1 && is_early) coll::probe(comm, any_source);
        if (comm.rank() == 1)
          test::attempt([&] { coll::recv(comm, std::span(got).first(4), any_source, any_tag); });
        expect(got == std::vector<int>(5, 7));
        comm.close();
      });
      for (const test::outcome& each : ended) test::require_error(each, errc::mismatch, {1, 2});
      CHECK(ended[0].says("expected at most 16 bytes, but rank 2 sent"));
      CHECK(ended[0].says("recv<int32>(count<=4, peer=any, tag=any)"));
    }
  }
}

TEST_CASE("no number is a wildcard", "[wildcards]") {
  for (const int peer : {-2, 2, INT_MIN}) {
    for (int form = 0; form < 4; ++form) {
      const test::outcomes ended = test::run_job({}, 2, [=](coll::communicator& comm) {
        int value = 0;
        if (comm.rank() == 1 && form == 0) coll::recv(comm, value, peer);
        if (comm.rank() == 1 && form == 1) coll::recv(comm, value, peer, any_tag);
        if (comm.rank() == 1 && form == 2) coll::probe(comm, peer);
        if (comm.rank() == 1 && form == 3) expect(!coll::try_probe(comm, peer));
        comm.close();
      });
      for (const test::outcome& each : ended)
        test::require_error(each, errc::invalid_argument, {1});
    }
  }
}

}  // namespace wildcards_test
