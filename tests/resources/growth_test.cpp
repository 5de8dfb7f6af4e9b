// Time and memory grow no faster than the work. Sanitizers distort both, so their builds leave this
// file out.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace growth {
namespace {

using namespace std::chrono_literals;
using coll::detail::mebibyte;
using test::expect;

const test::setting in_processes{test::ranks_as::processes, "shm"};

/// The bytes that this process has allocated and not freed.
std::size_t allocated() {
  const struct mallinfo2 heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

void expect_growth_below(std::size_t before, std::size_t most) {
  const std::size_t now = allocated();
  expect(now < before + most, "it grew by " + std::to_string(now - before));
}

/// 96 MiB in all, of the longest messages that are sent whole.
constexpr int flood = 6000;
constexpr std::size_t length = 4096;

std::vector<int> numbers(std::size_t count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// With tag 1, and then one more message with tag 2.
void send_flood(coll::communicator& comm) {
  const std::vector<int> data = numbers(flood + length);
  for (std::size_t serial = 0; serial < flood; ++serial)
    coll::send(comm, std::span(data).subspan(serial, length), 0, 1);
  coll::send(comm, 0, 0, 2);
}

void receive_flood(coll::communicator& comm) {
  std::vector<int> got(length);
  for (int serial = 0; serial < flood; ++serial) {
    coll::recv(comm, got, 1, 1);
    expect(got.front() == serial && got.back() == serial + static_cast<int>(length) - 1);
  }
}

}  // namespace

// If each call cost as much as all those before it, this would not end by the deadline.
TEST_CASE("400,000 receives may be posted at once, in any order of tags and peers", "[growth]") {
  for (const bool receives_first : {true, false}) {
    test::require_success(test::run_job(in_processes, 3, [&](coll::communicator& comm) {
      std::vector<int> tags = numbers(200'000);
      std::shuffle(tags.begin(), tags.end(), std::mt19937(static_cast<unsigned>(comm.rank())));
      std::vector<int> got(2 * tags.size());
      std::vector<coll::request> requests;
      if ((comm.rank() == 0) != receives_first) coll::barrier(comm);
      for (std::size_t at = 0; comm.rank() == 0 && at < got.size(); ++at) {
        requests.push_back(
            coll::recv(comm.async(), got[at], 1 + static_cast<int>(at % 2), tags[at / 2] << 12));
      }
      for (std::size_t at = 0; comm.rank() != 0 && at < tags.size(); ++at)
        requests.push_back(coll::send(comm.async(), tags[at], 0, tags[at] << 12));
      if ((comm.rank() == 0) == receives_first) coll::barrier(comm);
      coll::wait_all(requests);
      for (std::size_t at = 0; comm.rank() == 0 && at < got.size(); ++at)
        expect(got[at] == tags[at / 2]);
      comm.close();
    }));
  }
}

TEST_CASE("a sender waits for a receiver that holds 8 MiB of its messages", "[growth]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    if (comm.rank() == 1) return send_flood(comm);
    int last = 0;
    const std::size_t before = allocated();
    coll::request keeps_reading = coll::recv(comm.async(), last, 1, 2);
    test::pause(500ms);
    expect_growth_below(before, 9 * mebibyte);
    receive_flood(comm);
  }));
}

TEST_CASE("a receiver that needs a later message gets it, and gives the memory back", "[growth]") {
  for (const char* transport : {"shm", "tcp"}) {
    for (const bool is_blocking : {true, false}) {
      INFO(transport << (is_blocking ? ", blocking" : ", asynchronous"));
      const auto body = [&](coll::communicator& comm) {
        const std::vector<int> data = numbers(flood + length);
        // The links' own buffers depend on the transport, and are no part of this.
        int last = 0;
        coll::send_recv(comm, 0, 1 - comm.rank(), last, 1 - comm.rank());
        coll::barrier(comm);
        const std::size_t before = allocated();
        std::vector<coll::request> requests;
        for (std::size_t serial = 0; comm.rank() == 1 && serial < flood; ++serial) {
          requests.push_back(
              coll::send(comm.async(), std::span(data).subspan(serial, length), 0, 1));
          if (is_blocking) requests.back().wait();
        }
        if (!is_blocking) coll::barrier(comm);
        comm.rank() == 1 ? coll::send(comm, last, 0, 2) : coll::recv(comm, last, 1, 2);
        // Sends that pile up at the sender stay there.
        if (!is_blocking) expect_growth_below(before, 48 * mebibyte);
        coll::wait_all(requests);
        coll::barrier(comm);  // Which the sender reaches only once the receiver holds them all.
        if (comm.rank() == 1) return;
        receive_flood(comm);
        expect_growth_below(before, 3 * mebibyte);
      };
      test::require_success(test::run_job({test::ranks_as::processes, transport}, 2, body));
    }
  }
}

TEST_CASE("a receiver that polls for a later message counts as waiting for it", "[growth]") {
  const auto body = [](coll::communicator& comm) {
    if (comm.rank() == 1) return send_flood(comm);
    int last = 0;
    // Otherwise the limit would rise only every 5 s, and would need a minute.
    for (coll::request polled = coll::recv(comm.async().within(30s), last, 1, 2); !polled.test();)
      test::pause(1ms);
    receive_flood(comm);
  };
  test::require_success(test::run_job(in_processes, 2, body));
}

TEST_CASE("communicators that fail, shrink and are destroyed leave nothing behind", "[growth]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& world) {
    std::size_t before = 0;
    // The monitor remembers the last call of 4,096 communicators, and each round makes two.
    for (int round = 0; round < 2700; ++round) {
      coll::communicator part = world.split(0);
      if (world.rank() == 1) part.abort("again");
      expect(test::attempt([&] { coll::barrier(part); }).code == coll::errc::aborted);
      expect(part.shrink().size() == 2);
      if (round == 2200) before = allocated();
    }
    expect_growth_below(before, std::size_t{500} * 64);
  }));
}

}  // namespace growth
