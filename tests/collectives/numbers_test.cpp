#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include <detail/base/copy.hpp>
#include <detail/reduce/two_streams.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/reduction_cases.hpp"

using test::expect;

namespace {

std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

/// Of mixed sign and magnitude, so that the order of a sum shows in its bits.
float rough(int rank, std::size_t index) {
  const std::uint64_t noise = test::scramble(index * 64 + static_cast<std::uint64_t>(rank));
  return std::ldexp(static_cast<float>(noise % 2000001) - 1e6F, static_cast<int>(noise >> 60));
}

std::vector<float> rough_input(int rank, std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = rough(rank, i);
  return values;
}

void expect_same_everywhere(coll::communicator& comm, const std::vector<float>& values) {
  std::uint64_t hash = 0;
  for (const float each : values) hash = test::scramble(hash + bits(each));
  expect(coll::all_reduce(comm, hash, coll::max{}) == hash, "the ranks' bits differ");
}

template <class Check>
void for_every_policy(coll::communicator& comm, const Check& check) {
  check(comm.with(coll::ring{}));
  check(comm.with(coll::tree{}));
  check(comm.with(coll::direct{}));
}

/// Checks conversion from float at every tie between two neighbours, and either side of it.
template <class Narrow>
void check_rounding(std::uint16_t infinity) {
  const auto value = [](unsigned pattern) {
    return static_cast<double>(std::bit_cast<Narrow>(static_cast<std::uint16_t>(pattern)));
  };
  const auto pattern_of = [](float x) { return unsigned{std::bit_cast<std::uint16_t>(Narrow(x))}; };
  int wrong = 0;
  for (unsigned low = 0; low < infinity; ++low) {
    const double gap =
        low + 1 < infinity ? value(low + 1) - value(low) : value(low) - value(low - 1);
    const auto tie = static_cast<float>(value(low) + gap / 2);
    wrong += pattern_of(static_cast<float>(value(low))) != low;
    wrong += pattern_of(static_cast<float>(-value(low))) != (low | 0x8000U);
    wrong += pattern_of(std::nextafter(tie, 0.0F)) != low;
    wrong += pattern_of(tie) != low + low % 2;
    wrong += pattern_of(std::nextafter(tie, INFINITY)) != low + 1;
  }
  CHECK(wrong == 0);
  CHECK(pattern_of(INFINITY) == infinity);
  CHECK(std::isnan(static_cast<float>(Narrow(std::bit_cast<float>(0x7F800001U)))));
}

}  // namespace

TEST_CASE("direct gives the bits of a serial loop at any size", "[numbers]") {
  for (const test::setting& how : test::all_settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 5, [](coll::communicator& comm) {
      for (const std::size_t count : {1U, 8U, 9U, 250U, 5003U, 100'003U}) {
        std::vector<float> values = rough_input(comm.rank(), count);
        coll::all_reduce(comm.with(coll::direct{}), values);
        for (std::size_t i = 0; i < count; ++i) {
          float serial = rough(0, i);
          for (int rank = 1; rank < comm.size(); ++rank) serial += rough(rank, i);
          expect(bits(values[i]) == bits(serial));
        }
      }
    }));
  }
}

TEST_CASE("every rank gets the same bits, and so does a second run", "[numbers]") {
  test::require_success(test::run_job({}, 7, [](coll::communicator& comm) {
    for_every_policy(comm, [&](auto on) {
      std::vector<float> first = rough_input(comm.rank(), 20'011);
      std::vector<float> second = first;
      coll::all_reduce(on, first);
      coll::all_reduce(on, second);
      expect(first == second);
      expect_same_everywhere(comm, first);
    });
  }));
}

TEST_CASE("min and max propagate NaN and order the zeros, whoever holds them", "[numbers]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    for_every_policy(comm, [&](auto on) {
      for (int holder = 0; holder < comm.size(); ++holder) {
        for (const std::size_t count : {1U, 67U}) {
          const auto reduce = [&](float odd, float usual, auto op) {
            std::vector<float> values(count, comm.rank() == holder ? odd : usual);
            coll::all_reduce(on, values, op);
            expect(bits(values.front()) == bits(values.back()));
            return bits(values.front());
          };
          expect(reduce(NAN, 1, coll::min{}) == bits(NAN));
          expect(reduce(NAN, INFINITY, coll::max{}) == bits(NAN));
          expect(reduce(-0.0F, 0.0F, coll::min{}) == bits(-0.0F));
          expect(reduce(0.0F, -0.0F, coll::min{}) == bits(-0.0F));
          expect(reduce(-0.0F, 0.0F, coll::max{}) == bits(0.0F));
          expect(reduce(0.0F, -0.0F, coll::max{}) == bits(0.0F));
          expect(reduce(-INFINITY, 1, coll::min{}) == bits(-INFINITY));
          expect(reduce(-0.0F, -0.0F, coll::sum{}) == bits(-0.0F));
        }
      }
    });
  }));
  CHECK(std::signbit(coll::min{}(0.0L, -0.0L)));
  CHECK_FALSE(std::signbit(coll::max{}(-0.0L, 0.0L)));
  CHECK(std::isnan(coll::max{}(1.0L, std::numeric_limits<long double>::quiet_NaN())));
  CHECK(std::isnan(coll::min{}(coll::float16(1), coll::float16(NAN))));
}

TEST_CASE("of several NaNs, direct keeps the lowest rank's at any size", "[numbers]") {
  test::require_success(test::run_job({}, 4, [](coll::communicator& comm) {
    const auto own = std::bit_cast<float>(0x7FC00100U + static_cast<unsigned>(comm.rank()));
    for (const std::size_t count : {1U, 67U, 5003U}) {
      std::vector<float> values(count, own);
      coll::all_reduce(comm.with(coll::direct{}), values);
      expect(std::ranges::all_of(values, [](float each) { return bits(each) == 0x7FC00100U; }));
    }
  }));
}

TEST_CASE("narrow floats are added in float32 and rounded once", "[numbers]") {
  const auto check = [](auto on, int rank) {
    for (const std::size_t count : {1U, 70'001U}) {
      std::vector<coll::bfloat16> sums(count, rank == 0 ? 256.0F : 1.0F);
      coll::all_reduce(on, sums);
      expect(std::ranges::all_of(sums, [](float each) { return each == 260; }));
      std::vector<coll::float16> means(count, 60000.0F);  // Their sum is beyond float16.
      coll::all_reduce(on, means, coll::avg{});
      expect(std::ranges::all_of(means, [](float each) { return each == 60000; }));
    }
  };
  for (const test::setting& how : test::settings()) {
    test::require_success(test::run_job(how, 5, [&](coll::communicator& comm) {
      check(comm.with(coll::direct{}), comm.rank());
      if (how.transport == "shm") check(comm.with(coll::automatic{}), comm.rank());
    }));
  }
}

TEST_CASE("float16 and bfloat16 round to nearest, ties to even", "[numbers]") {
  check_rounding<coll::float16>(0x7C00);
  check_rounding<coll::bfloat16>(0x7F80);
  CHECK(std::bit_cast<coll::float16>(std::uint16_t{0x3C00}) == 1.0F);
  CHECK(std::bit_cast<coll::float16>(std::uint16_t{0x0001}) == 0x1p-24F);
  CHECK(std::bit_cast<coll::float16>(std::uint16_t{0x7BFF}) == 65504.0F);
  CHECK(std::bit_cast<coll::bfloat16>(std::uint16_t{0xC020}) == -2.5F);
}

TEST_CASE("vector and scalar float16 conversions agree on every pattern", "[numbers]") {
  std::vector<coll::float16> narrow(65536);
  std::vector<float> wide(narrow.size());
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    narrow[i] = std::bit_cast<coll::float16>(static_cast<std::uint16_t>(i));
  }
  int wrong = 0;
  coll::detail::convert(narrow.data(), wide.data(), wide.size());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    wrong += bits(wide[i]) != bits(narrow[i]);
    wide[i] = std::bit_cast<float>(static_cast<std::uint32_t>(test::scramble(i)));
  }
  coll::detail::convert(wide.data(), narrow.data(), wide.size());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    wrong += bits(narrow[i]) != bits(coll::float16(wide[i]));
  }
  CHECK(wrong == 0);
}

namespace {

template <class T>
void compare_vector_with_scalar() {
  const auto pattern = [](std::uint64_t i) {
    return std::bit_cast<T>(static_cast<std::uint16_t>(i));
  };
  constexpr std::size_t count = std::size_t{16} * 65536 + 5;
  std::vector<T> left(count), right(count), out(count), copy(count);
  for (std::size_t i = 0; i < count; ++i) {
    left[i] = pattern(i + i / 65536);  // In both halves of a word.
    right[i] = pattern(test::scramble(i));
  }
  const auto count_wrong = [&](auto op) {
    int wrong = 0;
    const auto check = [&](std::size_t end, std::size_t first = 1) {
      for (std::size_t i = first; i < end; ++i) {
        const T expected = op(static_cast<float>(left[i]), static_cast<float>(right[i]));
        wrong += bits(out[i]) != bits(expected) || bits(copy[i]) != bits(expected);
        out[i] = copy[i] = 1.0F;
      }
    };
    coll::detail::combine(&left[1], &right[1], &out[1], &copy[1], count - 1, op);
    check(count);
    // Every length of what is left after the whole lines, on left operands around infinity.
    for (std::size_t length = 0; length <= 64; ++length) {
      for (const std::size_t first : {0x7BF0U, 0x7F70U}) {
        coll::detail::combine(&left[first], &right[first], &out[first], &copy[first], length, op);
        check(first + length, first);
        wrong += bits(out[first + length]) != bits(T(1.0F));
      }
    }
#if defined(__x86_64__)
    if (coll::detail::avx512_pays())  // Then combine() may pass over the AVX2 loop.
      check(1 + coll::detail::combine_lines(&left[1], &right[1], &out[1], &copy[1], count - 1, op));
#endif
    return wrong;
  };
  CHECK(count_wrong(coll::sum{}) == 0);
  CHECK(count_wrong(coll::prod{}) == 0);
  CHECK(count_wrong(coll::min{}) == 0);
  CHECK(count_wrong(coll::max{}) == 0);
}

}  // namespace

TEST_CASE("vector and scalar 16-bit arithmetic agree on every left operand", "[numbers]") {
  compare_vector_with_scalar<coll::float16>();
  compare_vector_with_scalar<coll::bfloat16>();
}

TEST_CASE("an element may be larger than a chunk, and than a shared-memory queue", "[numbers]") {
  const auto check = []<std::size_t Words>(coll::communicator& comm, std::array<int, Words>*) {
    using big = std::array<int, Words>;
    const auto add = coll::commutative([](const big& a, const big& b) {
      big sum;
      for (std::size_t i = 0; i < Words; ++i) sum[i] = a[i] + b[i];
      return sum;
    });
    for_every_policy(comm, [&](auto on) {
      std::vector<big> values(4);
      for (std::size_t i = 0; i < 4 * Words; ++i) {
        values[i / Words][i % Words] = static_cast<int>(i) + comm.rank();
      }
      coll::all_reduce(on, values, add);
      for (std::size_t i = 0; i < 4 * Words; ++i) {
        expect(values[i / Words][i % Words] == 3 * static_cast<int>(i) + 3);
      }
      expect(coll::all_reduce(comm, 1) == 3);
    });
  };
  for (const test::setting& how : test::settings()) {
    INFO(how.name());
    test::require_success(test::run_job(how, 3, [&](coll::communicator& comm) {
      check(comm, static_cast<std::array<int, 20'001>*>(nullptr));
      check(comm, static_cast<std::array<int, 80'001>*>(nullptr));
    }));
  }
}

TEST_CASE("a short loop reduces every element once, and writes nothing past the end", "[numbers]") {
  const auto check_lengths = []<class T>(T past_end) {
    coll::sum op;
    for (std::size_t length = 0; length <= 70; ++length) {
      std::vector<T> in_place(length + 1, past_end), right = in_place, copy = in_place;
      std::vector<T> expected = in_place;
      for (std::size_t i = 0; i < length; ++i) {
        in_place[i] = static_cast<T>(i);
        right[i] = static_cast<T>(1 + i % 5);
        expected[i] = static_cast<T>(i + 1 + i % 5);
      }
      coll::detail::combine(in_place.data(), right.data(), in_place.data(), copy.data(), length,
                            op);
      REQUIRE(in_place == expected);
      REQUIRE(copy == expected);
    }
  };
  check_lengths(std::int8_t{-1});
  check_lengths(-1.0F);
}

TEST_CASE("two streams visit each element once", "[numbers]") {
  for (std::size_t count = 0; count < 9000; count += 16) {
    std::vector<int> visits(count);
    for (coll::detail::two_streams<double> each(count); !each.is_done(); each.advance()) {
      for (std::size_t i = 0; i < each.length(); ++i) ++visits.at(each.first() + i);
    }
    REQUIRE(std::ranges::count(visits, 1) == std::ssize(visits));
  }
}

TEST_CASE("a long copy is exact wherever its ends lie in their pages", "[numbers]") {
  std::vector<std::byte> before(81920);
  for (std::size_t i = 0; i < before.size(); ++i) before[i] = static_cast<std::byte>(i % 251);
  // Some processors never use the second in a call.
  for (const auto copy : {coll::detail::copy_bytes, coll::detail::stream_bytes}) {
    for (const std::size_t bytes : {0U, 1U, 63U, 64U, 2048U, 2049U, 2175U, 4001U, 16384U, 36001U}) {
      for (std::size_t skew = 0; skew < 64; skew += 9) {
        for (std::size_t step = 0; step <= 66; ++step) {
          const std::size_t to = 40960 + skew + (step < 66 ? step : 2000);
          std::vector<std::byte> memory = before;
          std::vector<std::byte> expected = before;
          std::copy_n(&before[skew], bytes, &expected[to]);
          copy(&memory[to], &memory[skew], bytes);
          coll::detail::finish_streaming();
          REQUIRE(std::memcmp(memory.data(), expected.data(), memory.size()) == 0);
        }
      }
    }
  }
}
