#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include <coll/collectives.hpp>

#include "names.hpp"

// The C++ types that the table's names stand for, on the host and on the device alike.
namespace coll::compiled {

struct logical_xor {
  static constexpr std::string_view name = "logical_xor";
  static constexpr bool commutative = true;

  template <class T>
  constexpr T operator()(const T& a, const T& b) const {
    return static_cast<T>((a != T{}) != (b != T{}));
  }
};

/// In the order of `collective`.
using call_types =
    std::tuple<detail::all_reduce_call, detail::reduce_call, detail::reduce_scatter_call,
               detail::reduce_scatter_v_call, detail::inclusive_scan_call,
               detail::exclusive_scan_call, detail::exclusive_scan_call, detail::broadcast_call,
               detail::all_gather_call, detail::all_gather_v_call, detail::gather_call,
               detail::gather_v_call, detail::scatter_call, detail::scatter_v_call,
               detail::all_to_all_call, detail::all_to_all_v_call, detail::barrier_call>;

/// In the order of `element`.
using element_types =
    std::tuple<std::byte, bool, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
               std::int32_t, std::uint32_t, std::int64_t, std::uint64_t, __nv_fp8_e4m3,
               __nv_fp8_e5m2, float16, bfloat16, float, double, long double, std::complex<float>,
               std::complex<double>, std::complex<long double>, indexed<std::int16_t, std::int32_t>,
               indexed<std::int32_t, std::int32_t>, indexed<std::int64_t, std::int32_t>,
               indexed<float, std::int32_t>, indexed<double, std::int32_t>,
               indexed<long double, std::int32_t>, indexed<float, float>, indexed<double, double>,
               indexed<std::int64_t>, indexed<float>, indexed<double>>;

/// In the order of `reduction`. The last, `scaled_sum`, has a type for each element type.
using operator_types =
    std::tuple<detail::no_operator, sum, prod, coll::min, coll::max, avg, bit_and, bit_or, bit_xor,
               logical_and, logical_or, logical_xor, argmin, argmax>;

static_assert(std::tuple_size_v<call_types> == collectives);
static_assert(std::tuple_size_v<element_types> == elements);
static_assert(std::tuple_size_v<operator_types> == index_of(reduction::scaled_sum));

template <collective Call>
using call_type = std::tuple_element_t<index_of(Call), call_types>;
template <element Type>
using element_type = std::tuple_element_t<index_of(Type), element_types>;
template <reduction Op>
using operator_type = std::tuple_element_t<index_of(Op), operator_types>;

/// The forms of one element type and operator, by `collective`. Those that do not apply are null.
template <class Form>
using form_row = std::array<const Form*, collectives>;

/// Every call of one element type.
template <class Form>
struct typed_calls {
  [[nodiscard]] const Form* find(collective call, reduction op) const {
    const form_row<Form>* const row = rows[index_of(op)];
    return row == nullptr ? nullptr : (*row)[index_of(call)];
  }

  std::array<const form_row<Form>*, reductions> rows{};
  const detail::call_kind* send = nullptr;
  const detail::call_kind* receive = nullptr;
};

}  // namespace coll::compiled
