#include "device_forms.cuh"

#include <array>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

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

/// A call on `T` and `Op` that the kernel of `Held` and `Applied` carries out.
template <class Call, class T, class Op, class Held, class Applied>
constexpr device_form scalable_form = device::make_form<Call, automatic, T, Op>(
    &launch_with_scale<device::element_in<Call, Held, Applied>, Applied>);

template <class T, class Op, class Held, class Applied, collective... Calls>
constexpr form_row<device_form> device_row() {
  form_row<device_form> row{};
  ((row[index_of(Calls)] = &scalable_form<call_type<Calls>, T, Op, Held, Applied>), ...);
  return row;
}

template <class T, class Op, class Held = T, class Applied = Op>
constexpr form_row<device_form> reducing_on_device =
    device_row<T, Op, Held, Applied, collective::all_reduce, collective::reduce,
               collective::reduce_scatter, collective::reduce_scatter_v>();

template <class T>
constexpr form_row<device_form> moving_on_device =
    device_row<T, detail::no_operator, T, detail::no_operator, collective::broadcast,
               collective::all_gather, collective::all_gather_v, collective::all_to_all,
               collective::all_to_all_v, collective::gather, collective::scatter>();

/// Which operators each type has. A kernel takes seconds to compile, so only NCCL's types have
/// their own. The rest use a kernel that gives the same bits.
template <element Type>
constexpr typed_calls<device_form> device_calls() {
  using T = std::conditional_t<detail::complex_number<element_type<Type>>, element_type<Type>,
                               typename device::native<element_type<Type>>::type>;
  using byte = std::uint8_t;
  typed_calls<device_form> all{{&moving_on_device<T>},
                               &detail::transfer_kind<detail::sending, T>,
                               &detail::transfer_kind<detail::receiving, T>};
  const auto add = [&](reduction op, const form_row<device_form>& row) {
    all.rows[index_of(op)] = &row;
  };
  if constexpr (std::integral<T>) {
    add(reduction::bit_and, reducing_on_device<T, bit_and, byte>);
    add(reduction::bit_or, reducing_on_device<T, bit_or, byte>);
    add(reduction::bit_xor, reducing_on_device<T, bit_xor, byte>);
  }
  if constexpr (Type == element::boolean) {
    add(reduction::sum, reducing_on_device<T, sum, byte, coll::max>);
    add(reduction::prod, reducing_on_device<T, prod, byte, coll::min>);
    add(reduction::min, reducing_on_device<T, coll::min, byte>);
    add(reduction::max, reducing_on_device<T, coll::max, byte>);
  } else if constexpr (detail::complex_number<T>) {
    add(reduction::sum, reducing_on_device<T, sum, typename T::value_type>);
    add(reduction::avg, reducing_on_device<T, avg, typename T::value_type>);
  } else if constexpr (Type != element::int16 && Type != element::uint16) {
    add(reduction::sum, reducing_on_device<T, sum>);
    add(reduction::prod, reducing_on_device<T, prod>);
    add(reduction::min, reducing_on_device<T, coll::min>);
    add(reduction::max, reducing_on_device<T, coll::max>);
    add(reduction::avg, reducing_on_device<T, avg>);
    add(reduction::scaled_sum, reducing_on_device<T, device::scaled_sum<device::element<T, sum>>>);
  }
  return all;
}

template <element... Types>
constexpr std::array<typed_calls<device_form>, elements> device_table_of() {
  std::array<typed_calls<device_form>, elements> all{};
  ((all[index_of(Types)] = device_calls<Types>()), ...);
  return all;
}

constexpr auto device_table =
    device_table_of<element::boolean, element::int8, element::uint8, element::int16,
                    element::uint16, element::int32, element::uint32, element::int64,
                    element::uint64, element::float8_e4m3, element::float8_e5m2, element::float16,
                    element::bfloat16, element::float32, element::float64, element::complex64,
                    element::complex128>();

}  // namespace

const device_form* find_device_form(collective call, element type, reduction op) {
  return device_table[index_of(type)].find(call, op);
}

const detail::call_kind* find_device_transfer(bool sends, element type) {
  return sends ? device_table[index_of(type)].send : device_table[index_of(type)].receive;
}

}  // namespace coll::compiled
