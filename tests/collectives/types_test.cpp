// What coll may and may not assume of an element type and its operators.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "../support/catch.hpp"
#include "../support/job.hpp"

using test::expect;

namespace {

/// It has the members of std::complex, but its `*` composes the maps x -> scale * x + shift.
struct line_map {
  using value_type = double;
  double scale;
  double shift;

  double real() const { return scale; }
  double imag() const { return shift; }
  line_map operator*(const line_map& g) const { return {scale * g.scale, scale * g.shift + shift}; }
  bool operator==(const line_map&) const = default;
};

/// So has this, but it stores logarithms.
struct log_pair {
  using value_type = float;
  float first;
  float second;

  float real() const { return std::exp2(first); }
  float imag() const { return std::exp2(second); }
  log_pair operator+(const log_pair& other) const {
    return {std::log2(real() + other.real()), std::log2(imag() + other.imag())};
  }
  log_pair operator/(float by) const { return {first - std::log2(by), second - std::log2(by)}; }
};

struct bid {
  int price;
  int bidder;

  bool operator<(const bid& other) const { return price < other.price; }
};

/// The members of std::mdspan that say where its elements are.
template <class T>
struct grid_view {
  using reference = T&;
  T* first;
  int rows;
  int columns;

  T* data_handle() const { return first; }
  int size() const { return rows * columns; }
  static constexpr bool is_always_exhaustive() { return true; }
  static constexpr bool is_always_unique() { return true; }
};

struct row_view {
  int* first;
  std::size_t length;

  int* data() const { return first; }
  std::size_t size() const { return length; }
};

/// The same members, whether the data is within the object or not.
template <class Storage>
struct holder {
  Storage storage;

  int* data() { return storage; }
  const int* data() const { return storage; }
  std::size_t size() const { return 2; }
};

/// It holds its data, although a const one gives a writable element.
struct lax_vector {
  mutable std::array<double, 2> parts;

  double* data() const { return parts.data(); }
  std::size_t size() const { return 2; }
  double& operator[](std::size_t at) const { return parts[at]; }
};

struct column_view {
  int* first;
  unsigned rows;
  unsigned stride;

  int* data() const { return first; }
  std::size_t size() const { return rows; }
  int& operator[](std::size_t row) const { return first[row * stride]; }
};

template <class Pointer>
struct untyped_view {
  Pointer first;

  Pointer data() const { return first; }
};

template <class T>
constexpr std::string_view name_of = coll::detail::type_name<T>;

}  // namespace

TEST_CASE("a built-in operator on a user's type is applied in rank order", "[types]") {
  const auto map_of = [](int rank) { return line_map{2, 1.0 * rank * rank}; };
  test::require_success(test::run_job({.transport = "tcp"}, 5, [&](coll::communicator& comm) {
    line_map serial = map_of(0);
    for (int rank = 1; rank < comm.size(); ++rank) serial = serial * map_of(rank);
    const std::vector in(65'536, map_of(comm.rank()));
    std::vector out = in;
    const std::vector wanted(in.size(), serial);
    coll::all_reduce(comm, in, out, coll::prod{});
    expect(out == wanted);
    coll::all_reduce(comm.with(coll::ring{}), in, out, coll::prod{});
    expect(out == wanted);

    std::vector bids(in.size(), bid{comm.rank() == 0 ? 1 : 7, comm.rank()});
    coll::all_reduce(comm, bids, coll::max{});
    expect(std::ranges::all_of(bids, [](const bid& best) { return best.bidder == 1; }));
  }));
}

TEST_CASE("only numbers and declared operators may be reduced out of order", "[types]") {
  using coll::detail::commutes;
  struct derived : coll::sum {};
  enum class rotation : std::uint8_t {};
  STATIC_REQUIRE(commutes<coll::prod, std::complex<float>>);
  STATIC_REQUIRE(commutes<coll::bit_xor, std::byte>);
  STATIC_REQUIRE(commutes<coll::argmax, coll::indexed<coll::float16>>);
  STATIC_REQUIRE(commutes<decltype(coll::commutative(coll::prod{})), line_map>);
  STATIC_REQUIRE(commutes<decltype(coll::elementwise(coll::sum{})), std::array<int, 2>>);
  STATIC_REQUIRE_FALSE(commutes<decltype(coll::elementwise(coll::prod{})), line_map[2]>);
  STATIC_REQUIRE_FALSE(commutes<coll::argmax, coll::indexed<bid>>);
  STATIC_REQUIRE_FALSE(commutes<coll::bit_or, rotation>);
  STATIC_REQUIRE_FALSE(commutes<derived, int>);
}

TEST_CASE("avg uses the division of a type that only looks like std::complex", "[types]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const log_pair mean = coll::all_reduce(comm, log_pair{3, 5}, coll::avg{});
    expect(mean.real() == 8 && mean.imag() == 32);
  }));
}

TEST_CASE("indexed values of one size and different types do not match", "[types]") {
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    if (comm.rank() == 1) {
      static_cast<void>(coll::all_reduce(comm, coll::indexed<float>{1, 1}, coll::argmax{}));
    } else {
      static_cast<void>(coll::all_reduce(comm, coll::indexed<double>{1, 1}, coll::argmax{}));
    }
  });
  for (const test::outcome& each : ended) test::require_error(each, coll::errc::mismatch, {1});
  CHECK(ended[0].says("indexed<float32, int64>"));
}

TEST_CASE("known templates match by what they hold, and users' types by size", "[types]") {
  __extension__ using int128 = __int128;
  CHECK(name_of<std::array<float, 6>> == "float32[6]");
  CHECK(name_of<std::array<std::array<float, 2>, 3>> == "float32[6]");
  CHECK(name_of<float[3][2]> == "float32[6]");
  CHECK(name_of<std::array<long long, 3>> == "int64[3]");
  CHECK(name_of<std::array<std::complex<float>, 3>> == "complex64[3]");
  CHECK(name_of<coll::indexed<coll::bfloat16, unsigned>> == "indexed<bfloat16, uint32>");
  CHECK(name_of<std::chrono::milliseconds> == "duration<int64, 1/1000>");
  CHECK(name_of<int128> == "int128");
  CHECK(name_of<line_map> == "16-byte struct");
  CHECK(name_of<std::array<bid, 2>> == "16-byte struct");
}

TEST_CASE("a contiguous view that is no range stands for its elements", "[types]") {
  test::require_success(test::run_job({}, 2, [](coll::communicator& comm) {
    const int me = comm.rank();
    std::array<int, 4> cells{me, me, me, me + 5};
    grid_view<int> grid{cells.data(), 2, 2};
    coll::broadcast(comm, grid, 1);
    expect(cells == std::array{1, 1, 1, 6} && grid.first == cells.data());
    coll::all_reduce(comm, row_view{&cells[2], 2});
    expect(cells == std::array{1, 1, 2, 12});
    if (me == 0) coll::send(comm, grid_view<const int>{&cells[2], 1, 2}, 1);
    if (me == 1) coll::recv(comm, row_view{cells.data(), 2}, 0);
    expect(cells[1] == (me == 0 ? 1 : 12));
    expect(coll::all_gather_v(comm, grid).counts[1] == 4);
  }));
}

TEST_CASE("an object is refused if its data lies outside it, and sent if not", "[types]") {
  const test::outcomes ended = test::run_job({}, 2, [](coll::communicator& comm) {
    holder<int[2]> owner{{comm.rank(), 4}};
    coll::broadcast(comm, owner, 1);
    expect(owner.storage[0] == 1);
    holder<int*> view{owner.storage};
    if (comm.rank() == 1) coll::send(comm, view, 0);
    coll::barrier(comm);
  });
  test::require_error(ended[1], coll::errc::invalid_argument, {1});
  CHECK(ended[1].says("lies outside it"));
}

TEST_CASE("a view is refused if it has a stride, or does not say what it points to", "[types]") {
  const auto refusal = [](auto view) {
    return test::run_job({}, 2, [&](coll::communicator& comm) {
      lax_vector owner{{1.0 * comm.rank(), 2}};
      coll::broadcast(comm, owner, 1);
      expect(coll::all_gather(comm, owner)[0][0] == 1);
      if (comm.rank() == 1) coll::send(comm, view, 0);
      coll::barrier(comm);
    })[1];
  };
  std::array<int, 4> cells{};
  CHECK(refusal(column_view{cells.data(), 2, 2}).says("not next to one another"));
  CHECK(!refusal(column_view{cells.data(), 2, 1}).threw);
  CHECK(refusal(untyped_view<void*>{cells.data()}).says("lies outside it"));
  CHECK(refusal(untyped_view<const char*>{"text"}).says("lies outside it"));
}

TEST_CASE("max compares arrays whole, and elementwise takes them apart", "[types]") {
  using point = std::array<double, 3>;
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const double me = comm.rank();
    const std::vector in(1001, point{me, -me, me == 1 ? 9 : me});
    std::vector out = in;
    coll::all_reduce(comm, in, out, coll::max{});
    expect(out == std::vector(in.size(), point{2, -2, 2}));
    coll::all_reduce(comm.with(coll::ring{}), in, out, coll::elementwise(coll::max{}));
    expect(out == std::vector(in.size(), point{2, 0, 9}));

    const auto append = coll::elementwise([](double a, double b) { return 10 * a + b; });
    coll::exclusive_scan(comm.with(coll::direct{}), in, out, point{7, 8, 9}, append);
    expect(me != 2 || out == std::vector(in.size(), point{701, 799, 909}));

    coll::float16 nested[2][1][2] = {{{60000.0F, 0.0F}}, {{0.0F, 3.0F * static_cast<float>(me)}}};
    coll::all_reduce(comm, nested, coll::elementwise(coll::avg{}));
    expect(nested[0][0][0] == 60000 && nested[1][0][1] == 3);
  }));
}

TEST_CASE("an operator does not match its elementwise form", "[types]") {
  const test::outcomes ended = test::run_job({}, 3, [](coll::communicator& comm) {
    std::vector<std::array<double, 3>> points(1);
    if (comm.rank() == 2) return coll::all_reduce(comm, points, coll::max{});
    coll::all_reduce(comm, points, coll::elementwise(coll::max{}));
  });
  test::require_error(ended[0], coll::errc::mismatch, {2});
  CHECK(ended[0].says("float64[3], elementwise max"));
}

TEST_CASE("elements with padding cross a network whole, though no chunk divides them", "[types]") {
  using triple = std::array<coll::indexed<float>, 3>;
  test::require_success(test::run_job({.transport = "tcp"}, 3, [](coll::communicator& comm) {
    const auto filled = [](int rank) {
      std::vector<triple> all(20'011);
      for (std::size_t at = 0; at < all.size(); ++at)
        all[at].fill(
            {0.1F + static_cast<float>(rank), -1 - std::ssize(all) * rank - static_cast<long>(at)});
      return all;
    };
    const int me = comm.rank();
    std::vector got = filled(me);
    coll::broadcast(comm.with(coll::ring{}), got, 1);
    expect(got == filled(1));
    coll::send_recv(comm, filled(me), (me + 1) % 3, got, (me + 2) % 3);
    expect(got == filled((me + 2) % 3));
    std::vector<triple> all(3 * got.size());
    coll::all_gather(comm, filled(me), all);
    expect(std::ranges::equal(std::span(all).last(got.size()), filled(2)));
  }));
}

TEST_CASE("the padding of a reduction's result is zero", "[types]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    for (const std::size_t count : {1U, 5003U}) {
      std::vector<coll::indexed<float>> values(count);
      std::memset(values.data(), comm.rank() + 1, count * sizeof values[0]);
      coll::all_reduce(comm, values, coll::argmax{});
      std::array<std::uint32_t, 4> words{};
      std::memcpy(words.data(), &values.back(), sizeof words);
      expect(words == std::array{0x03030303U, 0U, 0x03030303U, 0x03030303U});
    }
  }));
}
