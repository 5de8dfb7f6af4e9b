// Jobs in which the odd ranks use the C++ interface and the even ones the C interface. A call
// returns only if both sides agree on its type and operator, so this also pins their numbers.

#include <complex>
#include <functional>
#include <string_view>

#include "support.hpp"

namespace test::in_c {
namespace {

struct either_side {
  int rank;
  int size;
  coll_comm* c = nullptr;
  coll::communicator* cpp = nullptr;

  template <class T, class Op>
  [[nodiscard]] std::vector<T> all_reduce(std::vector<T> data, int type, Op op, int number) const {
    if (cpp != nullptr) {
      coll::all_reduce(*cpp, data, op);
    } else {
      ok(coll_all_reduce(c, data.data(), data.data(), data.size(), type, number, nullptr));
    }
    return data;
  }

  /// `of(rank)` is each rank's value.
  template <class T, class Op, class Of>
  void check(int type, Op op, int number, Of of) const {
    T value = of(rank), expected = of(0);
    for (int each = 1; each < size; ++each) expected = op(expected, T(of(each)));
    if (cpp != nullptr) {
      value = coll::all_reduce(*cpp, value, op);
    } else {
      ok(coll_all_reduce(c, &value, &value, 1, type, number, nullptr));
    }
    expect(value == expected, coll::detail::concat("type ", type, ", operator ", number));
  }

  template <class T, class Op = coll::sum>
  void check_number(int type, Op op = {}, int number = COLL_SUM) const {
    check<T>(type, op, number,
             [](int of) { return static_cast<T>(static_cast<float>(3 + 2 * of)); });
  }

  template <class T, class Index>
  void check_pair(int type) const {
    const auto of = [](int each) {
      return coll::indexed{static_cast<T>((each + 1) % 3), static_cast<Index>(10 + each)};
    };
    check<coll::indexed<T, Index>>(type, coll::argmin{}, COLL_ARGMIN, of);
    check<coll::indexed<T, Index>>(type, coll::argmax{}, COLL_ARGMAX, of);
  }
};

outcomes run_mixed(int ranks, const std::function<void(const either_side&)>& body) {
  return run_job({ranks_as::processes}, ranks, [&](coll::communicator& outer) {
    if (outer.rank() % 2 == 0) {
      const owned_comm comm = connect_among(outer);
      body({outer.rank(), ranks, comm.get()});
      return ok(coll_close(comm.get()));
    }
    coll::communicator comm = coll::connect_through(
        outer.rank(), ranks, [&](auto mine, auto all) { coll::all_gather(outer, mine, all); },
        {.timeout = std::chrono::seconds(20)});
    body({outer.rank(), ranks, nullptr, &comm});
    comm.close();
  });
}

struct named_compose {
  static constexpr std::string_view name = "compose";
  affine operator()(const affine& a, const affine& b) const { return compose(a, b); }
};

struct either_but_not_both {
  static constexpr std::string_view name = "logical_xor";
  static constexpr bool commutative = true;
  int operator()(int a, int b) const { return (a != 0) != (b != 0) ? 1 : 0; }
};

}  // namespace

TEST_CASE("Each built-in type and operator of C matches its C++ counterpart", "[c]") {
  require_success(run_mixed(3, [](const either_side& on) {
    on.check<std::byte>(COLL_BYTE, coll::bit_or{}, COLL_BIT_OR,
                        [](int of) { return std::byte{1} << of; });
    on.check<bool>(COLL_BOOL, coll::logical_or{}, COLL_LOGICAL_OR, [](int of) { return of == 1; });
    on.check_number<std::int8_t>(COLL_INT8);
    on.check_number<std::uint8_t>(COLL_UINT8);
    on.check_number<std::int16_t>(COLL_INT16);
    on.check_number<std::uint16_t>(COLL_UINT16);
    on.check_number<std::int32_t>(COLL_INT32);
    on.check_number<std::uint32_t>(COLL_UINT32);
    on.check_number<std::int64_t>(COLL_INT64);
    on.check_number<std::uint64_t>(COLL_UINT64);
    on.check_number<coll::float16>(COLL_FLOAT16);
    on.check_number<coll::bfloat16>(COLL_BFLOAT16);
    on.check_number<float>(COLL_FLOAT32);
    on.check_number<double>(COLL_FLOAT64);
    on.check_number<long double>(COLL_LONG_DOUBLE);
    on.check_number<std::complex<float>>(COLL_COMPLEX64);
    on.check_number<std::complex<double>>(COLL_COMPLEX128);
    on.check_number<std::complex<long double>>(COLL_COMPLEX_LONG_DOUBLE);
    on.check_pair<std::int16_t, std::int32_t>(COLL_INT16_INT32);
    on.check_pair<std::int32_t, std::int32_t>(COLL_INT32_INT32);
    on.check_pair<std::int64_t, std::int32_t>(COLL_INT64_INT32);
    on.check_pair<float, std::int32_t>(COLL_FLOAT32_INT32);
    on.check_pair<double, std::int32_t>(COLL_FLOAT64_INT32);
    on.check_pair<long double, std::int32_t>(COLL_LONG_DOUBLE_INT32);
    on.check_pair<float, float>(COLL_FLOAT32_FLOAT32);
    on.check_pair<double, double>(COLL_FLOAT64_FLOAT64);
    on.check_pair<std::int64_t, std::int64_t>(COLL_INT64_INT64);
    on.check_pair<float, std::int64_t>(COLL_FLOAT32_INT64);
    on.check_pair<double, std::int64_t>(COLL_FLOAT64_INT64);

    on.check_number<int>(COLL_INT32, coll::prod{}, COLL_PROD);
    on.check_number<int>(COLL_INT32, coll::min{}, COLL_MIN);
    on.check_number<int>(COLL_INT32, coll::max{}, COLL_MAX);
    on.check_number<int>(COLL_INT32, coll::bit_and{}, COLL_BIT_AND);
    on.check_number<int>(COLL_INT32, coll::bit_xor{}, COLL_BIT_XOR);
    on.check_number<int>(COLL_INT32, coll::logical_and{}, COLL_LOGICAL_AND);
    on.check<int>(COLL_INT32, either_but_not_both{}, COLL_LOGICAL_XOR, [](int of) { return of; });
    expect(on.all_reduce(std::vector{2.0 * on.rank}, COLL_FLOAT64, coll::avg{}, COLL_AVG)[0] == 2);
  }));
}

TEST_CASE("A C function matches a C++ operator of the same name, and gives its bits", "[c]") {
  const int named = make_op(on_arrays<affine, compose>, false, "compose");
  const int unnamed = make_op(on_arrays<double, std::plus<>{}>, false);
  const int type = coll_struct_type(sizeof(affine));
  require_success(run_mixed(4, [&](const either_side& on) {
    for (const std::size_t count : lengths{1, 30'011})
      expect(on.all_reduce(maps_of(on.rank, count), type, named_compose{}, named) ==
             composed(4, count));
    // Each way of grouping these rounds to another sum.
    const std::vector terms{1e16, 1.0, -1e16, 0.5};
    const double own_sum = on.all_reduce(std::vector{terms[static_cast<std::size_t>(on.rank)]},
                                         COLL_FLOAT64, std::plus<>{}, unnamed)[0];
    expect(own_sum == on.all_reduce(std::vector{own_sum}, COLL_FLOAT64, coll::max{}, COLL_MAX)[0]);
    expect(own_sum == on.all_reduce(std::vector{own_sum}, COLL_FLOAT64, coll::min{}, COLL_MIN)[0]);
  }));

  const outcomes ended = run_mixed(3, [&](const either_side& on) {
    static_cast<void>(on.all_reduce(maps_of(on.rank, 1), type, compose, named));
  });
  for (const outcome& each : ended) {
    require_error(each, coll::errc::mismatch, {1});
    REQUIRE(each.says("12-byte struct, compose"));
    REQUIRE(each.says("at coll_all_reduce"));
    REQUIRE(each.says("at c_mixed_test.cpp:"));
  }
  REQUIRE(coll_op_free(named) == COLL_SUCCESS);
  REQUIRE(coll_op_free(unnamed) == COLL_SUCCESS);
}

TEST_CASE("C and C++ ranks exchange structs and split together", "[c]") {
  require_success(run_mixed(2, [](const either_side& on) {
    const int type = coll_struct_type(sizeof(affine));
    const std::vector<affine> mine = maps_of(on.rank, 3);
    std::vector<affine> got(3), all(6);
    if (on.cpp != nullptr) {
      coll::communicator part = on.cpp->split(0, -on.rank);
      coll::send_recv(part, mine, 1, got, 1, 9);
      coll::all_gather(part, mine, all);
    } else {
      coll_comm* made = nullptr;
      ok(coll_split(on.c, 0, -on.rank, &made));
      const owned_comm part = own(made);
      ok(coll_send_recv(made, mine.data(), 3, 0, got.data(), 3, 0, type, 9, nullptr));
      ok(coll_all_gather(made, mine.data(), all.data(), 3, type, nullptr));
    }
    expect(got == maps_of(1 - on.rank, 3));
    expect(all.front() == maps_of(1, 3).front() && all.back() == maps_of(0, 3).back());
  }));
}

}  // namespace test::in_c
