#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "../call/call_form.hpp"
#include "../host/executor.hpp"
#include "collective_kernel.cuh"
#include "runtime.cuh"

// The line between what is compiled for each device call, which is its policy and its kernel, and
// the launcher, which needs no types.
namespace coll::detail::device {

/// All that a collective's kernel is launched with, apart from its operator.
struct kernel_launch {
  launch_shape shape;
  const kernel_context& context;
  const kernel_call& made;
  const kernel_schedule& schedule;
};

struct device_form {
  const call_form& form;
  plan (*plan_for)(const call_shape&);
  void (*policy)(verbs<step_sink>&);
  std::size_t element;  ///< Bytes that a slice must not split.
  bool may_use_lines;
  bool averages = false;
  bool scales = false;
  void (*launch)(const kernel_launch&, const void* op) = nullptr;
};

template <class T, class Op>
constexpr void check_types() {
  static_assert(std::is_class_v<Op>,
                "coll: on the device an operator must be a struct, not a function pointer");
  static_assert(!one_of<element<T, Op>, long double, complex_parts<long double>>,
                "coll: a GPU has no long double");
  static_assert(alignof(T) <= slot_alignment,
                "coll: on the device an element type may be aligned to at most 128 bytes");
}

template <class T, class Op>
void launch_collective(const kernel_launch& with, const void* op) {
  check_types<T, Op>();
  device::launch<collective_kernel<T, Op>>(with.shape, with.context, with.made, with.schedule,
                                           *static_cast<const Op*>(op));
}

/// What a collective's kernel holds, and the operator that it is compiled for.
template <class Collective, class T>
using moved_by = std::conditional_t<Collective::rules.reduces(), T, std::byte>;
template <class Op>
using callable_of = std::remove_const_t<unwrapped<Op>>;
template <class Collective, class T, class Op>
using element_in = element<operand_of<moved_by<Collective, T>, Op>, callable_of<Op>>;

template <class Collective, class Algo, class T, class Op>
constexpr device_form make_form(void (*launch)(const kernel_launch&, const void*)) {
  using policy = typename Collective::template policy<Algo>;
  return {form_of<Collective, Algo, T, Op>,
          &plan_of<policy>,
          &detail::run_policy<policy>,
          sizeof(moved_by<Collective, T>),
          fits_lines(sizeof(element_in<Collective, T, Op>)),
          std::same_as<callable_of<Op>, avg>,
          scales_input<callable_of<Op>>,
          launch};
}

template <class Collective, class Algo, class T, class Op>
inline constexpr device_form device_form_of = make_form<Collective, Algo, T, Op>(
    &launch_collective<element_in<Collective, T, Op>, callable_of<Op>>);

}  // namespace coll::detail::device
