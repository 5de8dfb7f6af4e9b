#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

namespace halo_test {
namespace {

using namespace std::chrono_literals;
using coll::errc;
using test::expect;
using triple = std::array<std::size_t, 3>;
using line_faces = std::vector<coll::halo_face<1>>;

constexpr int untouched = -1;

/// One rank's block of a global array, in which each cell holds its own global index plus `salt`.
struct block {
  /// A block is one cell longer along each dimension than the block before it.
  block(const coll::halo_grid<>& on, int rank, int shortest) : grid(on) {
    for (std::size_t d = 3; d-- > 0; rank /= grid.ranks[d]) {
      const auto start_of = [&](int at) { return at * shortest + at * (at - 1) / 2; };
      const int coordinate = rank % grid.ranks[d];
      first[d] = start_of(coordinate);
      length[d] = shortest + coordinate;
      whole[d] = start_of(grid.ranks[d]);
      extents[d] = static_cast<std::size_t>(length[d]) + 2 * grid.ghosts[d];
    }
  }

  /// The array before an exchange, or after it.
  [[nodiscard]] std::vector<int> cells(int salt, bool exchanged) const {
    std::vector<int> all;
    for (std::size_t i = 0; i < extents[0]; ++i) {
      for (std::size_t j = 0; j < extents[1]; ++j) {
        for (std::size_t k = 0; k < extents[2]; ++k)
          all.push_back(cell({i, j, k}, salt, exchanged));
      }
    }
    return all;
  }

  [[nodiscard]] int cell(const triple& at, int salt, bool exchanged) const {
    int index = 0;
    int sides = 0;
    for (std::size_t d = 0; d < 3; ++d) {
      const int local = static_cast<int>(at[d]) - static_cast<int>(grid.ghosts[d]);
      const int global = first[d] + local;
      if (local < 0 || local >= length[d]) ++sides;
      if (!grid.periodic[d] && (global < 0 || global >= whole[d])) return untouched;
      index = index * whole[d] + (global + whole[d]) % whole[d];
    }
    return sides <= (!exchanged ? 0 : grid.corners ? 3 : 1) ? index + salt : untouched;
  }

  coll::halo_grid<> grid;
  std::array<int, 3> first{}, length{}, whole{};
  triple extents{};
};

void check_grid(const test::setting& how, const coll::halo_grid<>& grid, int shortest) {
  INFO(how.name() << ", ranks " << grid.ranks[0] << grid.ranks[1] << grid.ranks[2]);
  const int ranks = grid.ranks[0] * grid.ranks[1] * grid.ranks[2];
  test::require_success(test::run_job(how, ranks, [&](coll::communicator& comm) {
    const block own(grid, comm.rank(), shortest);
    coll::halo<int> halo(comm, own.extents, grid);
    std::array<std::vector<int>, 2> arrays{own.cells(0, false), own.cells(0, false)};
    // All block, then none does, and then every second rank.
    for (int turn = 0; turn < 4; ++turn) {
      std::vector<int>& array = arrays[static_cast<std::size_t>(turn % 2)];
      array = own.cells(turn, false);
      if (turn == 0 || (turn > 1 && (turn + comm.rank()) % 2 == 0)) {
        halo.exchange(array);
      } else {
        halo.start(array);
        halo.wait();
      }
      expect(array == own.cells(turn, true));
    }
    expect(arrays[0] == own.cells(2, true));
    comm.close();
  }));
}

/// Four cells on each rank of a ring, of which the outer two are ghosts.
coll::halo<int, 1> ring_halo(auto&& on) {
  return coll::halo<int, 1>(on, {4}, {.ranks = {on.size()}, .ghosts = {1}, .periodic = {true}});
}

void require_on_all(const test::outcomes& ended, errc code, int culprit, const std::string& words) {
  for (const test::outcome& each : ended) {
    test::require_error(each, code, {culprit});
    INFO(each.message);
    CHECK(each.says(words));
  }
}

}  // namespace

TEST_CASE("a halo fills the faces, edges and corners of every kind of grid", "[halo]") {
  for (const coll::halo_grid<>& grid : std::vector<coll::halo_grid<>>{
           {.ranks = {1, 1, 1}, .ghosts = {1, 1, 1}},
           {.ranks = {1, 1, 1}, .ghosts = {2, 1, 2}, .periodic = {true, true, true}},
           {.ranks = {2, 2, 2}, .ghosts = {1, 1, 1}},
           {.ranks = {3, 1, 2}, .ghosts = {1, 2, 2}, .periodic = {true, true, true}},
           {.ranks = {1, 3, 2}, .ghosts = {0, 2, 1}, .periodic = {true, false, true}},
           {.ranks = {2, 2, 1},
            .ghosts = {1, 1, 1},
            .periodic = {false, true, true},
            .corners = false},
       })
    check_grid({}, grid, 2);
}

TEST_CASE("faces too long to be sent before their receives arrive on every transport", "[halo]") {
  for (const test::setting& how : test::all_settings())
    check_grid(how, {.ranks = {3, 1, 1}, .ghosts = {4, 1, 1}, .periodic = {true, true, false}}, 34);
}

TEST_CASE("listed faces match in order, and all are read before any is written", "[halo]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    // Ranks 0 and 1 swap a column in place, rank 0 also sends one way, and rank 2 has no faces.
    const coll::subarray<2> column{{0, 1}, {2, 1}};
    const coll::subarray<2> outside{{9, 9}, {9, 9}};
    std::vector<coll::halo_face<2>> faces;
    if (comm.rank() == 0) {
      faces = {{column, 1, column, 1},
               {.send = {{0, 0}, {0, 3}}, .to = 1},
               {.send = {{1, 2}, {1, 1}}, .to = 1, .receive = outside}};
    } else if (comm.rank() == 1) {
      faces = {{.receive = column, .from = 0},
               {.receive = {{1, 0}, {0, 3}}, .from = 0},
               {column, 0, {{0, 0}, {1, 1}}, 0}};
    }
    coll::halo<int, 2> halo(comm, {2, 3}, faces);
    std::vector<int> cells(6);
    std::iota(cells.begin(), cells.end(), 10 * comm.rank());
    halo.exchange(std::span(cells));
    const std::vector<std::vector<int>> expected{
        {0, 11, 2, 3, 14, 5}, {5, 1, 12, 13, 4, 15}, {20, 21, 22, 23, 24, 25}};
    expect(cells == expected[static_cast<std::size_t>(comm.rank())]);
  }));
}

TEST_CASE("the array is the program's between start and wait, and after a drop", "[halo]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int me = comm.rank();
    std::array cells{untouched, me, me, untouched};
    {
      auto first = ring_halo(comm);
      first.start(cells);
      cells[1] = cells[2] = 7;
      coll::barrier(comm);
      expect(cells == std::array{untouched, 7, 7, untouched});
      auto halo = std::move(first);
      // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
      expect(test::attempt([&] { first.wait(); }).says("moved from"));
      halo.wait();
      expect(cells == std::array{1 - me, 7, 7, 1 - me});
      cells[0] = untouched;
      halo.wait();
      halo.start(cells);
    }
    expect(cells == std::array{untouched, 7, 7, 1 - me});
    comm.close();
  }));
}

TEST_CASE("a halo's messages match neither the program's nor another halo's", "[halo]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int me = comm.rank();
    const int other = 1 - me;
    std::array halos{ring_halo(comm), ring_halo(comm)};
    std::array<std::array<int, 4>, 2> cells{{{0, me, me, 0}, {0, 10 + me, 10 + me, 0}}};
    std::array heard{0, 0};
    coll::request hearing = coll::recv(comm.async(), heard, coll::any_source, coll::any_tag);
    for (const int each : {me, other})
      halos[static_cast<std::size_t>(each)].start(cells[static_cast<std::size_t>(each)]);
    for (auto& halo : halos) halo.wait();
    coll::send(comm, std::array{98, 99}, other);
    hearing.wait();
    expect(heard == std::array{98, 99});
    expect(cells[0][0] == other && cells[1][3] == 10 + other);
  }));
}

TEST_CASE("faces that are wrong or do not match are an error on every rank", "[halo]") {
  const test::driven_clock clock;
  struct mistake {
    errc code;
    const char* words;
    line_faces faces;  ///< Of rank 1. Rank 0 sends it two elements.
  };
  const coll::halo_face<1> right{.receive = {{0}, {2}}, .from = 0};
  const std::size_t huge = ~std::size_t{0};
  for (const mistake& each : std::vector<mistake>{
           {errc::invalid_argument,
            "face 0, which receives from rank 0 the extents {2} at {3}, which lie outside",
            {{.receive = {{3}, {2}}, .from = 0}}},
           {errc::invalid_argument, "outside its array of {4}", {right, {{{2}, {huge}}, 2}}},
           {errc::invalid_argument, "face 1, which sends to rank 3; the ranks", {right, {.to = 3}}},
           {errc::invalid_argument,
            "faces 0 and 1, which receive into parts that overlap",
            {right, {.receive = {{1}, {1}}, .from = 2}}},
           {errc::mismatch,
            "receives {3} elements from rank 0, but that rank sends {2} in its face 0",
            {{.receive = {{0}, {3}}, .from = 0}}},
           {errc::mismatch,
            "from rank 2, but that rank has no face that sends them",
            {right, {.receive = {{2}, {1}}, .from = 2}}},
           {errc::mismatch,
            "to rank 1, but that rank has no face to receive them",
            {right, {{{2}, {1}}, 1}}},
       }) {
    const auto set_up = [&](coll::communicator& comm) {
      const std::array<line_faces, 3> faces{line_faces{{{{0}, {2}}, 1}}, each.faces, {}};
      const coll::halo<int, 1> halo(comm, {4}, faces[static_cast<std::size_t>(comm.rank())]);
    };
    const test::outcomes ended = test::run_job({}, 3, set_up);
    require_on_all(ended, each.code, 1, each.words);
    CHECK(ended[0].says("halo<int32>()  at halo_test.cpp"));
  }
}

TEST_CASE("faces of one size but different shapes or types do not match", "[halo]") {
  const test::driven_clock clock;
  const auto transposed = [](coll::communicator& comm) {
    const triple extents = comm.rank() == 0 ? triple{3, 4, 5} : triple{3, 5, 4};
    const coll::halo<int> halo(comm, extents, {.ranks = {2, 1, 1}, .ghosts = {1, 0, 0}});
  };
  require_on_all(test::run_job({}, 2, transposed), errc::mismatch, 0,
                 "receives {1, 4, 5} elements from rank 1, but that rank sends {1, 5, 4}");
  const auto retyped = [](coll::communicator& comm) {
    if (comm.rank() != 2) return void(ring_halo(comm));
    const coll::halo<float, 1> halo(comm, {4}, {.ranks = {3}, .ghosts = {1}, .periodic = {true}});
  };
  require_on_all(test::run_job({}, 3, retyped), errc::mismatch, 2, "halo<float32");
}

TEST_CASE("a grid that does not suit the ranks or the array is refused", "[halo]") {
  for (const auto& each : std::vector<std::pair<coll::halo_grid<2>, std::string>>{
           {{.ranks = {2, 1}, .ghosts = {1, 1}}, "their product must be 1"},
           {{.ranks = {-1, -1}, .ghosts = {1, 1}}, "a grid of {-1, -1} ranks"},
           {{.ranks = {1, 1}}, "without ghost cells"},
           {{.ranks = {1, 1}, .ghosts = {3, 1}}, "dimension 0 must hold"},
           {{.ranks = {1, 1}, .ghosts = {2, 2}, .periodic = {false, true}}, "dimension 1 must"},
       }) {
    const auto set_up = [&](coll::communicator& comm) {
      const coll::halo<int, 2> halo(comm, {5, 5}, each.first);
    };
    require_on_all(test::run_job({}, 1, set_up), errc::invalid_argument, 0, each.second);
  }
}

TEST_CASE("extents are integers of any type, and a negative one is refused", "[halo]") {
  const coll::halo_grid<2> grid{.ranks = {2, 1}, .ghosts = {1, 0}};
  test::require_success(test::run_job({}, 2, [&grid](coll::communicator& comm) {
    const int me = comm.rank();
    const int n = comm.size();
    std::array halos{coll::halo<int, 2>(comm, {n + 1, std::size_t{1}}, grid),
                     coll::halo<int, 2>(comm, std::array{n + 1, 1}, grid),
                     coll::halo<int, 2>(comm, {{3, 1}}, grid)};
    for (auto& halo : halos) {
      std::array cells{untouched, me, untouched};
      halo.exchange(cells);
      expect(cells == (me == 0 ? std::array{untouched, 0, 1} : std::array{0, 1, untouched}));
    }
  }));
  for (const bool lists_faces : {false, true}) {
    const auto set_up = [&](coll::communicator& comm) {
      const int n = comm.rank() == 1 ? -2 : 2;
      if (lists_faces)
        return void(coll::halo<int, 2>(comm, {3, n}, std::vector<coll::halo_face<2>>{}));
      const coll::halo<int, 2> halo(comm, {3, n}, grid);
    };
    require_on_all(test::run_job({}, 2, set_up), errc::invalid_argument, 1,
                   "an extent of -2 for dimension 1");
  }
}

TEST_CASE("a fault in a halo or on its communicator fails both, on every rank", "[halo]") {
  const test::driven_clock clock;
  struct fault {
    errc code;
    const char* words;
    std::function<void(coll::communicator&, coll::halo<int, 1>&, std::span<int>)> make;
  };
  for (const fault& each : std::vector<fault>{
           {errc::invalid_argument, "an array of 3 elements",
            [](auto&, auto& halo, std::span<int> cells) { halo.exchange(cells.first(3)); }},
           {errc::invalid_argument, "before it had waited",
            [](auto&, auto& halo, std::span<int> cells) {
              halo.start(cells);
              halo.start(cells);
            }},
           {errc::aborted, "diverged", [](auto& comm, auto&, auto) { comm.abort("diverged"); }},
       }) {
    const auto body = [&](coll::communicator& comm) {
      auto halo = ring_halo(comm);
      std::array cells{untouched, 1, 2, untouched};
      const test::outcome first = test::attempt([&] {
        if (comm.rank() == 2) coll::barrier(comm);
        test::pause(comm.rank() == 1 ? 50ms : 0ms);
        if (comm.rank() == 1) each.make(comm, halo, cells);
        halo.exchange(cells);
      });
      expect(first.says(each.words), first.message);
      expect(test::attempt([&] { halo.exchange(cells); }).says(each.words));
      expect(cells == std::array{untouched, 1, 2, untouched});
      test::pause(50ms);
      coll::barrier(comm);
    };
    require_on_all(test::run_job({}, 3, body), each.code, 1, each.words);
  }
}

TEST_CASE("a halo's error reaches the ranks that have destroyed theirs", "[halo]") {
  const test::driven_clock clock;
  for (const bool is_absent : {false, true}) {
    const test::outcomes ended = test::run_job({}, 4, [is_absent](coll::communicator& comm) {
      {
        coll::halo<int, 1> halo(comm.within(500ms), {4}, {.ranks = {4}, .ghosts = {1}});
        std::vector<int> cells(comm.rank() == 0 ? 3 : 4);
        if (comm.rank() == 0) test::pause(is_absent ? 2s : 200ms);
        halo.start(cells);
        halo.wait();
      }
      coll::barrier(comm);
    });
    for (const test::outcome& each : {ended[1], ended[2], ended[3]}) {
      test::require_error(
          each, is_absent ? errc::timeout : errc::invalid_argument, {0},
          is_absent ? test::promised::at_deadline(500ms) : test::promised::after_exit(200ms));
      CHECK(each.says(":halo"));
    }
  }
}

TEST_CASE("an exchange ends at its deadline, and cannot follow close", "[halo]") {
  const test::driven_clock clock;
  const auto late = [](coll::communicator& comm) {
    auto halo = ring_halo(comm.within(300ms));
    std::array<int, 4> cells{};
    if (comm.rank() == 1) test::pause(600ms);
    halo.exchange(cells);
  };
  test::require_error(test::run_job({}, 2, late)[0], errc::timeout, {1},
                      test::promised::at_deadline(300ms));
  test::require_success(test::run_job({}, 1, [](coll::communicator& comm) {
    auto halo = ring_halo(comm);
    std::array<int, 4> cells{};
    comm.close();
    expect(test::attempt([&] { halo.exchange(cells); }).says("closed communicator"));
  }));
}

TEST_CASE("the survivors of a lost neighbour shrink, and set up a new halo", "[halo]") {
  const auto body = [](coll::communicator& comm) {
    auto halo = ring_halo(comm);
    std::array<int, 4> cells{};
    const test::outcome lost = test::attempt([&] {
      for (int turn = 0; turn < 100; ++turn) {
        if (turn == 2 && comm.rank() == 3) std::raise(SIGKILL);
        halo.start(cells);
        halo.wait();
      }
    });
    expect(lost.code == errc::peer_lost && lost.ranks == std::vector{3}, lost.message);
    comm = comm.shrink();
    expect(test::attempt([&] { halo.exchange(cells); }).code == errc::peer_lost);
    halo = ring_halo(comm);
    cells.fill(comm.rank());
    halo.exchange(cells);
    expect(cells[0] == (comm.rank() + 2) % 3 && cells[3] == (comm.rank() + 1) % 3);
    comm.close();
  };
  const test::outcomes ended = test::run_job({test::ranks_as::processes, "shm"}, 4, body);
  test::require_success({ended[0], ended[1], ended[2]});
}

}  // namespace halo_test
