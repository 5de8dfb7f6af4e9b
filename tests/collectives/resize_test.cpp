#include <cstddef>
#include <new>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

namespace resize_test {
namespace {

using coll::errc;
using test::expect;

struct cannot_grow : std::vector<int> {
  static void resize(std::size_t /*size*/) { throw std::bad_alloc(); }
};

/// Rank 2 of three does `odd`, where the others take five ints from rank 0.
void require_blame(errc code, const std::string& words, const test::rank_body& odd) {
  const test::outcomes ended = test::run_job({}, 3, [&](coll::communicator& comm) {
    std::vector<int> data(comm.rank() == 0 ? 5 : 0);
    if (comm.rank() == 2) {
      odd(comm);
    } else {
      coll::broadcast_resize(comm, data, 0);
    }
    comm.close();
  });
  for (const test::outcome& each : ended) {
    test::require_error(each, code, {2});
    INFO(each.message);
    CHECK(each.says(words));
  }
}

}  // namespace

TEST_CASE("broadcast_resize grows, shrinks and empties the receivers' containers", "[resize]") {
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      std::vector<int> data(static_cast<std::size_t>(comm.rank()), -1);
      int root = 0;
      for (const std::size_t size : {1U, 300'000U, 7U, 0U, 2U}) {
        std::vector<int> expected(size);
        std::iota(expected.begin(), expected.end(), root);
        if (comm.rank() == root) data = expected;
        coll::broadcast_resize(comm, data, root);
        expect(data == expected);
        root = (root + 1) % 3;
      }
      const std::string text = std::string(40, 'x') + '\0' + "y";
      std::string copy = comm.rank() == 1 ? text : "old";
      coll::broadcast_resize<char, coll::ring>(comm, copy, 1);
      expect(copy == text);
      comm.close();
    }));
  }
}

TEST_CASE("broadcast_resize takes its turn in the background", "[resize]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const std::vector<std::pair<int, double>> expected{{1, 0.5}, {2, 1.5}};
    std::vector<std::pair<int, double>> data;
    if (comm.rank() == 2) data = expected;
    coll::request pending = coll::broadcast_resize(comm.with(coll::tree{}).async(), data, 2);
    expect(coll::all_reduce(comm, 1) == 3);
    pending.wait();
    expect(data == expected);
  }));
}

TEST_CASE("broadcast_resize is checked like any other call", "[resize]") {
  const test::driven_clock clock;
  require_blame(errc::mismatch, "broadcast_resize<float32", [](coll::communicator& comm) {
    std::vector<float> data;
    coll::broadcast_resize(comm, data, 0);
  });
  require_blame(errc::mismatch, "root=1", [](coll::communicator& comm) {
    std::vector<int> data;
    coll::broadcast_resize(comm, data, 1);
  });
  require_blame(errc::mismatch, "size of broadcast_resize", [](coll::communicator& comm) {
    std::size_t size = 0;
    coll::broadcast(comm, size, 0);
  });
  require_blame(errc::invalid_argument, "root 3", [](coll::communicator& comm) {
    std::vector<int> data{8};
    expect(test::attempt([&] { coll::broadcast_resize(comm, data, 3); }).threw);
    expect(data == std::vector{8});
  });
  require_blame(errc::resource, "to 5 elements", [](coll::communicator& comm) {
    cannot_grow data;
    coll::broadcast_resize(comm, data, 0);
  });
}

}  // namespace resize_test
