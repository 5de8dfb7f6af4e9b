// The results of the C interface's calls.

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>
#include <utility>

#include <coll/version.hpp>

#include "support.hpp"

namespace test::in_c {
namespace {

/// Makes a call that blocks, or one in the background and a wait for it.
struct caller {
  template <class Function, class... Arguments>
  void operator()(Function function, Arguments... arguments) const {
    coll_request* request = nullptr;
    ok(function(comm, arguments..., waits ? &request : nullptr));
    expect((request != nullptr) == waits);
    ok(coll_wait(&request));
    expect(request == nullptr);
  }

  coll_comm* comm;
  bool waits;
  int rank = coll_rank(comm);
  int size = coll_size(comm);
  std::size_t me = static_cast<std::size_t>(rank);
  std::size_t n = static_cast<std::size_t>(size);
  int root = size - 1;
};

void check_reductions(const caller& call, std::size_t count, bool in_place) {
  numbers in, apart(count);
  const auto fresh = [&](std::size_t length) {
    in = numbers_of(call.rank, length);
    apart.assign(count, -1);
  };
  numbers& out = in_place ? in : apart;
  const std::int32_t init = 5;

  fresh(count);
  call(coll_all_reduce, in.data(), out.data(), count, COLL_INT32, COLL_SUM);
  expect(out == sum_of(call.size, count));
  fresh(count);
  call(coll_reduce, in.data(), call.rank == call.root ? out.data() : nullptr, count, COLL_INT32,
       COLL_SUM, call.root);
  expect(call.rank != call.root || out == sum_of(call.size, count));
  fresh(count);
  call(coll_inclusive_scan, in.data(), out.data(), count, COLL_INT32, COLL_SUM);
  expect(out == sum_of(call.rank + 1, count));
  fresh(count);
  call(coll_exclusive_scan, in.data(), out.data(), count, &init, COLL_INT32, COLL_SUM);
  expect(out == sum_of(call.rank, count, init));
  fresh(count);
  const numbers before = out;
  call(coll_exclusive_scan, in.data(), out.data(), count, nullptr, COLL_INT32, COLL_SUM);
  expect(out == (call.rank == 0 ? before : sum_of(call.rank, count)));
  fresh(call.n * count);
  const std::size_t at = in_place ? call.me * count : 0;
  call(coll_reduce_scatter, in.data(), out.data() + at, count, COLL_INT32, COLL_SUM);
  expect(part_of(out, at, count) ==
         part_of(sum_of(call.size, call.n * count), call.me * count, count));
}

void check_movements(const caller& call, std::size_t count, bool in_place) {
  const numbers mine = numbers_of(call.rank, count);
  numbers all;
  for (int rank = 0; rank < call.size; ++rank)
    std::ranges::copy(numbers_of(rank, count), std::back_inserter(all));
  const bool is_root = call.rank == call.root;
  numbers whole;
  const auto own_block = [&] {
    whole.assign(call.n * count, -1);
    if (!in_place) return mine.data();
    std::ranges::copy(mine, whole.data() + call.me * count);
    return static_cast<const std::int32_t*>(whole.data() + call.me * count);
  };

  const std::int32_t* block = own_block();
  call(coll_all_gather, block, whole.data(), count, COLL_INT32);
  expect(whole == all);
  block = own_block();
  call(coll_gather, block, is_root ? whole.data() : nullptr, count, COLL_INT32, call.root);
  expect(!is_root || whole == all);
  numbers data = mine;
  call(coll_broadcast, data.data(), count, COLL_INT32, call.root);
  expect(data == numbers_of(call.root, count));
  std::int32_t* const out = in_place && is_root ? all.data() + call.me * count : data.data();
  call(coll_scatter, is_root ? all.data() : nullptr, out, count, COLL_INT32, call.root);
  expect(std::equal(mine.begin(), mine.end(), out));

  numbers sent = numbers_of(call.rank, call.n * count);
  numbers& got = in_place ? sent : whole;
  call(coll_all_to_all, sent.data(), got.data(), count, COLL_INT32);
  for (std::size_t from = 0; from < call.n; ++from) {
    expect(part_of(got, from * count, count) ==
           part_of(numbers_of(static_cast<int>(from), call.n * count), call.me * count, count));
  }
}

/// Blocks that follow one another, or that lie in reverse order with gaps between them.
struct layout {
  layout(lengths each, bool is_placed)
      : counts(std::move(each)), starts(counts.size()), placed(is_placed) {
    for (std::size_t step = 0; step < counts.size(); ++step) {
      const std::size_t rank = placed ? counts.size() - 1 - step : step;
      starts[rank] = size + (placed ? 2 : 0);
      size = starts[rank] + counts[rank];
    }
  }

  [[nodiscard]] const std::size_t* displacements() const {
    return placed ? starts.data() : nullptr;
  }
  [[nodiscard]] numbers block(const numbers& whole, std::size_t rank) const {
    return part_of(whole, starts[rank], counts[rank]);
  }

  lengths counts;
  lengths starts;
  bool placed;
  std::size_t size = 0;
};

layout uneven(std::size_t ranks, std::size_t first, bool placed) {
  lengths counts;
  for (std::size_t rank = 0; rank < ranks; ++rank) counts.push_back((first + 2 * rank) % 5 * 3);
  return {counts, placed};
}

void check_uneven_calls(const caller& call, bool placed) {
  const layout blocks = uneven(call.n, 3, placed);
  const std::size_t count = blocks.counts[call.me];
  const numbers mine = numbers_of(call.rank, count);
  const bool is_root = call.rank == call.root;
  const std::size_t* const root_counts = is_root ? blocks.counts.data() : nullptr;
  numbers all(blocks.size, -1);
  for (std::size_t rank = 0; rank < call.n; ++rank)
    std::ranges::copy(numbers_of(static_cast<int>(rank), blocks.counts[rank]),
                      all.data() + blocks.starts[rank]);

  numbers whole(blocks.size, -1), own_part(count);
  call(coll_all_gather_v, mine.data(), count, whole.data(), blocks.counts.data(),
       blocks.displacements(), COLL_INT32);
  expect(whole == all);
  whole.assign(blocks.size, -1);
  call(coll_gather_v, mine.data(), count, is_root ? whole.data() : nullptr, root_counts,
       blocks.displacements(), COLL_INT32, call.root);
  expect(!is_root || whole == all);
  call(coll_scatter_v, is_root ? all.data() : nullptr, root_counts, blocks.displacements(),
       own_part.data(), count, COLL_INT32, call.root);
  expect(own_part == mine);
  whole = numbers_of(call.rank, blocks.size);
  call(coll_reduce_scatter_v, whole.data(), blocks.counts.data(), blocks.displacements(),
       own_part.data(), count, COLL_INT32, COLL_SUM);
  expect(own_part == blocks.block(sum_of(call.size, blocks.size), call.me));

  const layout sends = uneven(call.n, call.me, placed);
  lengths expected;
  for (std::size_t from = 0; from < call.n; ++from)
    expected.push_back(uneven(call.n, from, placed).counts[call.me]);
  const layout receives(expected, !placed);
  const numbers sent = numbers_of(call.rank, sends.size);
  numbers got(receives.size);
  call(coll_all_to_all_v, sent.data(), sends.counts.data(), sends.displacements(), got.data(),
       receives.counts.data(), receives.displacements(), COLL_INT32);
  for (std::size_t from = 0; from < call.n; ++from) {
    const layout theirs = uneven(call.n, from, placed);
    expect(receives.block(got, from) ==
           theirs.block(numbers_of(static_cast<int>(from), theirs.size), call.me));
  }
}

}  // namespace

TEST_CASE("Every collective in C gives the result of a serial loop", "[c]") {
  const int ranks = GENERATE(1, 3, 6);
  const bool waits = GENERATE(false, true);
  CAPTURE(ranks, waits);
  require_success(run_in_c(ranks, [&](coll_comm* comm, int /*rank*/) {
    const caller call{comm, waits};
    for (const bool variant : {false, true}) {
      for (const std::size_t count : lengths{0, 5, 5, 20'011}) {
        check_reductions(call, count, variant);
        check_movements(call, count, variant);
      }
      check_uneven_calls(call, variant);
      call(coll_barrier);
    }
  }));
}

TEST_CASE("A C function that does not commute is applied in rank order", "[c]") {
  const int ranks = GENERATE(2, 3, 6);
  const bool waits = GENERATE(false, true);
  const int op = make_op(on_arrays<affine, compose>, false);
  const int type = coll_struct_type(sizeof(affine));
  require_success(run_in_c(ranks, [&](coll_comm* comm, int rank) {
    const caller call{comm, waits};
    for (const std::size_t count : lengths{1, 30'011}) {
      const std::vector<affine> in = maps_of(rank, count);
      std::vector<affine> out = in;
      call(coll_all_reduce, out.data(), out.data(), count, type, op);
      expect(out == composed(ranks, count));
      call(coll_inclusive_scan, in.data(), out.data(), count, type, op);
      expect(out == composed(rank + 1, count));
      call(coll_exclusive_scan, in.data(), out.data(), count, nullptr, type, op);
      expect(out == composed(std::max(rank, 1), count));
      out = in;
      call(coll_reduce, out.data(), out.data(), count, type, op, 1);
      expect(out == (rank == 1 ? composed(ranks, count) : in));
    }
  }));
  REQUIRE(coll_op_free(op) == COLL_SUCCESS);
}

TEST_CASE("A C function gets its context, and elements of any size", "[c]") {
  std::size_t words = GENERATE(as<std::size_t>{}, 1, 5'003, 300'001);
  const auto add = [](const void* left, void* right, std::size_t count, void* context) {
    return on_arrays<std::int32_t, std::plus<>{}>(
        left, right, count * *static_cast<std::size_t*>(context), nullptr);
  };
  const int op = make_op(add, true, "add", &words);
  require_success(run_in_c(3, [&](coll_comm* comm, int rank) {
    numbers data = numbers_of(rank, 2 * words);
    ok(coll_all_reduce(comm, data.data(), data.data(), 2, coll_struct_type(4 * words), op,
                       nullptr));
    expect(data == sum_of(3, 2 * words));
  }));
  REQUIRE(coll_op_free(op) == COLL_SUCCESS);
}

TEST_CASE("A background call in C has copied its counts, init and operator", "[c]") {
  require_success(run_in_c(2, [](coll_comm* comm, int rank) {
    std::array<coll_request*, 3> requests{};
    const numbers in = numbers_of(rank, 2);
    numbers gathered(4), scanned(2);
    lengths counts{2, 2};
    std::int32_t init = 5;
    // Rank 0's calls stay queued behind its barrier until it has spoiled their arguments.
    if (rank == 1) ok(coll_recv(comm, nullptr, 0, COLL_BYTE, 0, 0, nullptr));
    ok(coll_barrier(comm, requests.data()));
    const int op = make_op(on_arrays<std::int32_t, std::plus<>{}>, true);
    ok(coll_all_gather_v(comm, in.data(), 2, gathered.data(), counts.data(), nullptr, COLL_INT32,
                         &requests[1]));
    ok(coll_exclusive_scan(comm, in.data(), scanned.data(), 2, &init, COLL_INT32, op,
                           &requests[2]));
    counts = {7, 7};
    init = -1;
    ok(coll_op_free(op));
    int done = 1;
    if (rank == 0) {
      ok(coll_test(requests.data(), &done));
      expect(done == 0 && requests[0] != nullptr);
      ok(coll_send(comm, nullptr, 0, COLL_BYTE, 1, 0, nullptr));
    }
    for (done = 0; done == 0; pause(std::chrono::milliseconds(1)))
      ok(coll_test(requests.data(), &done));
    expect(requests[0] == nullptr);
    ok(coll_wait_all(requests.data(), requests.size()));
    expect(requests == decltype(requests){});
    expect(part_of(gathered, 2, 2) == numbers_of(1, 2) && scanned == sum_of(rank, 2, 5));
  }));
}

TEST_CASE("Messages in C match by peer and tag", "[c]") {
  require_success(run_in_c(3, [](coll_comm* comm, int rank) {
    const int right = (rank + 1) % 3, left = (rank + 2) % 3;
    const numbers first = numbers_of(rank, 100'000), second = numbers_of(-rank, 3);
    numbers got_first(first.size()), got_second(second.size());
    std::array<coll_request*, 2> sends{};
    ok(coll_send(comm, first.data(), first.size(), COLL_INT32, right, 1, sends.data()));
    ok(coll_send(comm, second.data(), second.size(), COLL_INT32, right, 2, &sends[1]));
    coll_request* long_one = nullptr;
    ok(coll_recv(comm, got_first.data(), first.size(), COLL_INT32, left, 1, &long_one));
    ok(coll_recv(comm, got_second.data(), second.size(), COLL_INT32, left, 2, nullptr));
    ok(coll_wait(&long_one));
    ok(coll_wait_all(sends.data(), sends.size()));
    expect(got_first == numbers_of(left, first.size()) && got_second == numbers_of(-left, 3));

    // Along a line, each rank sends one more element than it receives.
    const auto count = static_cast<std::size_t>(rank);
    numbers got(2, -1);
    ok(coll_send_recv(comm, first.data(), count + 1, rank == 2 ? COLL_NO_RANK : right, got.data(),
                      count, rank == 0 ? COLL_NO_RANK : left, COLL_INT32, 0, nullptr));
    expect(part_of(got, 0, count) == numbers_of(left, count) && (rank == 2 || got[1] == -1));
  }));
}

TEST_CASE("A split in C groups by color and orders by key", "[c]") {
  require_success(run_in_c(5, [](coll_comm* comm, int rank) {
    coll_comm* made = nullptr;
    ok(coll_split(comm, rank % 2, -rank, &made));
    const owned_comm part = own(made);
    numbers members(static_cast<std::size_t>(coll_size(made)));
    ok(coll_all_gather(made, &rank, members.data(), 1, COLL_INT32, nullptr));
    expect(members == (rank % 2 == 0 ? numbers{4, 2, 0} : numbers{3, 1}));
    ok(coll_split_by_host(comm, &made));
    const owned_comm host = own(made);
    expect(coll_rank(made) == rank && coll_size(made) == 5);
  }));
}

TEST_CASE("C ranks shrink and go on after one is killed", "[c]") {
  const outcomes ended = run_job({ranks_as::processes}, 4, [](coll::communicator& outer) {
    const owned_comm comm = connect_among(outer);
    coll::barrier(outer);
    if (outer.rank() == 1) std::raise(SIGKILL);
    expect(coll_barrier(comm.get(), nullptr) == COLL_ERROR_PEER_LOST);
    int lost = -1;
    expect(coll_error_ranks(&lost, 1) == 1 && lost == 1);
    coll_comm* made = nullptr;
    ok(coll_shrink(comm.get(), &made));
    const owned_comm rest = own(made);
    numbers members(3);
    const int rank = outer.rank();
    ok(coll_all_gather(made, &rank, members.data(), 1, COLL_INT32, nullptr));
    expect(members == numbers{0, 2, 3});
    ok(coll_close(made));
  });
  REQUIRE(ended[1].signal == SIGKILL);
  require_success({ended[0], ended[2], ended[3]});
}

TEST_CASE("The C library has the version of the headers", "[c]") {
  REQUIRE(coll_version() == coll::detail::concat(COLL_VERSION_MAJOR, ".", COLL_VERSION_MINOR, ".",
                                                 COLL_VERSION_PATCH));
}

}  // namespace test::in_c
