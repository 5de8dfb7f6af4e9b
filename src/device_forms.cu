#include "device_forms.cuh"

#include <concepts>
#include <cstring>

#include <coll/collectives.hpp>

namespace coll::compiled {
namespace {

using namespace detail;
using device::device_form;

template <class T, class Op>
void launch_with_scale(const device::kernel_launch& with, const void* op) {
  Op typed{};
  if constexpr (device::scales_input<Op>) {
    const scale& given = *static_cast<const scale*>(op);
    std::memcpy(static_cast<void*>(&typed.factor), &given.bits, sizeof(T));
    typed.factor_on_device = static_cast<const T*>(given.on_device);
  }
  device::launch_collective<T, Op>(with, &typed);
}

template <class Collective, class T, class Op>
constexpr device_form form_for() {
  return device::make_form<Collective, automatic, T, Op>(
      &launch_with_scale<device::element_in<Collective, T, Op>, Op>);
}

template <class T, class Op>
constexpr std::array<device_form, reductions> reducing() {
  return {form_for<all_reduce_call, T, Op>(), form_for<reduce_call, T, Op>(),
          form_for<reduce_scatter_call, T, Op>()};
}

template <class T>
constexpr typed_forms forms_of() {
  return {
      {reducing<T, sum>(), reducing<T, prod>(), reducing<T, coll::max>(), reducing<T, coll::min>(),
       reducing<T, avg>(), reducing<T, device::scaled_sum<device::element<T, sum>>>()},
      {form_for<broadcast_call, T, no_operator>(), form_for<all_gather_call, T, no_operator>(),
       form_for<all_to_all_call, T, no_operator>(), form_for<gather_call, T, no_operator>(),
       form_for<scatter_call, T, no_operator>()},
      &transfer_kind<sending, T>,
      &transfer_kind<receiving, T>};
}

}  // namespace

constinit const std::array<typed_forms, 12> device_forms{
    forms_of<std::int8_t>(),   forms_of<std::uint8_t>(),  forms_of<std::int32_t>(),
    forms_of<std::uint32_t>(), forms_of<std::int64_t>(),  forms_of<std::uint64_t>(),
    forms_of<__half>(),        forms_of<float>(),         forms_of<double>(),
    forms_of<__nv_bfloat16>(), forms_of<__nv_fp8_e4m3>(), forms_of<__nv_fp8_e5m2>()};

}  // namespace coll::compiled
