#pragma once

#include <cstddef>
#include <source_location>
#include <string_view>
#include <type_traits>

#include "arguments.hpp"
#include "collective_call.hpp"
#include "p2p_message.hpp"

// The path from a point-to-point function to its executor.
namespace coll::detail {

enum transfer_side : bool { sending, receiving };

/// Its hash is the type's alone, so that a send has that of its receive.
template <transfer_side Side, class T>
inline constexpr call_kind transfer_kind = [] {
  call_kind kind = hashed({.type = type_name<T>, .element_size = sizeof(T)});
  kind.collective = Side == sending ? "send" : "recv";
  kind.counted = counting::tagged;
  kind.clear_padding = padding_clearer<T>;
  return kind;
}();

template <transfer_side Side, class GivenT, class Data, class Executor>
p2p_message make_message(const Executor& on, std::remove_reference_t<Data>& data, int peer, int tag,
                         std::source_location where) {
  constexpr bool writes = Side == receiving;
  auto&& range = detail::as_range<Executor, Data, writes>(data);
  using given = range_for<Data, decltype(range)>;
  using T = element_of<given>;
  arguments::side side;
  if constexpr (check_reachable<Executor, given>()) {
    if constexpr (check_element<GivenT, T>()) {
      if constexpr (writes) {
        static_cast<void>(check_output<Executor, given>());
      } else {
        static_cast<void>(check_lasting<Executor, given>());
      }
      detail::describe_side(on, range, side);
    }
  }
  return detail::make_transfer(transfer_kind<Side, T>, side.data, side.size, peer, tag, where);
}

template <class Executor>
consteval bool check_matches() {
  static_assert(
      !Executor::on_device,
      "coll: a receive on a GPU must name its sender, tag and size; wildcards, recv_up_to "
      "and probe work only on the host");
  return !Executor::on_device;
}

}  // namespace coll::detail
