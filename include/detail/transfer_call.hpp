#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string_view>
#include <type_traits>

#include "arguments.hpp"
#include "collective_call.hpp"
#include "parcel.hpp"

// The path from a point-to-point function to its executor.
namespace coll::detail {

struct sending {
  static constexpr std::string_view name = "send";
  static constexpr bool writes = false;
};

struct receiving {
  static constexpr std::string_view name = "recv";
  static constexpr bool writes = true;
};

/// Its hash is the type's alone, so that a send has that of its receive.
template <class Direction, class T>
inline constexpr call_kind transfer_kind = [] {
  call_kind kind = hashed({.family = type_family<T>(), .element_size = sizeof(T)});
  kind.collective = Direction::name;
  kind.counted = counting::tagged;
  return kind;
}();

template <class Direction, class GivenT, class Data, class Executor>
parcel wrap_parcel(const Executor& on, std::remove_reference_t<Data>& data, int peer, int tag,
                   std::source_location where) {
  auto&& range = detail::as_range<Executor, Data, Direction::writes>(data);
  using given = range_for<Data, decltype(range)>;
  using T = element_of<given>;
  arguments::side side;
  if constexpr (check_reachable<Executor, given>()) {
    if constexpr (check_element<GivenT, T>()) {
      if constexpr (Direction::writes) {
        static_cast<void>(check_output<Executor, given>());
      } else {
        static_cast<void>(check_lasting<Executor, given>());
      }
      detail::describe_side(on, range, side);
    }
  }
  return {{.kind = &transfer_kind<Direction, T>,
           .count = side.size,
           .digest = static_cast<std::uint32_t>(tag),
           .root = peer,
           .line = where.line(),
           .file = where.file_name()},
          side.data};
}

}  // namespace coll::detail
