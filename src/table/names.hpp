#pragma once

#include <cstddef>
#include <cstdint>

// The three indices of the table of compiled calls. It serves the libraries that name a call's
// collective, element type and operator at run time.
namespace coll::compiled {

enum class collective : std::uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  reduce_scatter_v,
  inclusive_scan,
  exclusive_scan,
  exclusive_scan_without_init,  ///< As MPI's: rank 0's output is not written.
  broadcast,
  all_gather,
  all_gather_v,
  gather,
  gather_v,
  scatter,
  scatter_v,
  all_to_all,
  all_to_all_v,
  barrier,
};

enum class element : std::uint8_t {
  byte,
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float8_e4m3,  ///< On the device only, as is the next.
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  long_double,
  complex64,
  complex128,
  complex_long_double,
  // coll::indexed, with a 32-bit integer as the index.
  indexed_int16,
  indexed_int32,
  indexed_int64,
  indexed_float32,
  indexed_float64,
  indexed_long_double,
  // coll::indexed, with an index of the value's own type, as Fortran has it.
  float32_pair,
  float64_pair,
  // coll::indexed, with its default index of 64 bits.
  long_indexed_int64,
  long_indexed_float32,
  long_indexed_float64,
};

enum class reduction : std::uint8_t {
  none,  ///< For a collective that only moves data.
  sum,
  prod,
  min,
  max,
  avg,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
  logical_xor,
  argmin,
  argmax,
  scaled_sum,  ///< On the device only.
};

template <class Name>
constexpr std::size_t index_of(Name name) {
  return static_cast<std::size_t>(name);
}

inline constexpr std::size_t collectives = index_of(collective::barrier) + 1;
inline constexpr std::size_t elements = index_of(element::long_indexed_float64) + 1;
inline constexpr std::size_t reductions = index_of(reduction::scaled_sum) + 1;

constexpr bool reduces(collective call) { return call < collective::broadcast; }

}  // namespace coll::compiled
