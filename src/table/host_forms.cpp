#include "host_forms.hpp"

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "host_calls.hpp"
#include "types.hpp"

namespace coll::compiled {
namespace {

using host_calls = typed_calls<detail::host_form>;

template <class T, reduction Op>
constexpr host_row reducing = reducing_row<T, operator_type<Op>>();
template <class T>
constexpr host_row moving = moving_row<T>();

template <class T, reduction... Ops>
constexpr host_calls calls_with() {
  host_calls all{{&moving<T>},
                 &detail::transfer_kind<detail::sending, T>,
                 &detail::transfer_kind<detail::receiving, T>};
  ((all.rows[index_of(Ops)] = &reducing<T, Ops>), ...);
  return all;
}

/// Which operators each type has.
template <element Type>
constexpr host_calls calls_of() {
  using T = element_type<Type>;
  using enum reduction;
  if constexpr (Type == element::byte) {
    return calls_with<T, bit_and, bit_or, bit_xor>();
  } else if constexpr (Type <= element::uint64) {
    return calls_with<T, sum, prod, min, max, bit_and, bit_or, bit_xor, logical_and, logical_or,
                      logical_xor>();
  } else if constexpr (Type <= element::float8_e5m2) {
    return {};
  } else if constexpr (Type <= element::long_double) {
    return calls_with<T, sum, prod, min, max, avg>();
  } else if constexpr (Type <= element::complex_long_double) {
    return calls_with<T, sum, prod, avg>();
  } else {
    return calls_with<T, argmin, argmax>();
  }
}

constexpr auto host_table = []<std::size_t... Types>(std::index_sequence<Types...>) {
  return std::array{calls_of<static_cast<element>(Types)>()...};
}(std::make_index_sequence<elements>());

template <class... Calls>
constexpr auto call_names(const std::tuple<Calls...>* /*list*/) {
  return std::array{Calls::rules.name...};
}

template <class... Ops>
constexpr auto operator_names(const std::tuple<Ops...>* /*list*/) {
  return std::array<std::string_view, reductions>{Ops::name...};
}

}  // namespace

const detail::host_form* find_host_form(collective call, element type, reduction op) {
  return host_table[index_of(type)].find(call, op);
}

const detail::call_kind* find_transfer(bool sends, element type) {
  return sends ? host_table[index_of(type)].send : host_table[index_of(type)].receive;
}

std::string_view name_of(collective call) {
  static constexpr auto names = call_names(static_cast<const call_types*>(nullptr));
  return names[index_of(call)];
}

std::string_view name_of(element type) {
  const detail::call_kind* const kind = find_transfer(true, type);
  return kind == nullptr ? "" : kind->type;
}

std::string_view name_of(reduction op) {
  static constexpr auto names = operator_names(static_cast<const operator_types*>(nullptr));
  return names[index_of(op)];
}

}  // namespace coll::compiled
