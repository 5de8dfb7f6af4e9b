// Buffers from `shared_allocator`, which other ranks read where they lie.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <detail/channel/byte_stream.hpp>
#include <detail/channel/peer_wait.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

namespace sharing {
namespace {

using namespace std::chrono_literals;
using coll::detail::mebibyte;
using test::expect;

using shared_ints = std::vector<int, coll::shared_allocator<int>>;

const test::setting in_processes{test::ranks_as::processes, "shm"};

/// Rank `from`'s values, starting at the element `first`.
struct pattern {
  int from;
  int round;
  std::size_t first = 0;

  void fill(std::span<int> data) const { std::iota(data.begin(), data.end(), start()); }

  void check(std::span<const int> data) const {
    int next = start();
    expect(std::ranges::all_of(data, [&](int each) { return each == next++; }), "a wrong value");
  }

  [[nodiscard]] int start() const {
    return from * 10'000'000 + round * 7 + static_cast<int>(first);
  }
};

/// Each input is overwritten as soon as its call returns.
void move_in_every_way(coll::communicator& comm, auto algorithm, std::span<int> in,
                       std::span<int> out, int round) {
  const auto on = comm.with(algorithm);
  const int me = comm.rank(), root = round % 2;
  const std::size_t count = in.size() / static_cast<std::size_t>(comm.size());
  const auto start = [count](int rank) { return static_cast<std::size_t>(rank) * count; };
  const auto check_blocks = [&](std::size_t first) {
    std::ranges::fill(in, -1);
    for (int rank = 0; rank < comm.size(); ++rank)
      pattern{rank, round, first}.check(out.subspan(start(rank), count));
  };
  const pattern own{me, round};

  own.fill(in);
  coll::broadcast(on, in, root);
  pattern{root, round}.check(in);
  own.fill(in);
  coll::all_gather(on, in.first(count), out);
  check_blocks(0);
  std::ranges::fill(out, -1);
  own.fill(out.subspan(start(me), count));
  coll::all_gather(on, out.subspan(start(me), count), out);
  check_blocks(0);
  own.fill(in);
  coll::all_to_all(comm, in, out);
  check_blocks(start(me));
  own.fill(out);
  coll::all_to_all(comm, out, out);
  check_blocks(start(me));
  own.fill(in);
  coll::gather(comm, in.first(count), out, root);
  if (me == root) check_blocks(0);
  own.fill(in);
  coll::scatter(comm, in, out.first(count), root);
  std::ranges::fill(in, -1);
  pattern{root, round, start(me)}.check(out.first(count));
  own.fill(in);
  const int before = (me + comm.size() - 1) % comm.size();
  coll::send_recv(comm, in, (me + 1) % comm.size(), out, before);
  std::ranges::fill(in, -1);
  pattern{before, round}.check(out);
}

}  // namespace

TEST_CASE("calls move shared buffers as they do others, whichever ranks have them", "[sharing]") {
  const auto body = [](coll::communicator& comm) {
    const std::size_t count = 90'001 * static_cast<std::size_t>(comm.size());
    shared_ints in(count, comm), out(count, comm);
    std::vector<int> plain(count);
    for (int round = 0; round < 4; ++round) {
      const std::span<int> input = comm.rank() == 2 ? std::span(plain) : std::span(in);
      move_in_every_way(comm, coll::direct{}, input, out, round);
      move_in_every_way(comm, coll::ring{}, input, out, round);
    }
  };
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, body));
  }
  test::require_success(test::run_placed({0, 0, 1, 1}, body));
}

TEST_CASE("a shared buffer is not copied to a queue, once its segment is mapped", "[sharing]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    const int me = comm.rank();
    shared_ints in(2 * mebibyte, comm), out(in.size(), comm);
    const auto exchange = [&](std::size_t count) {
      coll::all_to_all(comm, std::span(in).first(count), std::span(out).first(count));
      coll::send_recv(comm, std::span(in).first(count), 1 - me, std::span(out).first(count),
                      1 - me);
      coll::barrier(comm);
    };
    exchange(20'000);
    const auto in_queues = [] {
      return test::resident_in_mappings_of(coll::detail::shm_queue::shared_bytes);
    };
    const std::size_t before = in_queues();
    pattern{me, 0}.fill(in);
    exchange(in.size());
    pattern{1 - me, 0}.check(out);
    expect(in_queues() == before, "a queue took a copy");
  }));
}

TEST_CASE("an all-gather that bypasses the cache is right whichever ranks lend", "[sharing]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    constexpr std::size_t count = 4'200'001;
    const int me = comm.rank();
    shared_ints shared(3 * count, comm);
    std::vector<int> plain(3 * count);
    for (int round = 0; round < 6; ++round) {
      const bool lends = round < 3 || round == 3 + me;
      const std::span<int> both = lends ? std::span(shared) : plain, out = both.last(2 * count);
      const auto block = [out](int rank) { return rank == 0 ? out.first(count) : out.last(count); };
      const std::span in = round == 2 ? block(me) : both.first(count);
      pattern{me, round}.fill(in);
      coll::all_gather(comm, in, out);
      for (const int rank : {0, 1}) pattern{rank, round}.check(block(rank));
    }
  }));
}

TEST_CASE("a shared buffer is broadcast from each rank in turn", "[sharing]") {
  test::require_success(test::run_job(in_processes, 2, [](coll::communicator& comm) {
    shared_ints block(300'002, comm);
    const std::span data = std::span(block).subspan(1);
    // Enough rounds for a receiver to try both of its ways of writing over a loan.
    for (int round = 0; round < 24; ++round) {
      const int root = round % 2;
      if (comm.rank() == root) pattern{root, round}.fill(data);
      coll::broadcast(comm, data, root);
      pattern{root, round}.check(data);
    }
    expect(block[0] == 0);
  }));
}

TEST_CASE("without descriptors, shared buffers are copied or are ordinary memory", "[sharing]") {
  test::require_success(test::run_job(in_processes, 3, [](coll::communicator& comm) {
    coll::barrier(comm.with(coll::direct{}));
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{0, limit.rlim_max};
    if (comm.rank() == 1) ::setrlimit(RLIMIT_NOFILE, &none);
    shared_ints in(100'000, comm), out(300'000, comm);
    for (int round = 0; round < 3; ++round) {
      pattern{comm.rank(), round}.fill(in);
      coll::all_gather(comm.with(coll::direct{}), in, out);
      pattern{0, round}.check(std::span(out).first(in.size()));
      pattern{1, round}.check(std::span(out).subspan(in.size(), in.size()));
    }
    ::setrlimit(RLIMIT_NOFILE, &limit);
    coll::barrier(comm.with(coll::direct{}));
  }));
}

TEST_CASE("nothing is taken from a loan that its sender has revoked", "[sharing]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    using namespace coll::detail;
    const call_state& state = access::context(comm).state();
    deadline limit(20s);
    const std::unique_ptr link = open_link(state, limit, 1 - comm.rank(), 12345, [] {});
    byte_stream stream(*link, comm.rank() == 0, *state.owner());
    shared_ints data(10'000, comm.rank(), comm);
    const std::span bytes = std::as_writable_bytes(std::span(data));
    const bool sends = comm.rank() == 0;
    // The first offers the segment, and the others are lent.
    for (const bool revokes : {false, false, true}) {
      if (sends) expect(stream.try_send({}, bytes, true) == bytes.size());
      coll::barrier(comm);
      if (!sends) expect(stream.try_receive(bytes.first(400), false) == 400);
      coll::barrier(comm);
      if (sends && revokes) stream.revoke();
      coll::barrier(comm);
      if (!sends) {
        data.back() = 1;
        expect((stream.try_receive(bytes.subspan(400), false) == 0) == revokes);
        expect(data.back() == (revokes ? 1 : 0));
      }
      coll::barrier(comm);
    }
  }));
}

TEST_CASE("a receiver never returns what its sender wrote after a failed call", "[sharing]") {
  std::mt19937_64 random(test::seed());
  for (int run = 0; run < 10; ++run) {
    const std::chrono::milliseconds delay(random() % 4);
    const test::outcomes ended = test::run_job(in_processes, 2, [&](coll::communicator& comm) {
      shared_ints data(mebibyte, 7, comm);
      for (int round = 0; round < 3; ++round) coll::broadcast(comm, data, 0);
      while (comm.rank() == 1) {
        coll::broadcast(comm, data, 0);
        expect(std::ranges::count(data, 7) == std::ssize(data), "it took the sender's later data");
      }
      std::vector<coll::request> calls(200);
      for (coll::request& each : calls) each = coll::broadcast(comm.async(), data, 0);
      test::pause(delay);
      comm.abort("enough");
      calls.clear();
      std::ranges::fill(data, -1);
    });
    INFO(ended[1].message);
    CHECK(ended[1].code == coll::errc::aborted);
  }
}

TEST_CASE("shared blocks never overlap, and their room is used again", "[sharing]") {
  test::require_success(test::run_job({}, 1, [](coll::communicator& comm) {
    coll::shared_allocator<int> allocator(comm);
    std::mt19937_64 random(test::seed());
    std::array<std::span<int>, 24> blocks{};
    const auto release = [&](std::span<int>& block) {
      if (block.empty()) return;
      expect(std::ranges::count(block, &block - blocks.data()) == std::ssize(block));
      allocator.deallocate(block.data(), block.size());
    };
    int* const first = allocator.allocate(100'000);
    allocator.deallocate(first, 100'000);
    for (int turn = 0; turn < 500; ++turn) {
      std::span<int>& block = blocks[random() % blocks.size()];
      release(block);
      const std::size_t count = 1 + random() % 100'000;
      block = {allocator.allocate(count), count};
      std::ranges::fill(block, static_cast<int>(&block - blocks.data()));
    }
    for (std::span<int>& block : blocks) release(block);
    // It fits where the first was only if every gap has been joined to its neighbours.
    int* const whole = allocator.allocate(16 * mebibyte);
    int* const beyond = allocator.allocate(40 * mebibyte);
    expect(whole == first);
    beyond[40 * mebibyte - 1] = 1;
    allocator.deallocate(whole, 16 * mebibyte);
    allocator.deallocate(beyond, 40 * mebibyte);
  }));
}

TEST_CASE("a shared buffer may outlive its communicator, and leaves nothing behind", "[sharing]") {
  const int held = test::count_held();
  {
    std::optional<shared_ints> kept;
    test::require_success(test::run_job({}, 2, [&](coll::communicator& comm) {
      shared_ints data(4 * mebibyte, comm.rank(), comm.split(0));
      for (int round = 0; round < 2; ++round) coll::broadcast(comm, data, 0);
      if (comm.rank() == 1) kept = std::move(data);
    }));
    shared_ints data = std::move(kept).value();  // NOLINT(bugprone-unchecked-optional-access)
    CHECK(std::ranges::count(data, 0) == std::ssize(data));
#ifndef COLL_PORTABLE_POSIX
    CHECK(test::resident_in_mappings_of(64 * mebibyte) == 16 * mebibyte);
    data = shared_ints(data.get_allocator());
    CHECK(test::resident_in_mappings_of(64 * mebibyte) == 0);
#endif
  }
  CHECK(test::count_held() == held);
}

TEST_CASE("a forked child that frees or allocates leaves its parent's blocks alone", "[sharing]") {
  test::require_success(test::run_job(in_processes, 1, [](coll::communicator& comm) {
    shared_ints data(100'000, 7, comm);
    const pid_t child = ::fork();
    if (child == 0) {
      data = shared_ints(100'000, 8, comm);
      ::_exit(data.back() == 8 ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    expect(status == 0 && std::ranges::count(data, 7) == std::ssize(data));
    int* const next = data.get_allocator().allocate(100'000);
    expect(next[0] == 0, "the child wrote to the heap");
    data.get_allocator().deallocate(next, 100'000);
  }));
}

}  // namespace sharing
