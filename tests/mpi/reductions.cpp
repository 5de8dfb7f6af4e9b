// Every reduction, against a serial loop over all ranks' inputs.

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "support.hpp"

namespace mpi_test {
namespace {

using bytes = std::vector<unsigned char>;
constexpr unsigned char untouched = 0xA5;

/// A datatype and an operator, on elements of which nothing else is known.
struct reduction {
  std::string name;
  MPI_Datatype type;
  MPI_Op op;
  std::size_t extent;
  /// Each writes only the element's members.
  std::function<void(void* element, int rank, int index)> make;
  std::function<void(const void* left, void* right)> apply;
  std::function<bool(const void*, const void*)> equal;
  std::size_t padding = 0;  ///< The last bytes of an element, which must not be written.
};

bytes input_of(const reduction& by, int rank, int count) {
  bytes all(static_cast<std::size_t>(count) * by.extent, untouched);
  for (int index = 0; index < count; ++index)
    by.make(&all[static_cast<std::size_t>(index) * by.extent], rank, index);
  return all;
}

/// `got` must have elements `first` to `first + count` of the fold of ranks 0 to `ranks - 1`.
void expect(const reduction& by, const std::string& call, const bytes& got, int ranks, int first,
            int count) {
  bytes total(by.extent), next(by.extent);
  for (int index = 0; index < count; ++index) {
    by.make(total.data(), ranks - 1, first + index);
    for (int rank = ranks - 2; rank >= 0; --rank) {
      by.make(next.data(), rank, first + index);
      by.apply(next.data(), total.data());
    }
    const unsigned char* const element = &got[static_cast<std::size_t>(index) * by.extent];
    if (!by.equal(element, total.data()) ||
        (by.padding != 0 && element[by.extent - 1] != untouched))
      require(false, call + " of " + by.name + " at " + std::to_string(index) + " of " +
                         std::to_string(count));
  }
}

void check(const reduction& by, MPI_Comm comm, int count, bool in_place, coverage wanted) {
  const int rank = rank_in(comm), ranks = size_of(comm);
  const int root = count % ranks;
  bytes in, out;
  const auto fresh = [&](int length, bool may_be_in_place = true) -> const void* {
    in = input_of(by, rank, length);
    const bool shares = in_place && may_be_in_place;
    out = shares ? in : bytes(in.size(), untouched);
    return shares ? MPI_IN_PLACE : in.data();
  };
  const void* send = fresh(count);
  MPI_Allreduce(send, out.data(), count, by.type, by.op, comm);
  expect(by, "allreduce", out, ranks, 0, count);

  // Across hosts MPI gets some of these, and on hosts of unlike size MPICH 4.0 and Intel MPI fail.
  if (wanted == coverage::across_hosts && (count > 100 || (in_place && root != 0))) return;
  send = fresh(count, rank == root);
  MPI_Reduce(send, rank == root ? out.data() : nullptr, count, by.type, by.op, root, comm);
  if (rank == root) expect(by, "reduce", out, ranks, 0, count);
  if (wanted == coverage::across_hosts) return;

  send = fresh(count);
  MPI_Scan(send, out.data(), count, by.type, by.op, comm);
  expect(by, "scan", out, rank + 1, 0, count);

  send = fresh(count);
  MPI_Exscan(send, out.data(), count, by.type, by.op, comm);
  if (rank > 0) expect(by, "exscan", out, rank, 0, count);
  if (rank == 0 && in_place) require(out == in, "exscan wrote to rank 0");

  send = fresh(count * ranks);
  MPI_Reduce_scatter_block(send, out.data(), count, by.type, by.op, comm);
  expect(by, "reduce_scatter_block", out, ranks, rank * count, count);
  const auto rest = static_cast<std::ptrdiff_t>(static_cast<std::size_t>(count) * by.extent);
  require(!in_place || std::equal(in.begin() + rest, in.end(), out.begin() + rest));

  std::vector<int> counts(static_cast<std::size_t>(ranks));
  for (std::size_t each = 0; each < counts.size(); ++each)
    counts[each] = count * static_cast<int>((each + 1) % 3);
  send = fresh(std::accumulate(counts.begin(), counts.end(), 0));
  MPI_Reduce_scatter(send, out.data(), counts.data(), by.type, by.op, comm);
  expect(by, "reduce_scatter", out, ranks,
         std::accumulate(counts.begin(), counts.begin() + rank, 0),
         counts[static_cast<std::size_t>(rank)]);

#if MPI_VERSION >= 4
  const std::vector<MPI_Count> wide(counts.begin(), counts.end());
  send = fresh(std::accumulate(counts.begin(), counts.end(), 0));
  MPI_Reduce_scatter_c(send, out.data(), wide.data(), by.type, by.op, comm);
  expect(by, "reduce_scatter_c", out, ranks,
         std::accumulate(counts.begin(), counts.begin() + rank, 0),
         counts[static_cast<std::size_t>(rank)]);
#endif
}

template <class T>
struct cases {
  void add(const char* op_name, MPI_Op op, T (*apply)(T, T), bool has_negatives = false) const {
    const auto make = [=](void* element, int rank, int index) {
      const int number = (rank * 5 + index * 3 + rank * index) % 4 - (has_negatives ? 1 : 0);
      *static_cast<T*>(element) = static_cast<T>(static_cast<short>(number));
    };
    const auto fold = [=](const void* left, void* right) {
      *static_cast<T*>(right) = apply(*static_cast<const T*>(left), *static_cast<T*>(right));
    };
    const auto equal = [](const void* a, const void* b) {
      return *static_cast<const T*>(a) == *static_cast<const T*>(b);
    };
    for (MPI_Datatype type : types) {
      std::array<char, MPI_MAX_OBJECT_NAME> name{};
      int length = 0;
      MPI_Type_get_name(type, name.data(), &length);
      all.push_back({std::string(name.data()) + op_name, type, op, sizeof(T), make, fold, equal});
    }
  }

  const cases& arithmetic() const {
    add(" sum", MPI_SUM, [](T a, T b) { return static_cast<T>(a + b); });
    add(" prod", MPI_PROD, [](T a, T b) { return static_cast<T>(a * b); });
    return *this;
  }
  const cases& ordered() const {
    add(" min", MPI_MIN, [](T a, T b) { return std::min(a, b); }, true);
    add(" max", MPI_MAX, [](T a, T b) { return std::max(a, b); }, true);
    return arithmetic();
  }
  const cases& bitwise() const {
    add(" band", MPI_BAND, [](T a, T b) { return static_cast<T>(a & b); });
    add(" bor", MPI_BOR, [](T a, T b) { return static_cast<T>(a | b); });
    add(" bxor", MPI_BXOR, [](T a, T b) { return static_cast<T>(a ^ b); });
    return *this;
  }
  void logical() const {
    add(" land", MPI_LAND, [](T a, T b) { return static_cast<T>(a && b); });
    add(" lor", MPI_LOR, [](T a, T b) { return static_cast<T>(a || b); });
    add(" lxor", MPI_LXOR, [](T a, T b) { return static_cast<T>(!a != !b); });
  }
  void integer() const { ordered().bitwise().logical(); }

  std::vector<reduction>& all;
  std::vector<MPI_Datatype> types;
};

template <class Value, class Index = int>
void add_pairs(std::vector<reduction>& all, const std::string& name, MPI_Datatype type) {
  struct pair {
    Value value;
    Index index;
  };
  const auto make = [](void* element, int rank, int index) {
    static_cast<pair*>(element)->value = static_cast<Value>((rank * 5 + index) % 3 - 1);
    static_cast<pair*>(element)->index = static_cast<Index>((rank * 7 + index) % 5);
  };
  const auto equal = [](const void* left, const void* right) {
    const auto &a = *static_cast<const pair*>(left), &b = *static_cast<const pair*>(right);
    return a.value == b.value && a.index == b.index;
  };
  for (const bool is_max : {false, true}) {
    const auto fold = [=](const void* left, void* right) {
      const auto& a = *static_cast<const pair*>(left);
      auto& b = *static_cast<pair*>(right);
      if (a.value == b.value ? a.index < b.index : (a.value > b.value) == is_max) b = a;
    };
    all.push_back({name, type, is_max ? MPI_MAXLOC : MPI_MINLOC, sizeof(pair), make, fold, equal,
                   sizeof(pair) - offsetof(pair, index) - sizeof(Index)});
  }
}

std::vector<reduction> predefined() {
  std::vector<reduction> all;
  cases<double>{all, {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8}}.ordered();
  cases<float>{all, {MPI_FLOAT, MPI_REAL, MPI_REAL4}}.ordered();
  cases<long double>{all, {MPI_LONG_DOUBLE}}.ordered();
  cases<std::int8_t>{all, {MPI_SIGNED_CHAR, MPI_INT8_T}}.integer();
  cases<std::uint8_t>{all, {MPI_UNSIGNED_CHAR, MPI_UINT8_T}}.integer();
  cases<std::int16_t>{all, {MPI_SHORT, MPI_INT16_T}}.integer();
  cases<std::uint16_t>{all, {MPI_UNSIGNED_SHORT, MPI_UINT16_T}}.integer();
  cases<std::int32_t>{all, {MPI_INT, MPI_INT32_T}}.integer();
  cases<std::uint32_t>{all, {MPI_UNSIGNED, MPI_UINT32_T}}.integer();
  cases<std::int64_t>{all, {MPI_LONG, MPI_LONG_LONG, MPI_INT64_T}}.integer();
  cases<std::uint64_t>{all, {MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T}}.integer();
  cases<std::int8_t>{all, {MPI_INTEGER1}}.ordered().bitwise();
  cases<std::int16_t>{all, {MPI_INTEGER2}}.ordered().bitwise();
  cases<std::int32_t>{all, {MPI_INTEGER, MPI_INTEGER4}}.ordered().bitwise();
  cases<std::int64_t>{all, {MPI_INTEGER8, MPI_AINT, MPI_OFFSET, MPI_COUNT}}.ordered().bitwise();
  cases<unsigned char>{all, {MPI_BYTE}}.bitwise();
  cases<bool>{all, {MPI_C_BOOL, MPI_CXX_BOOL}}.logical();
  cases<std::complex<float>>{all, {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX}}
      .arithmetic();
  cases<std::complex<double>>{all, {MPI_C_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16}}
      .arithmetic();
  cases<std::complex<long double>>{all, {MPI_C_LONG_DOUBLE_COMPLEX}}.arithmetic();
  add_pairs<float>(all, "float, int", MPI_FLOAT_INT);
  add_pairs<int>(all, "int, int", MPI_2INT);
  add_pairs<int>(all, "integer, integer", MPI_2INTEGER);
  add_pairs<short>(all, "short, int", MPI_SHORT_INT);
  add_pairs<long>(all, "long, int", MPI_LONG_INT);
  add_pairs<long double>(all, "long double, int", MPI_LONG_DOUBLE_INT);
  add_pairs<float, float>(all, "real, real", MPI_2REAL);
  add_pairs<double, double>(all, "double, double", MPI_2DOUBLE_PRECISION);
  add_pairs<double>(all, "double, int", MPI_DOUBLE_INT);
  return all;
}

/// x -> scale * x + shift, with a number that nothing uses. Composing these does not commute.
struct affine {
  unsigned scale, shift, unused;
};

void compose(const void* left, void* right) {
  const auto& a = *static_cast<const affine*>(left);
  auto& b = *static_cast<affine*>(right);
  b.shift += b.scale * a.shift;
  b.scale *= a.scale;
}

void compose_all(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int index = 0; index < *count; ++index)
    compose(static_cast<affine*>(left) + index, static_cast<affine*>(right) + index);
}

/// With `has_gaps`, the datatype leaves out the unused number.
void check_users_operator(MPI_Comm comm, bool has_gaps) {
  MPI_Datatype members{}, type{};
  MPI_Type_contiguous(has_gaps ? 2 : 3, MPI_UNSIGNED, &members);
  MPI_Type_create_resized(members, 0, sizeof(affine), &type);
  MPI_Type_commit(&type);
  MPI_Op op{};
  MPI_Op_create(&compose_all, 0, &op);
  const auto make = [](void* element, int rank, int index) {
    static_cast<affine*>(element)->scale = static_cast<unsigned>(2 * rank + 3);
    static_cast<affine*>(element)->shift = static_cast<unsigned>(rank + index);
  };
  const auto equal = [](const void* a, const void* b) { return std::memcmp(a, b, 8) == 0; };
  const reduction by{"affine maps", type, op, sizeof(affine), make, &compose, equal};
  // With gaps the calls are MPI's, and MPICH 4.0's reduce-scatter gets them wrong.
  const coverage wanted = has_gaps ? coverage::across_hosts : coverage::every_call;
  for (const int count : {1, has_gaps ? 2 : 9001}) {
    for (const bool in_place : {false, true}) check(by, comm, count, in_place, wanted);
  }
  MPI_Op_free(&op);
  MPI_Type_free(&type);
  MPI_Type_free(&members);
}

}  // namespace

void check_reductions(MPI_Comm comm, coverage wanted) {
  const std::vector<reduction> all = predefined();
  for (const bool in_place : {false, true}) {
    for (const int count : {0, 1, 2, 20011}) {
      check(all.front(), comm, count, in_place, wanted);
      check(all.back(), comm, count, in_place, wanted);
    }
    for (std::size_t index = 0; wanted == coverage::every_type && index < all.size(); ++index)
      check(all[index], comm, 37, in_place, wanted);
  }
  if (wanted != coverage::across_hosts) check_users_operator(comm, false);
  check_users_operator(comm, true);
}

}  // namespace mpi_test
