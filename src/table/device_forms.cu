#include "device_forms.cuh"

#include <array>
#include <cstring>

#include "types.hpp"

namespace coll::compiled {
namespace {

namespace device = detail::device;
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

template <class Call, class T, class Op>
constexpr device_form scalable_form = device::make_form<Call, automatic, T, Op>(
    &launch_with_scale<device::element_in<Call, T, Op>, Op>);

template <class T, class Op, collective... Calls>
constexpr form_row<device_form> device_row() {
  form_row<device_form> row{};
  ((row[index_of(Calls)] = &scalable_form<call_type<Calls>, T, Op>), ...);
  return row;
}

template <class T, class Op>
constexpr form_row<device_form> reducing_on_device =
    device_row<T, Op, collective::all_reduce, collective::reduce, collective::reduce_scatter>();

template <class T>
constexpr form_row<device_form> moving_on_device =
    device_row<T, detail::no_operator, collective::broadcast, collective::all_gather,
               collective::all_to_all, collective::gather, collective::scatter>();

template <element Type, reduction... Ops>
constexpr typed_calls<device_form> device_calls() {
  using T = typename device::native<element_type<Type>>::type;
  typed_calls<device_form> all;
  all.rows[index_of(reduction::none)] = &moving_on_device<T>;
  ((all.rows[index_of(Ops)] = &reducing_on_device<T, operator_type<Ops>>), ...);
  all.rows[index_of(reduction::scaled_sum)] =
      &reducing_on_device<T, device::scaled_sum<device::element<T, sum>>>;
  all.send = &detail::transfer_kind<detail::sending, T>;
  all.receive = &detail::transfer_kind<detail::receiving, T>;
  return all;
}

template <element... Types>
constexpr std::array<typed_calls<device_form>, elements> device_table_of() {
  std::array<typed_calls<device_form>, elements> all{};
  ((all[index_of(Types)] = device_calls<Types, reduction::sum, reduction::prod, reduction::min,
                                        reduction::max, reduction::avg>()),
   ...);
  return all;
}

constexpr auto device_table =
    device_table_of<element::int8, element::uint8, element::int32, element::uint32, element::int64,
                    element::uint64, element::float8_e4m3, element::float8_e5m2, element::float16,
                    element::bfloat16, element::float32, element::float64>();

}  // namespace

const device_form* find_device_form(collective call, element type, reduction op) {
  return device_table[index_of(type)].find(call, op);
}

const detail::call_kind* find_device_transfer(bool sends, element type) {
  return sends ? device_table[index_of(type)].send : device_table[index_of(type)].receive;
}

}  // namespace coll::compiled
