#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

using namespace std::chrono_literals;
using test::expect;

namespace {

int append_digit(int a, int b) {
  int scale = 10;
  while (scale <= b) scale *= 10;
  return a * scale + b;
}

/// Neither default-constructible nor assignable, and aligned beyond a cache line.
struct alignas(128) awkward {
  explicit awkward(int initial) : value(initial) {}
  void operator&() const = delete;
  const int value;
};

/// The library has a function of this name too, and must not find this one.
template <class Result>
auto unwrap(Result result) = delete;

}  // namespace

TEST_CASE("the three forms take every kind of contiguous buffer", "[interface]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const int me = comm.rank();
    const std::vector<int> in{me, 1};
    std::array<int, 2> out{};
    coll::all_reduce<int, coll::sum, coll::ring>(comm, in, out);
    expect(out == std::array{3, 3});
    coll::all_reduce(comm, std::vector{me, -me}, std::span(out), coll::max{});
    expect(out == std::array{2, 0});
    coll::all_reduce<int>(comm, out);
    expect(out == std::array{6, 0});
    coll::all_reduce(comm, out, out, coll::min{});
    expect(out == std::array{6, 0});

    int plain[2] = {me, 5};
    coll::all_reduce(comm, plain, coll::max{});
    expect(plain[0] == 2 && plain[1] == 5);
    int doubled[2] = {};
    coll::all_reduce(comm, plain, doubled);
    expect(doubled[0] == 6 && doubled[1] == 15);
    const volatile int shaky = 2;
    expect(coll::all_reduce(comm, shaky) == 6);
    expect(coll::all_reduce(comm, 0.5) == 1.5);
    expect(coll::all_reduce<int, coll::max>(comm, me) == 2);
    expect(coll::all_reduce(comm.with(coll::tree{}).within(60s), me) == 3);
    expect(coll::all_reduce(comm.within(coll::never).with(coll::ring{}), me) == 3);
    coll::all_reduce(comm, std::span<const int>(), std::span<int>());
  }));
}

TEST_CASE("any callable is an operator, applied in rank order", "[interface]") {
  test::require_success(test::run_job({}, 5, [](coll::communicator& comm) {
    const int digit = comm.rank() + 1;
    expect(coll::all_reduce(comm, digit, append_digit) == 12345);
    expect(coll::all_reduce(comm.with(coll::tree{}), digit, &append_digit) == 12345);
    expect(coll::all_reduce(comm, digit, std::multiplies<>{}) == 120);
    const auto modular = [modulus = 7](int a, int b) { return (a + b) % modulus; };
    expect(coll::all_reduce(comm.with(coll::ring{}), digit, coll::commutative(modular)) == 1);
    const auto add = [](const awkward& a, const awkward& b) { return awkward(a.value + b.value); };
    expect(coll::all_reduce(comm, awkward(digit), add).value == 15);
  }));
}

TEST_CASE("an operator gets aligned operands from a short message", "[interface]") {
  struct alignas(64) line {
    int value;
  };
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const auto add = [](const line& a, const line& b) {
      // Else the compiler would take the alignment on trust.
      const volatile std::uintptr_t both =
          reinterpret_cast<std::uintptr_t>(&a) | reinterpret_cast<std::uintptr_t>(&b);
      expect(both % alignof(line) == 0);
      return line{a.value + b.value};
    };
    for (int turn = 0; turn < 3; ++turn)
      expect(coll::all_reduce(comm, line{turn + comm.rank()}, add).value == 2 * turn + 1);
  }));
}

TEST_CASE("types of one kind and width match, as do users' operators", "[interface]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    if (comm.rank() == 0) {
      expect(coll::all_reduce(comm, std::int64_t{1}) == 3);
      expect(coll::all_reduce(comm, 1, std::plus<>{}) == 3);
    } else {
      expect(coll::all_reduce(comm, 2LL) == 3);
      expect(coll::all_reduce(comm, 2, coll::commutative([](int a, int b) { return a + b; })) == 3);
    }
  }));
}

TEST_CASE("a communicator can be moved, and used from one thread after another", "[interface]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    coll::communicator moved = std::move(comm);
    int total = 0;
    std::thread([&] { total = coll::all_reduce(moved, 1); }).join();
    expect(coll::all_reduce(moved, total) == 4);
    // NOLINTNEXTLINE(bugprone-use-after-move)
    expect(test::attempt([&] { static_cast<void>(comm.rank()); }).says("moved from"));
  }));
}

TEST_CASE("a closed communicator refuses calls, and closes again quietly", "[interface]") {
  for (const int ranks : {1, 3}) {
    const test::outcomes ended = test::run_job({}, ranks, [](coll::communicator& comm) {
      comm.close();
      comm.close();
      static_cast<void>(coll::all_reduce(comm, 1));
    });
    test::require_error(ended.back(), coll::errc::invalid_argument, {ranks - 1});
    CHECK(ended.back().says("closed"));
  }
}

TEST_CASE("run rethrows the root cause, not the errors that it led to", "[interface]") {
  for (int culprit = 0; culprit < 4; ++culprit) {
    const auto body = [culprit](coll::communicator& comm) {
      if (comm.rank() == culprit) throw std::domain_error("the real reason");
      static_cast<void>(coll::all_reduce(comm, 1));
    };
    CHECK_THROWS_AS(coll::run(4, body), std::domain_error);
  }
  test::require_error(test::attempt([] { coll::run(0, [](coll::communicator&) {}); }),
                      coll::errc::invalid_argument, {});
}
