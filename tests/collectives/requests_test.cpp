#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include <detail/host/progress_thread.hpp>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using coll::errc;
using test::expect;

namespace {

/// Makes no call into the library.
void await(const std::atomic<int>& counter, int value) {
  for (int naps = 0; counter < value; ++naps) {
    expect(naps < 60'000, "no progress");
    test::pause(1ms);
  }
}

}  // namespace

TEST_CASE("asynchronous calls progress while their caller stays out of the library", "[requests]") {
  for (const char* transport : {"shm", "tcp"}) {
    std::atomic<int> served{};
    test::require_success(test::run_job({.transport = transport}, 2, [&](coll::communicator& comm) {
      std::vector<int> sums(3'000'000, 1), message(3'000'000, comm.rank());
      if (comm.rank() == 0) {
        coll::request requests[] = {coll::all_reduce(comm.async(), sums),
                                    coll::send(comm.async(), message, 1)};
        await(served, 1);
        coll::wait_all(requests);
      } else {
        coll::all_reduce(comm, sums);
        coll::recv(comm, message, 0);
        ++served;
      }
      expect(sums.back() == 2 && message.back() == 0);
    }));
  }
}

TEST_CASE("a thread that waits for a call runs it, and one left alone still runs", "[requests]") {
  std::atomic<int> served{};
  test::require_success(test::run_job({}, 2, [&](coll::communicator& comm) {
    std::atomic<int> by_caller{};
    const auto add = [&by_caller, caller = std::this_thread::get_id()](int a, int b) {
      by_caller += std::this_thread::get_id() == caller ? 1 : 0;
      return a + b;
    };
    std::vector<int> sum{1}, message(100'000, comm.rank()), heard(message.size());
    const auto start = [&] {
      sum = {1};
      return std::array{coll::all_reduce(comm.async(), sum, add),
                        coll::recv(comm.async(), heard, 1 - comm.rank()),
                        coll::send(comm.async(), message, 1 - comm.rank())};
    };
    for (int turn = 0; turn < 300; ++turn) coll::wait_all(start());
    expect(by_caller > 0, "every call went to another thread");
    std::array last = start();
    if (comm.rank() == 0) await(served, 1);
    coll::wait_all(last);
    ++served;
    expect(sum[0] == 2 && heard.back() == 1 - comm.rank());
  }));
}

TEST_CASE("the progress thread looks seldom while it is not needed, and notices when it is",
          "[requests]") {
  using coll::detail::progress_thread;
  const test::driven_clock clock;
  std::atomic<bool> waits_at_once{true}, has_call{};
  std::atomic<int> looks{};
  progress_thread thread;
  thread.start([&] {
    using enum progress_thread::finding;
    ++looks;
    if (!waits_at_once) return has_call.exchange(false) ? served : nothing;
    thread.note_caller();
    return left_to_caller;
  });
  const auto wait_at_once_for_long = [&] {
    waits_at_once = true;
    thread.notify();
    test::pause(200ms);
    waits_at_once = false;
  };
  const auto looks_within = [&](std::chrono::milliseconds time) {
    looks = 0;
    test::pause(time);
    return looks.load();
  };
  const auto is_served_within = [&](std::chrono::milliseconds computing) {
    has_call = true;
    thread.notify();
    test::pause(computing);
    if (!has_call.exchange(false)) return true;
    thread.note_caller();
    return false;
  };

  wait_at_once_for_long();
  const int looks_after_waits = looks_within(40ms);
  CHECK((looks_after_waits >= 3 && looks_after_waits <= 6));
  CHECK(is_served_within(10ms));

  // No long nap is quiet here.
  wait_at_once_for_long();
  thread.note_caller();
  int calls = 0;
  while (calls < 20 && !is_served_within(5ms)) ++calls;
  CHECK(calls < 20);

  wait_at_once_for_long();
  test::pause(170ms);
  CHECK(looks_within(50ms) == 0);
  CHECK(is_served_within(1ms));
}

TEST_CASE("many requests take effect in the order made, with blocking calls among them",
          "[requests]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    std::vector<unsigned> value{static_cast<unsigned>(comm.rank())};
    unsigned expected = 1;
    std::vector<coll::request> requests;
    requests.push_back(coll::broadcast(comm.async(), value, 1));
    for (int i = 0; i < 2000; ++i, expected *= 3) {
      if (i % 500 == 7 * comm.rank()) {
        coll::all_reduce(comm, value);
        expect(requests.back().test());
      } else {
        requests.push_back(
            coll::all_reduce(comm.with(coll::automatic{}).async().within(1min), value));
      }
    }
    coll::wait_all(requests);
    expect(value[0] == expected);
  }));
}

TEST_CASE("test() does not wait, and a request that is dropped or replaced does", "[requests]") {
  std::atomic<int> tested{};
  test::require_success(test::run_job({}, 2, [&](coll::communicator& comm) {
    std::vector<double> data{1};
    if (comm.rank() == 1) await(tested, 1);
    coll::request first = coll::all_reduce(comm.async(), data);
    expect(comm.rank() == 1 || !first.test());
    ++tested;
    first = coll::request();
    expect(data[0] == 2 && first.test());
    static_cast<void>(coll::transform_all_reduce(
        comm.async(), std::span(&data[0], 0), 5.0, coll::sum{}, [](double x) { return x; }, data));
    expect(data[0] == 5);
  }));
}

TEST_CASE("a failure is thrown by its request, by those behind it and by later calls",
          "[requests]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    std::vector<int> good{1}, odd(comm.rank() == 2 ? 2 : 1);
    std::vector<coll::request> requests;
    requests.push_back(coll::all_reduce(comm.async(), good));
    requests[0].wait();
    requests.push_back(coll::all_reduce(comm.async(), odd));
    test::attempt([&] { requests.push_back(coll::barrier(comm.async())); });
    expect(test::attempt([&] { coll::wait_all(requests); }).code == errc::mismatch);
    expect(requests[0].test() && good[0] == 3);
    expect(test::attempt([&] { requests.back().test(); }).code == errc::mismatch);
    static_cast<void>(coll::barrier(comm.async()));
  });
  for (const test::outcome& each : ended) test::require_error(each, errc::mismatch, {2});
}

TEST_CASE("an operator's exception reaches the caller through its request", "[requests]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 2, [](coll::communicator& comm) {
    std::vector<int> data{1};
    coll::reduce(comm.async(), data, 0, [](int, int) -> int {
      throw std::domain_error("mine");
    }).wait();
    coll::barrier(comm);
  });
  CHECK(ended[0].message == "mine");
  test::require_error(ended[1], errc::aborted, {0}, test::promised::after_exit());
}

TEST_CASE("a finished request holds no copy of its operator", "[requests]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const auto shared = std::make_shared<int>(0);
    std::vector<int> data{1};
    coll::request started =
        coll::all_reduce(comm.async(), data, [shared](int a, int b) { return a + b + *shared; });
    started.wait();
    expect(data[0] == 2 && shared.use_count() == 1);
  }));
}

TEST_CASE("a request has its own deadline, and can be aborted", "[requests]") {
  const test::driven_clock clock;
  for (const bool aborts : {false, true}) {
    std::atomic<int> ended{};
    const test::outcomes outcomes = test::run_job({}, 2, [&](coll::communicator& comm) {
      if (comm.rank() == 1) return await(ended, 1);
      coll::request waiting = coll::barrier(comm.async().within(aborts ? 1min : 100ms));
      if (aborts) comm.abort("enough");
      test::attempt([&] { waiting.wait(); });
      ++ended;
      waiting.wait();
    });
    test::require_error(outcomes[0], aborts ? errc::aborted : errc::timeout, {aborts ? 0 : 1},
                        aborts ? test::promised::after_exit() : test::promised::at_deadline(100ms));
  }
}

TEST_CASE("a blocking call keeps its deadline behind a request that is waiting", "[requests]") {
  const test::driven_clock clock;
  std::atomic<int> ended{};
  const test::outcomes outcomes = test::run_job({}, 2, [&](coll::communicator& comm) {
    if (comm.rank() == 1) return await(ended, 1);
    const coll::request first = coll::barrier(comm.async().within(coll::never));
    test::attempt([&] { coll::barrier(comm.within(100ms)); });
    ++ended;
    coll::barrier(comm);
  });
  test::require_error(outcomes[0], errc::timeout, {1}, test::promised::at_deadline(100ms));
}

TEST_CASE("destroying a communicator fails its requests, and waits for no peer", "[requests]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& world) {
    std::optional part(world.split(0));
    if (world.rank() == 0) {
      int never_sent = 0;
      coll::request requests[] = {coll::barrier(part->async()),
                                  coll::recv(part->async(), never_sent, 1)};
      part.reset();
      for (coll::request& each : requests) {
        expect(test::attempt([&] { each.wait(); }).says("before its requests had finished"));
      }
    }
    coll::barrier(world);
  }));
}
