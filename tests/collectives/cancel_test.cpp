#include <array>
#include <list>
#include <span>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace cancel_test {

using coll::any_source, coll::any_tag, coll::message_status;
using test::expect;

TEST_CASE("wait_any returns each request once, as it finishes", "[cancel]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 2, [](coll::communicator& comm) {
      coll::communicator other = comm.split(0);
      std::array<int, 3> got{};
      if (comm.rank() == 1) {
        coll::send(other, 12, 0, 9);
        coll::recv(comm, got[0], 0);
        coll::barrier(comm);
        coll::recv(comm, got[0], 0);
        return coll::send(comm, 10, 0);
      }
      std::list<coll::request> requests;
      requests.push_back(coll::recv(comm.async(), got[0], 1));
      requests.emplace_back();
      requests.push_back(coll::barrier(comm.async()));
      requests.push_back(coll::recv(other.async(), got[2], any_source, any_tag));
      expect(coll::wait_any(requests) == 3 && got[2] == 12);
      expect(requests.back().status() == message_status{1, 9, 1, 4});
      coll::send(comm, 0, 1);
      expect(coll::wait_any(requests) == 2);
      coll::send(comm, 0, 1);
      expect(coll::wait_any(requests) == 0 && got[0] == 10);
      expect(coll::wait_any(requests) == 4);
      expect(coll::wait_any(std::vector<coll::request>()) == 0);
    }));
  }
}

TEST_CASE("wait_any returns a send that was done at once, even after a move", "[cancel]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int peer = 1 - comm.rank();
    int got = -1;
    coll::send_recv(comm, peer, peer, got, peer);
    std::array requests{coll::send(comm.async(), peer, peer), coll::request()};
    requests[1] = std::move(requests[0]);
    expect(!requests[1].cancel());
    expect(coll::wait_any(requests) == 1);
    expect(coll::wait_any(requests) == 2);
    coll::recv(comm, got, peer);
  }));
}

TEST_CASE("wait_any throws a request's failure once, and passes over what was waited for",
          "[cancel]") {
  test::require_success(test::run_job({}, 1, [](coll::communicator& comm) {
    coll::communicator failing = comm.split(0);
    int value = 0;
    std::array requests{coll::barrier(comm.async()), coll::recv(failing.async(), value, 0)};
    requests[0].wait();
    failing.abort("enough");
    expect(test::attempt([&] { coll::wait_any(requests); }).says("enough"));
    expect(coll::wait_any(requests) == 2);
  }));
}

TEST_CASE("a cancelled receive or probe leaves its message to the next", "[cancel]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 2, [](coll::communicator& comm) {
      int untouched = -1;
      std::array requests{coll::recv(comm.async(), untouched, 1 - comm.rank()),
                          coll::recv(comm.async(), untouched, 1 - comm.rank(), any_tag),
                          coll::recv(comm.async(), untouched, any_source),
                          coll::recv(comm.async(), untouched, any_source, any_tag),
                          coll::probe(comm.async(), 1 - comm.rank()),
                          coll::probe(comm.async(), any_source)};
      for (coll::request& each : requests) expect(each.cancel());
      expect(coll::wait_any(requests) == requests.size());
      for (coll::request& each : requests)
        expect(each.test() && each.cancel() && each.status() == message_status{});
      coll::barrier(comm);
      int got = 0;
      if (comm.rank() == 0) coll::send(comm, 5, 1);
      if (comm.rank() == 1) expect(coll::recv(comm, got, any_source).source == 0 && got == 5);
      comm.close();
      expect(untouched == -1);
    }));
  }
}

TEST_CASE("when cancel races with a message, that is received exactly once", "[cancel]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 2, [](coll::communicator& comm) {
      for (int round = 0; round < 60; ++round) {
        const std::vector<int> sent(
            std::array{3U, 30'000U, 70'000U}[static_cast<std::size_t>(round % 3)], round);
        std::vector<int> got(sent.size(), -1);
        if (comm.rank() == 1) {
          coll::send(comm, sent, 0);
          continue;
        }
        coll::request pending = coll::recv(comm.async(), got, any_source);
        if (pending.cancel()) {
          expect(got == std::vector<int>(sent.size(), -1));
          pending = coll::recv(comm.async(), got, any_source);
        }
        expect(pending.status().count == sent.size() && got == sent && !pending.cancel());
      }
    }));
  }
}

TEST_CASE("a send can be cancelled while it is queued, and then never arrives", "[cancel]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    constexpr int messages = 2000;  // More than a link holds.
    const std::vector<int> sent(1000, 1);
    std::vector<int> got(1000);
    coll::send_recv(comm, sent, 1 - comm.rank(), got, 1 - comm.rank());  // Opens the link.
    std::vector<coll::request> sends;
    for (int tag = 0; tag < messages && comm.rank() == 0; ++tag)
      sends.push_back(coll::send(comm.async(), sent, 1, tag));
    if (comm.rank() == 0) expect(!sends.front().cancel() && sends[messages - 2].cancel());
    coll::barrier(comm);
    for (int tag = 0; tag < messages && comm.rank() == 1; ++tag)
      expect(tag == messages - 2 || coll::recv(comm, got, 0, any_tag).tag == tag);
    comm.close();
  }));
}

TEST_CASE("a collective, a send_recv and an announced send go on after cancel", "[cancel]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int other = 1 - comm.rank();
    const std::vector<int> sent(100'000, comm.rank());
    std::vector<int> got(sent.size());
    int sum = 1;
    int swapped = -1;
    const int own = comm.rank();
    std::array requests{coll::all_reduce(comm.async(), std::span(&sum, 1)),
                        coll::send_recv(comm.async(), own, other, swapped, other, 1),
                        coll::send(comm.async(), sent, other), coll::request()};
    coll::probe(comm, other);
    coll::barrier(comm);
    for (coll::request& each : requests) expect(!each.cancel());
    coll::recv(comm, got, other);
    coll::wait_all(requests);
    expect(sum == 2 && swapped == other && got == std::vector<int>(sent.size(), other));
    expect(requests[0].status() == message_status{} && requests[2].status() == message_status{});
    expect(requests[1].status() == message_status{other, 1, 1, 4});
  }));
}

}  // namespace cancel_test
