#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"

namespace elements_test {

/// Its copy constructor keeps it from being trivially copyable.
struct digits {
  explicit digits(int initial) : value(initial) {}
  digits(const digits& other) : value(other.value + 0) {}
  digits& operator=(const digits&) = default;

  /// It does not commute.
  digits operator+(const digits& next) const {
    int scale = 10;
    while (scale <= next.value) scale *= 10;
    return digits(value * scale + next.value);
  }

  int value;
};

struct handle {
  void* address;
};

}  // namespace elements_test

template <>
inline constexpr bool coll::is_element<elements_test::digits> = true;
template <>
inline constexpr bool coll::is_element<elements_test::handle> = false;

namespace elements_test {

using coll::detail::type_name;
using test::expect;

static_assert(coll::is_element<std::pair<const int, std::tuple<char, std::array<digits, 2>>>>);
static_assert(coll::is_element<coll::indexed<std::pair<int, int>>>);
static_assert(coll::is_element<std::tuple<>>);
static_assert(!coll::is_element<std::pair<int, const char*>>);
static_assert(!coll::is_element<std::pair<int, std::string>>);
static_assert(!coll::is_element<std::tuple<int&>>);
static_assert(!coll::is_element<std::tuple<int, std::array<std::string_view, 2>>>);
static_assert(!coll::is_element<std::pair<int, const handle>>);

static_assert(type_name<std::pair<const long, float>> == "pair<int64, float32>");
static_assert(type_name<std::tuple<long long, digits, std::array<bool, 2>>>.ends_with(
    "tuple<int64, 4-byte struct, bool[2]>"));

using long_named = std::tuple<double, double, double, double, double, double, double>;
static_assert(type_name<std::tuple<long_named, long_named, int>> !=
              type_name<std::tuple<long_named, long_named, float>>);

TEST_CASE("pairs and tuples are elements of calls that move and reduce", "[elements]") {
  using record = std::tuple<char, double, std::pair<short, int>>;
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [](coll::communicator& comm) {
      const int me = comm.rank();
      const auto of = [](int rank) { return record('a', 0.5 * rank, {7, rank}); };
      const std::vector all{of(0), of(1), of(2)};
      expect(coll::all_gather(comm, of(me)) == all);
      expect(coll::all_to_all_v(comm, all, {1, 1, 1}).data == std::vector(3, of(me)));
      const std::array leaving{std::pair((me + 1) % 3, all)};
      expect(coll::sparse_all_to_all(comm, leaving).at(0).data == all);
      std::vector<record> heard(5000);
      coll::send_recv(comm, std::vector(5000, of(me)), (me + 1) % 3, heard, (me + 2) % 3);
      expect(heard == std::vector(5000, of((me + 2) % 3)));
      coll::all_reduce(comm.async(), heard, coll::max{}).wait();
      expect(heard == std::vector(5000, of(2)));

      expect(coll::all_reduce(comm, std::pair(me == 0 ? 2.0 : 1.0, me), coll::min{}) ==
             std::pair(1.0, 1));
      const auto add = [](const auto& a, const auto& b) {
        return std::pair(a.first + b.first, a.second + b.second);
      };
      const auto tally = [](int each) { return std::pair(1, 0.5 * each); };
      expect(coll::transform_all_reduce(comm, std::array{me, 1}, std::pair(0, 0.0), add, tally) ==
             std::pair(6, 3.0));
    }));
  }
}

TEST_CASE("a declared element is reduced in rank order", "[elements]") {
  test::require_success(test::run_job({}, 4, [](coll::communicator& comm) {
    const digits own(comm.rank() + 1);
    std::vector many(3000, own);
    coll::all_reduce(comm.with(coll::ring{}), many);
    expect(std::ranges::all_of(many, [](const digits& each) { return each.value == 1234; }));
    const std::array prefixes{9, 91, 912, 9123};
    expect(coll::exclusive_scan(comm, own, digits(9)).value ==
           prefixes[static_cast<std::size_t>(comm.rank())]);
    expect(coll::all_gather(comm, own)[2].value == 3);
  }));
}

TEST_CASE("the padding of a reduced tuple is zero on every rank", "[elements]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    using padded = std::tuple<std::uint8_t, std::pair<std::uint8_t, std::uint64_t>>;
    std::array<padded, 1> data;
    std::memset(static_cast<void*>(data.data()), 0xFF, sizeof data);
    coll::all_reduce(comm, data, coll::max{});
    expect(data[0] == padded(UINT8_MAX, {UINT8_MAX, UINT64_MAX}));
    expect(std::ranges::count(std::as_bytes(std::span(data)), std::byte{}) == sizeof data - 10);
  }));
}

TEST_CASE("pairs of one size but different members do not match", "[elements]") {
  const test::driven_clock clock;
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() == 1) return void(coll::all_gather(comm, std::pair(1.0F, 1)));
    static_cast<void>(coll::all_gather(comm, std::pair(1, 1.0F)));
  });
  for (const test::outcome& each : ended) {
    test::require_error(each, coll::errc::mismatch, {1});
    CHECK(each.says("pair<float32, int32>"));
  }
}

}  // namespace elements_test
