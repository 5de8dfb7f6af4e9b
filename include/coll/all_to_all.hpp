#pragma once

#include <source_location>

#include "communicator.hpp"
#include "counted.hpp"
#include "policies/all_to_all.hpp"

namespace coll {

/// Sends block j of `in` to rank j, and receives block j of `out` from it. The buffers are of one
/// size, a multiple of the ranks, and either the same or apart.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all(On&& on, In&& in, Out&& out,
                                 std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {}, where);
}

/// The same for blocks of any lengths. Each sender and its receiver must agree.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all_v(On&& on, In&& in, const detail::sizes& send_counts, Out&& out,
                                   const detail::sizes& recv_counts,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, {send_counts.blocks(), recv_counts.blocks()}, where);
}

/// The same for blocks that start at the displacements.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In, detail::buffer Out>
detail::result_on<On> all_to_all_v(On&& on, In&& in, const detail::sizes& send_counts,
                                   const detail::sizes& send_displacements, Out&& out,
                                   const detail::sizes& recv_counts,
                                   const detail::sizes& recv_displacements,
                                   std::source_location where = std::source_location::current()) {
  return detail::moving_call<detail::all_to_all_v_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out,
      {send_counts.blocks_at(send_displacements), recv_counts.blocks_at(recv_displacements)},
      where);
}

/// The same, finding the counts to receive itself. It is two calls.
template <class T = detail::deduced, class Algo = detail::deduced, detail::execution_place On,
          detail::buffer In>
[[nodiscard]] counted<detail::element_of<In>> all_to_all_v(
    On&& on, In&& in, const detail::sizes& send_counts,
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  detail::check_send_counts(executor, send_counts.view(), std::ranges::size(in), where);
  return detail::counting_call<detail::all_to_all_call, detail::all_to_all_v_call, T, Algo>(
      executor, in, send_counts.view(), {.input = send_counts.blocks()}, where);
}

}  // namespace coll
