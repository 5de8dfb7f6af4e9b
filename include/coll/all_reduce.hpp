#pragma once

#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/all_reduce.hpp"

namespace coll {

/// Gives every rank `out[i] = op(in[i] of rank 0, in[i] of rank 1, ...)`. The buffers are of one
/// size, and either the same or apart.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> all_reduce(On&& on, In&& in, Out&& out, Op op = {},
                                 std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::all_reduce_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// The same in place.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer InOut>
  requires detail::may_be_operator<Op>
detail::result_on<On> all_reduce(On&& on, InOut&& data, Op op = {},
                                 std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::all_reduce_call, T, Algo, InOut, InOut>(
      detail::access::executor(on), data, data, op, {}, where);
}

/// The same for one value.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
[[nodiscard]] std::remove_cv_t<Value> all_reduce(
    On&& on, const Value& value, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::all_reduce_call, T, Algo>(detail::access::executor(on), value,
                                                              op, {}, where);
}

}  // namespace coll
