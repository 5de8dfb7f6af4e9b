#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string_view>
#include <type_traits>

#include "arguments.hpp"
#include "buffers.hpp"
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

inline void check_parcels(const call_state& state, const parcel& outgoing, const parcel& incoming) {
  state.throw_if_failed();
  for (const parcel* each : {&outgoing, &incoming}) {
    if (!*each) continue;
    if (each->peer() < 0 || each->peer() >= state.facts().size) {
      state.refuse(errc::invalid_argument,
                   concat("passed peer ", each->peer(), "; the ranks are 0 to ",
                          state.facts().size - 1, ", and coll::no_rank is ", no_rank),
                   each->made);
    }
    if (each->data == nullptr && each->bytes() != 0) {
      state.refuse(errc::invalid_argument, "passed a null buffer that is not empty", each->made);
    }
  }
  if (outgoing && incoming &&
      overlap(outgoing.data, outgoing.bytes(), incoming.data, incoming.bytes())) {
    state.refuse(errc::invalid_argument,
                 "passed send_recv an input and an output that overlap; they must be apart",
                 incoming.made);
  }
}

template <class Executor>
typename Executor::result exchange_call(const Executor& on, const parcel& outgoing,
                                        const parcel& incoming) {
  check_parcels(on.state(), outgoing, incoming);
  return on.exchange(outgoing, incoming);
}

}  // namespace coll::detail
