#pragma once

#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>

#include "../detail/reduction_call.hpp"
#include "communicator.hpp"
#include "operators.hpp"
#include "policies/all_reduce.hpp"

namespace coll {
namespace detail {

struct all_reduce_call {
  static constexpr std::string_view name = "all_reduce";

  template <class Algo>
  using policy = all_reduce_policy<Algo>;

  static constexpr choice choose(const call_shape& shape) { return choose_all_reduce(shape); }

  template <class T>
  static void check(const call_state& state, std::span<const T> in, std::span<T> out) {
    detail::check_matching(state, in, out);
  }
};

}  // namespace detail

/// Gives every rank `out[i] = op(in[i] of rank 0, in[i] of rank 1, ...)`. The buffers are of one
/// size, and either the same or apart.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
void all_reduce(On&& on, In&& in, Out&& out, Op op = {},
                std::source_location where = std::source_location::current()) {
  detail::reduction_call<detail::all_reduce_call, T, Algo, Out>(detail::access::executor(on), in,
                                                                out, op, where);
}

/// The same in place.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer InOut>
  requires detail::may_be_operator<Op>
void all_reduce(On&& on, InOut&& data, Op op = {},
                std::source_location where = std::source_location::current()) {
  detail::reduction_call<detail::all_reduce_call, T, Algo, InOut>(detail::access::executor(on),
                                                                  data, data, op, where);
}

/// The same for one value, on the host.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, class Value>
  requires(!detail::buffer<const Value> && !detail::buffer<Value>)
[[nodiscard]] std::remove_cv_t<Value> all_reduce(
    On&& on, const Value& value, Op op = {},
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  static_assert(!decltype(executor)::on_device,
                "coll: the form that returns a value runs only on the host");
  std::remove_cv_t<Value> result = value;
  std::span one(std::addressof(result), 1);
  detail::reduction_call<detail::all_reduce_call, T, Algo, decltype(one)>(executor, one, one, op,
                                                                          where);
  return result;
}

}  // namespace coll
