#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <concepts>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "../reduce/element_types.hpp"
#include "../reduce/operator_traits.hpp"
#include "../schedule/collective_rules.hpp"

// How kernels hold elements, and apply operators to them.
namespace coll::detail::device {

/// nvcc never fuses these with an addition. It might fuse a plain product in one loop and not in
/// another, and ranks would then differ.
__device__ inline float rounded_product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double rounded_product(double a, double b) { return __dmul_rn(a, b); }

/// std::complex has no device code.
template <class Real>
struct alignas(Real) complex_parts {
  Real real;
  Real imag;

  __device__ friend complex_parts operator+(complex_parts a, complex_parts b) {
    return {a.real + b.real, a.imag + b.imag};
  }
  __device__ friend complex_parts operator*(complex_parts a, complex_parts b) {
    return {rounded_product(a.real, b.real) - rounded_product(a.imag, b.imag),
            rounded_product(a.real, b.imag) + rounded_product(a.imag, b.real)};
  }
  __device__ friend complex_parts operator/(complex_parts a, int by) {
    return {a.real / static_cast<Real>(by), a.imag / static_cast<Real>(by)};
  }
};

template <class T>
struct native : std::type_identity<T> {};
template <>
struct native<float16> : std::type_identity<__half> {};
template <>
struct native<bfloat16> : std::type_identity<__nv_bfloat16> {};
template <>
struct native<std::byte> : std::type_identity<unsigned char> {};
template <complex_number T>
struct native<T> : std::type_identity<complex_parts<typename T::value_type>> {};

template <class T, class Op>
struct seen_by_kernel : std::conditional_t<built_in<Op>, native<T>, std::type_identity<T>> {};
/// These give the same bits with and without a sign, so one kernel serves both.
template <std::signed_integral T, one_of<sum, prod, bit_and, bit_or, bit_xor> Op>
struct seen_by_kernel<T, Op> : std::make_unsigned<T> {};

/// The type that a kernel sees: the user's own, or for a built-in operator one with the same bits
/// that the device has instructions for.
template <class T, class Op>
using element = typename seen_by_kernel<T, Op>::type;

template <class Op>
inline constexpr bool reduces_on_device = !std::same_as<Op, no_operator>;

/// NCCL's pre-multiplied sum: each rank's input is multiplied by that rank's own factor.
template <class T>
struct scaled_sum {
  static constexpr std::string_view name = "scaled sum";
  static constexpr bool commutative = true;

  __device__ void load_factor() {
    if (factor_on_device != nullptr) factor = *factor_on_device;
  }

  template <class Wide>
  __device__ Wide operator()(Wide a, Wide b) const {
    return static_cast<Wide>(a + b);
  }

  T factor;
  const T* factor_on_device;  ///< If not null, it is read when the kernel starts.
};

template <std::signed_integral T, class Factor>
struct seen_by_kernel<T, scaled_sum<Factor>> : std::make_unsigned<T> {};

template <class Op>
inline constexpr bool scales_input = false;
template <class T>
inline constexpr bool scales_input<scaled_sum<T>> = true;

/// The type that a kernel applies an operator to.
template <class T, class Op>
using wide = accumulator<T, std::conditional_t<scales_input<Op>, sum, Op>>;

/// The only place where a kernel calls an operator. It is `__device__` alone, so that a host-only
/// operator is an error here; from `__host__ __device__` code nvcc would silently drop the call.
/// For the same reason a struct's own `+` or `<` is not reached through the built-in operators.
template <class T, class Op>
__device__ T apply(Op& op, const T& a, const T& b) {
  if constexpr (!built_in<Op> || std::is_arithmetic_v<T>) {
    return static_cast<T>(op(a, b));  // If nvcc stops here, mark the operator COLL_HOST_DEVICE.
  } else if constexpr (one_of<Op, sum, avg>) {
    return static_cast<T>(a + b);
  } else if constexpr (std::same_as<Op, prod>) {
    return static_cast<T>(a * b);
  } else if constexpr (std::same_as<Op, min>) {
    return b < a ? b : a;
  } else if constexpr (std::same_as<Op, max>) {
    return a < b ? b : a;
  } else if constexpr (std::same_as<Op, bit_and>) {
    return static_cast<T>(a & b);
  } else if constexpr (std::same_as<Op, bit_or>) {
    return static_cast<T>(a | b);
  } else if constexpr (std::same_as<Op, bit_xor>) {
    return static_cast<T>(a ^ b);
  } else {
    return static_cast<T>(op(static_cast<bool>(a), static_cast<bool>(b)));
  }
}

template <class T>
__device__ T divided(const T& value, int by) {
  if constexpr (std::floating_point<T>) {
    return value / static_cast<T>(by);
  } else if constexpr (std::integral<T>) {  // For ncclAvg, which truncates.
    return static_cast<T>(value / static_cast<std::common_type_t<T, int>>(by));
  } else if constexpr (!complex_shaped<T>) {
    return value / by;
  } else if constexpr (divides_itself<T>) {
    return static_cast<T>(value / static_cast<typename T::value_type>(by));
  } else {
    return detail::bit_cast<T>(detail::bit_cast<complex_parts<typename T::value_type>>(value) / by);
  }
}

/// Replaces a value whose type may have no assignment, or no device constructors.
template <class T>
__device__ void overwrite(T& target, const T& value) {
  if constexpr (std::is_trivially_copy_assignable_v<T>) {
    target = value;
  } else {
    memcpy(static_cast<void*>(&target), static_cast<const void*>(&value), sizeof(T));
  }
}

/// An element as an operand. A scaled one is rounded to T, as it is if a peer gets it in a message.
template <class T, class Op>
__device__ wide<T, Op> widened(const Op& op, const T& value, bool is_input) {
  using result = wide<T, Op>;
  if constexpr (scales_input<Op>) {
    const auto given = static_cast<result>(value);
    const auto factor = static_cast<result>(op.factor);
    if constexpr (std::floating_point<result>) {
      return is_input ? static_cast<result>(static_cast<T>(rounded_product(given, factor))) : given;
    } else {
      return is_input ? static_cast<result>(given * factor) : given;
    }
  } else {
    return static_cast<result>(value);
  }
}

template <class T, class Op>
__device__ T narrowed(const wide<T, Op>& value, int divisor) {
  if constexpr (std::same_as<Op, avg>) {
    return static_cast<T>(device::divided(value, divisor));
  } else {
    return static_cast<T>(value);
  }
}

/// Room for values of a type that may have no default constructor. It is zeroed, since ptxas keeps
/// a register for the whole kernel if some path leaves it unset.
template <class T, unsigned Count>
union raw_array {
  __device__ raw_array() { memset(static_cast<void*>(this), 0, sizeof(raw_array)); }
  T values[Count];
};

/// One thread's fold of the elements in `Bytes` bytes, which it holds in registers. Only the first
/// `used` bytes hold elements, and the operator never sees the rest.
template <class T, class Op, unsigned Bytes>
class running_fold {
 public:
  __device__ void start(const Op& op, const void* bits, bool is_input) {
    const elements next = unpack(bits);
    COLL_DETAIL_UNROLLED
    for (unsigned k = 0; k < lanes; ++k)
      device::overwrite(held_.values[k], device::widened<T>(op, next.values[k], is_input));
  }

  __device__ void add(Op& op, const void* bits, bool is_input, unsigned used = Bytes) {
    const elements next = unpack(bits);
    COLL_DETAIL_UNROLLED
    for (unsigned k = 0; k < lanes; ++k) {
      if (!built_in<Op> && k * sizeof(T) >= used) break;
      const auto operand = device::widened<T>(op, next.values[k], is_input);
      device::overwrite(held_.values[k], device::apply(op, held_.values[k], operand));
    }
  }

  __device__ void finish(void* bits, int divisor) const {
    elements result;
    COLL_DETAIL_UNROLLED
    for (unsigned k = 0; k < lanes; ++k)
      device::overwrite(result.values[k], device::narrowed<T, Op>(held_.values[k], divisor));
    memcpy(bits, &result, Bytes);
  }

 private:
  static constexpr unsigned lanes = Bytes / sizeof(T);
  using elements = raw_array<T, lanes>;

  __device__ static elements unpack(const void* bits) {
    elements each;
    memcpy(static_cast<void*>(&each), bits, Bytes);
    return each;
  }

  raw_array<wide<T, Op>, lanes> held_;
};

}  // namespace coll::detail::device
