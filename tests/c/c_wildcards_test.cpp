// The C interface's wildcards, probes, coll_wait_any and coll_cancel.

#include <array>
#include <set>

#include "support.hpp"

namespace test::in_c {
namespace {

struct found_message {
  int source = -5;
  int tag = -5;
  std::size_t count = 55;

  friend bool operator==(const found_message&, const found_message&) = default;
};

/// As many elements as the sender's rank, with ten times that as the tag.
void send_own(coll_comm* comm, int rank) {
  const numbers data = numbers_of(rank, static_cast<std::size_t>(rank));
  ok(coll_send(comm, data.data(), data.size(), COLL_INT32, 0, 10 * rank, nullptr));
}

found_message sent_by(int rank) { return {rank, 10 * rank, static_cast<std::size_t>(rank)}; }

}  // namespace

TEST_CASE("A receive in C from any source reports what it got", "[c]") {
  const bool waits = GENERATE(false, true);
  require_success(run_in_c(4, [&](coll_comm* comm, int rank) {
    if (rank != 0) return send_own(comm, rank);
    std::set<int> senders;
    for (int left = 3; left > 0; --left) {
      numbers data(5, -1);
      found_message got;
      coll_request* request = nullptr;
      ok(coll_recv_up_to(comm, data.data(), data.size(), COLL_INT32, COLL_ANY_SOURCE, COLL_ANY_TAG,
                         &got.source, &got.tag, &got.count, waits ? &request : nullptr));
      ok(coll_wait(&request));
      expect(got == sent_by(got.source));
      expect(part_of(data, 0, got.count) == numbers_of(got.source, got.count) &&
             data[got.count] == -1);
      senders.insert(got.source);
    }
    expect(senders == std::set{1, 2, 3});
  }));
}

TEST_CASE("A probe in C reports a message and leaves it", "[c]") {
  require_success(run_in_c(3, [](coll_comm* comm, int rank) {
    if (rank != 0) return send_own(comm, rank);
    found_message got;
    ok(coll_probe(comm, COLL_ANY_SOURCE, 20, &got.source, &got.tag, &got.count, nullptr));
    expect(got == sent_by(2));
    coll_request* request = nullptr;
    ok(coll_probe(comm, 1, COLL_ANY_TAG, &got.source, &got.tag, &got.count, &request));
    for (int done = 0; done == 0; pause(std::chrono::milliseconds(1)))
      ok(coll_test(&request, &done));
    expect(got == sent_by(1));

    int found = 0;
    ok(coll_try_probe(comm, 2, COLL_ANY_TAG, &found, &got.source, &got.tag, &got.count));
    expect(found == 1 && got == sent_by(2));
    numbers data(3);
    ok(coll_recv(comm, data.data(), 2, COLL_INT32, 2, 20, nullptr));
    ok(coll_recv_up_to(comm, &data[2], 1, COLL_INT32, 1, 10, nullptr, nullptr, nullptr, nullptr));
    expect(part_of(data, 0, 2) == numbers_of(2, 2) && data[2] == numbers_of(1, 1)[0]);
    ok(coll_try_probe(comm, COLL_ANY_SOURCE, COLL_ANY_TAG, &found, &got.source, nullptr, nullptr));
    expect(found == 0 && got.source == COLL_NO_RANK);
  }));
}

TEST_CASE("coll_wait_any gives the request that has finished, and coll_cancel ends another",
          "[c]") {
  require_success(run_in_c(3, [](coll_comm* comm, int rank) {
    if (rank == 2) send_own(comm, rank);
    if (rank != 0) return;
    std::array<coll_request*, 3> requests{};
    std::array<found_message, 3> got{};
    std::vector data(3, numbers(2, -1));
    for (const std::size_t peer : lengths{1, 2}) {
      ok(coll_recv_up_to(comm, data[peer].data(), 2, COLL_INT32, static_cast<int>(peer),
                         COLL_ANY_TAG, &got[peer].source, &got[peer].tag, &got[peer].count,
                         &requests[peer]));
    }
    std::size_t index = 0;
    ok(coll_wait_any(requests.data(), 3, &index));
    expect(index == 2 && requests[2] == nullptr && got[2] == sent_by(2) &&
           data[2] == numbers_of(2, 2));

    int cancelled = 0;
    ok(coll_cancel(&requests[1], &cancelled));
    expect(cancelled == 1 && requests[1] == nullptr && data[1] == numbers(2, -1));
    expect(got[1] == found_message{COLL_NO_RANK, 0, 0});
    ok(coll_wait_any(requests.data(), 3, &index));
    expect(index == 3);
  }));
}

TEST_CASE("coll_wait_any says which request failed, and a collective is not cancelled", "[c]") {
  require_success(run_in_c(2, [](coll_comm* comm, int rank) {
    coll_comm* made = nullptr;
    ok(coll_split(comm, 0, 0, &made));
    const owned_comm part = own(made);
    if (rank == 1) {
      ok(coll_recv(comm, nullptr, 0, COLL_BYTE, 0, 0, nullptr));
      ok(coll_abort(made, nullptr));
      ok(coll_recv(comm, nullptr, 0, COLL_BYTE, 0, 0, nullptr));
      return ok(coll_barrier(comm, nullptr));
    }
    std::array<coll_request*, 2> requests{};
    ok(coll_barrier(comm, requests.data()));
    ok(coll_barrier(made, &requests[1]));
    ok(coll_send(comm, nullptr, 0, COLL_BYTE, 1, 0, nullptr));
    std::size_t index = 0;
    expect(coll_wait_any(requests.data(), 2, &index) == COLL_ERROR_ABORTED);
    expect(index == 1 && requests[1] == nullptr);
    int cancelled = 1;
    ok(coll_cancel(requests.data(), &cancelled));
    expect(cancelled == 0 && requests[0] != nullptr);
    ok(coll_send(comm, nullptr, 0, COLL_BYTE, 1, 0, nullptr));
    ok(coll_wait_any(requests.data(), 2, &index));
    expect(index == 0);
  }));
}

}  // namespace test::in_c
