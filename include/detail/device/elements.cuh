#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "../operator_traits.hpp"
#include "../types.hpp"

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
struct native {
  using type = T;
};
template <>
struct native<float16> {
  using type = __half;
};
template <>
struct native<bfloat16> {
  using type = __nv_bfloat16;
};
template <>
struct native<std::byte> {
  using type = unsigned char;
};
template <complex_number T>
struct native<T> {
  using type = complex_parts<typename T::value_type>;
};

/// The type that a kernel sees: the user's own, or for a built-in operator one with the same bits
/// that the device has instructions for.
template <class T, class Op>
using element = std::conditional_t<built_in<Op>, typename native<T>::type, T>;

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
  } else {
    return value / by;
  }
}

/// What one thread moves with one instruction.
template <class T>
struct alignas(16) pack {
  static constexpr int lanes = 16 / sizeof(T);
  T values[lanes];
};

template <class T>
concept packable = 16 % sizeof(T) == 0 && std::is_trivially_default_constructible_v<T> &&
                   std::is_copy_assignable_v<T>;

}  // namespace coll::detail::device
