#include "datatypes.hpp"

#include <array>
#include <complex>
#include <initializer_list>
#include <utility>

namespace coll::mpi {
namespace {

using compiled::element;
using compiled::reduction;

constexpr std::uint32_t operator_set(std::initializer_list<reduction> parts) {
  std::uint32_t bits = 0;
  for (const reduction each : parts) bits |= 1U << compiled::index_of(each);
  return bits;
}

/// Fortran's types have the widths that its compiler gave them, so each is found by its extent.
using by_extent = std::initializer_list<std::pair<std::size_t, std::optional<element>>>;

layout measure(MPI_Datatype type) {
  MPI_Count size = 0, lower = 0, extent = 0, first = 0, reach = 0;
  PMPI_Type_size_x(type, &size);
  PMPI_Type_get_extent_x(type, &lower, &extent);
  PMPI_Type_get_true_extent_x(type, &first, &reach);
  if (size <= 0) return {.extent = extent};
  return {static_cast<std::size_t>(size), extent, first, size == extent && size == reach};
}

/// How a datatype was made.
struct envelope {
  explicit envelope(MPI_Datatype type) {
#if MPI_VERSION >= 4  // The other function fails on a type that was made from large counts.
    PMPI_Type_get_envelope_c(type, &integers, &addresses, &large_counts, &types, &combiner);
#else
    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
#endif
  }

  [[nodiscard]] bool is_predefined() const { return types == 0 && combiner != MPI_COMBINER_STRUCT; }

  std::conditional_t<MPI_VERSION >= 4, MPI_Count, int> integers{}, addresses{}, large_counts{},
      types{};
  int combiner = MPI_COMBINER_NAMED;
};

}  // namespace

datatypes::datatypes() {
  using enum element;
  using enum reduction;
  constexpr std::uint32_t arithmetic = operator_set({sum, prod});
  constexpr std::uint32_t ordered = arithmetic | operator_set({min, max});
  constexpr std::uint32_t bitwise = operator_set({bit_and, bit_or, bit_xor});
  constexpr std::uint32_t logical = operator_set({logical_and, logical_or, logical_xor});
  constexpr std::uint32_t located = operator_set({argmin, argmax});
  const auto add = [&](std::initializer_list<MPI_Datatype> handles, std::uint32_t operators,
                       by_extent elements) {
    for (MPI_Datatype handle : handles) {
      if (handle == MPI_DATATYPE_NULL) continue;  // An MPI without Fortran may have none.
      const layout bytes = measure(handle);
      for (const auto& [extent, type] : elements) {
        if (bytes.size == 0 || std::cmp_not_equal(extent, bytes.extent)) continue;
        predefined_.push_back({handle, type, operators, bytes});
        break;
      }
    }
  };
  const by_extent signed_integers{{1, int8}, {2, int16}, {4, int32}, {8, int64}};
  add({MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL}, ordered,
      {{4, float32}, {8, float64}});
  add({MPI_BYTE}, bitwise, {{1, byte}});
  add({MPI_CHAR, MPI_CHARACTER, MPI_PACKED}, 0, {{1, byte}});
  add({MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT64_T, MPI_INT32_T, MPI_SHORT, MPI_INT16_T,
       MPI_SIGNED_CHAR, MPI_INT8_T},
      ordered | bitwise | logical, signed_integers);
  add({MPI_INTEGER, MPI_AINT, MPI_OFFSET, MPI_COUNT}, ordered | bitwise, signed_integers);
  add({MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T, MPI_UINT32_T,
       MPI_UNSIGNED_SHORT, MPI_UINT16_T, MPI_UNSIGNED_CHAR, MPI_UINT8_T},
      ordered | bitwise | logical, {{1, uint8}, {2, uint16}, {4, uint32}, {8, uint64}});
  add({MPI_C_DOUBLE_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
       MPI_DOUBLE_COMPLEX, MPI_COMPLEX},
      arithmetic, {{8, complex64}, {16, complex128}});
  add({MPI_C_BOOL, MPI_CXX_BOOL}, logical, {{1, boolean}});
  add({MPI_LOGICAL}, logical, {{4, std::nullopt}, {8, std::nullopt}});
  add({MPI_LONG_DOUBLE}, ordered, {{sizeof(long double), long_double}});
  add({MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX}, arithmetic,
      {{sizeof(std::complex<long double>), complex_long_double}});
  add({MPI_DOUBLE_INT}, located, {{16, indexed_float64}});
  add({MPI_FLOAT_INT}, located, {{8, indexed_float32}});
  add({MPI_2INT, MPI_2INTEGER}, located, {{8, indexed_int32}});
  add({MPI_LONG_INT}, located, {{16, indexed_int64}});
  add({MPI_SHORT_INT}, located, {{8, indexed_int16}});
  add({MPI_LONG_DOUBLE_INT}, located, {{32, indexed_long_double}});
  add({MPI_2REAL, MPI_2DOUBLE_PRECISION}, located, {{8, float32_pair}, {16, float64_pair}});
#ifdef MPI_REAL8  // An Open MPI without Fortran does not name these.
  add({MPI_REAL8, MPI_REAL4}, ordered, {{4, float32}, {8, float64}});
  add({MPI_INTEGER8, MPI_INTEGER4, MPI_INTEGER2, MPI_INTEGER1}, ordered | bitwise, signed_integers);
  add({MPI_COMPLEX16, MPI_COMPLEX8}, arithmetic, {{8, complex64}, {16, complex128}});
#endif
  PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &keyval_, nullptr);
}

datatypes::~datatypes() { PMPI_Type_free_keyval(&keyval_); }

bool datatypes::ask_for_layout(MPI_Datatype type, layout& found) const {
  if (type == MPI_DATATYPE_NULL || type == MPI_Datatype{}) return false;
  found = measure(type);
  if (!found.is_contiguous || found.size == 0) return true;
  static constinit std::array<bool, 2> answers{false, true};
  bool* answer = nullptr;
  int is_known = 0;
  PMPI_Type_get_attr(type, keyval_, static_cast<void*>(&answer), &is_known);
  if (is_known == 0) {
    answer = &answers[is_in_order(type) ? 1 : 0];
    PMPI_Type_set_attr(type, keyval_, answer);
  }
  found.is_contiguous = *answer;
  return true;
}

/// Of a type without gaps: whether its bytes are sent in the order of their addresses. A type that
/// is made in a way that is not followed here counts as not, and is packed.
bool datatypes::is_in_order(MPI_Datatype type) const {
  const envelope made(type);
  if (made.is_predefined()) return true;
  const bool is_vector = made.combiner == MPI_COMBINER_VECTOR;
  const bool is_struct = made.combiner == MPI_COMBINER_STRUCT;
  const bool repeats = made.combiner == MPI_COMBINER_CONTIGUOUS ||
                       made.combiner == MPI_COMBINER_DUP || made.combiner == MPI_COMBINER_RESIZED;
  if (made.large_counts != 0 || !(is_vector || is_struct || repeats)) return false;

  std::vector<int> integers(static_cast<std::size_t>(made.integers));
  std::vector<MPI_Aint> addresses(static_cast<std::size_t>(made.addresses));
  std::vector<MPI_Datatype> parts(static_cast<std::size_t>(made.types));
  PMPI_Type_get_contents(type, static_cast<int>(integers.size()),
                         static_cast<int>(addresses.size()), static_cast<int>(parts.size()),
                         integers.data(), addresses.data(), parts.data());
  // A vector's integers are its count, block length and stride; a struct's its count and lengths.
  bool in_order = !is_vector || integers[0] == 1 || integers[1] == integers[2];
  std::ptrdiff_t end = measure(type).offset;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const layout member = measure(parts[index]);
    in_order = in_order && member.is_contiguous && is_in_order(parts[index]);
    if (is_struct) {
      in_order = in_order && addresses[index] + member.offset == end;
      end += integers[index + 1] * member.extent;
    }
    if (!envelope(parts[index]).is_predefined()) PMPI_Type_free(&parts[index]);
  }
  return in_order;
}

std::optional<reduction> reduction_of(MPI_Op op) {
  using enum reduction;
  if (op == MPI_SUM) return sum;
  if (op == MPI_MAX) return max;
  if (op == MPI_MIN) return min;
  if (op == MPI_PROD) return prod;
  if (op == MPI_LAND) return logical_and;
  if (op == MPI_LOR) return logical_or;
  if (op == MPI_LXOR) return logical_xor;
  if (op == MPI_BAND) return bit_and;
  if (op == MPI_BOR) return bit_or;
  if (op == MPI_BXOR) return bit_xor;
  if (op == MPI_MINLOC) return argmin;
  if (op == MPI_MAXLOC) return argmax;
  if (op == MPI_OP_NULL || op == MPI_Op{} || op == MPI_REPLACE || op == MPI_NO_OP)
    return std::nullopt;
  return none;
}

}  // namespace coll::mpi
