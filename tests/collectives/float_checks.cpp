// What coll promises of floating-point results under any compiler flags. packaging/compilers.sh
// builds this file with several, so it makes and reads floats only as bytes.

#include <array>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <coll/collectives.hpp>

namespace {

using pattern = std::array<std::uint64_t, 2>;

struct format {
  pattern nan, negative_nan, minus_infinity, one, zero, minus_zero, tiniest;
};

/// For a format that has one word, and no explicit leading bit.
constexpr format narrow_format(std::uint64_t sign, std::uint64_t infinity, std::uint64_t one) {
  const std::uint64_t nan = infinity | infinity >> 1;
  return {{nan | 1}, {sign | nan | 2}, {sign | infinity}, {one}, {0}, {sign}, {1}};
}

constexpr format float16_format = narrow_format(0x8000, 0x7C00, 0x3C00);
constexpr format bfloat16_format = narrow_format(0x8000, 0x7F80, 0x3F80);
constexpr format float_format = narrow_format(0x80000000, 0x7F800000, 0x3F800000);
constexpr format double_format = narrow_format(1ULL << 63, 0x7FFULL << 52, 0x3FFULL << 52);
constexpr format x87_format{{3ULL << 62, 0x7FFF},
                            {7ULL << 61, 0xFFFF},
                            {1ULL << 63, 0xFFFF},
                            {1ULL << 63, 0x3FFF},
                            {0, 0},
                            {0, 0x8000},
                            {1, 0}};

/// A short buffer, and one that has whole vectors and a remainder.
constexpr std::array<std::size_t, 2> counts{1, 67};

void require(bool holds, const char* fault, std::source_location where) {
  if (!holds) throw std::logic_error(fault + (" at line " + std::to_string(where.line())));
}

/// An all-reduce by `direct` of one type and operator, on elements given as patterns.
class reduction {
 public:
  template <class T, class Op>
  reduction(coll::communicator& comm, T /*type*/, Op op)
      : comm_(comm), size_(sizeof(T)), run_([&comm, op](std::byte* data, std::size_t count) {
          coll::all_reduce(comm.with(coll::direct{}), std::span(reinterpret_cast<T*>(data), count),
                           op);
        }) {}

  /// Rank r passes `given[r]`. No exception is raised but those of rounding.
  void check(const std::array<pattern, 3>& given, const pattern& wanted,
             std::source_location where = std::source_location::current()) const {
    for (const std::size_t count : counts) {
      std::vector<std::byte> data(count * size_);
      for (std::size_t at = 0; at < data.size(); at += size_)
        std::memcpy(&data[at], &given[static_cast<std::size_t>(comm_.rank())], size_);
      std::feclearexcept(FE_ALL_EXCEPT);
      run_(data.data(), count);
      require(std::fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO) == 0, "an exception",
              where);
      for (std::size_t at = 0; at < data.size(); at += size_)
        require(std::memcmp(&data[at], &wanted, size_) == 0, "wrong bits", where);
    }
  }

  /// Each rank in turn has `odd`.
  void check_odd(const pattern& odd, const pattern& usual, const pattern& wanted,
                 std::source_location where = std::source_location::current()) const {
    check({odd, usual, usual}, wanted, where);
    check({usual, odd, usual}, wanted, where);
    check({usual, usual, odd}, wanted, where);
  }

 private:
  coll::communicator& comm_;
  std::size_t size_;
  std::function<void(std::byte*, std::size_t)> run_;
};

void check_extremes(const reduction& least, const reduction& greatest, const format& is) {
  for (const reduction* each : {&least, &greatest}) {
    each->check_odd(is.nan, is.one, is.nan);
    each->check_odd(is.negative_nan, is.minus_infinity, is.negative_nan);
    each->check({is.one, is.negative_nan, is.nan}, is.negative_nan);
  }
  least.check_odd(is.minus_zero, is.zero, is.minus_zero);
  least.check_odd(is.zero, is.tiniest, is.zero);
  least.check_odd(is.minus_infinity, is.minus_zero, is.minus_infinity);
  greatest.check_odd(is.zero, is.minus_zero, is.zero);
  greatest.check_odd(is.tiniest, is.zero, is.tiniest);
  greatest.check_odd(is.minus_zero, is.minus_infinity, is.minus_zero);
}

void check_sum(const reduction& sum, const format& is) {
  sum.check({is.minus_zero, is.minus_zero, is.minus_zero}, is.minus_zero);
  sum.check({is.one, is.negative_nan, is.nan}, is.negative_nan);
  sum.check({is.nan, is.negative_nan, is.minus_infinity}, is.nan);
}

template <class T>
void check_type(coll::communicator& comm, const format& is) {
  check_extremes({comm, T{}, coll::min{}}, {comm, T{}, coll::max{}}, is);
  if constexpr (sizeof(T) <= 8) check_sum({comm, T{}, coll::sum{}}, is);
}

void check_argmax(coll::communicator& comm) {
  const reduction best(comm, coll::indexed<double>{}, coll::argmax{});
  const auto at = [](const pattern& value, std::uint64_t index) {
    return pattern{value[0], index};
  };
  const format& is = double_format;
  best.check_odd(at(is.negative_nan, 9), at(is.one, 1), at(is.negative_nan, 9));
  best.check_odd(at(is.nan, 1), at(is.negative_nan, 2), at(is.nan, 1));
  best.check_odd(at(is.minus_zero, 1), at(is.zero, 2), at(is.minus_zero, 1));
  best.check_odd(at(is.tiniest, 2), at(is.zero, 1), at(is.tiniest, 2));
}

void check_short_argmin(coll::communicator& comm) {
  const reduction best(comm, coll::indexed<float, std::int32_t>{}, coll::argmin{});
  best.check_odd(float_format.nan, float_format.one, float_format.nan);
  best.check_odd(float_format.nan, {float_format.nan[0] | 1ULL << 32}, float_format.nan);
}

void check_rounding(coll::communicator& comm) {
  // 5 / 3, which is not 5 times the float nearest to a third.
  reduction(comm, float{}, coll::avg{}).check_odd({0x40A00000}, {0}, {0x3FD55555});
  reduction(comm, double{}, coll::avg{}).check_odd({0x4014ULL << 48}, {0}, {0x3FFAAAAAAAAAAAAB});
  // (2^24 + 1) + 1 is 2^24, and 2^24 + (1 + 1) is not.
  const std::array<pattern, 3> terms{{{0x4B800000}, float_format.one, float_format.one}};
  reduction(comm, float{}, coll::sum{}).check(terms, terms[0]);
  reduction(comm, float{}, std::plus<>{}).check(terms, terms[0]);
}

}  // namespace

/// On three ranks. It throws if a check fails.
void check_floats(coll::communicator& comm) {
  check_type<float>(comm, float_format);
  check_type<double>(comm, double_format);
  check_type<coll::float16>(comm, float16_format);
  check_type<coll::bfloat16>(comm, bfloat16_format);
  if constexpr (__LDBL_MANT_DIG__ == 64) check_type<long double>(comm, x87_format);
  check_argmax(comm);
  check_short_argmin(comm);
  check_rounding(comm);
  reduction(comm, float{}, coll::logical_or{})
      .check_odd(float_format.nan, float_format.minus_zero, float_format.one);
}
