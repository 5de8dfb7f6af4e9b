#pragma once

/// @file
/// All-reduce: combines the ranks' buffers and gives every rank the result.

#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/all_reduce.hpp"

namespace coll {

/// Reduces `in` over all ranks, element by element, and gives every rank the result in `out`.
///
/// `out[i]` becomes `op` over `in[i]` of rank 0, of rank 1, and so on. Every rank gets the same
/// bits. The counterparts are `MPI_Allreduce` and `ncclAllReduce`.
///
/// @code{.cpp}
/// std::vector<float> in(1024, 1.0f), out(in.size());
/// coll::all_reduce(comm, in, out);                                // sum
/// coll::all_reduce(comm, in, out, coll::max{});                   // another operator
/// coll::all_reduce<float, coll::sum, coll::ring>(comm, in, out);  // a chosen algorithm
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     This rank's values, in a contiguous range. Every rank must pass the same type and
///               count.
/// @param out    As long as `in`. It may be `in` itself, but must not partly overlap it.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> all_reduce(On&& on, In&& in, Out&& out, Op op = {},
                                 std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::all_reduce_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// Reduces `data` over all ranks, element by element, and replaces it with the result on every
/// rank.
///
/// The counterpart is `MPI_Allreduce` with `MPI_IN_PLACE`.
///
/// @code{.cpp}
/// coll::all_reduce(comm, data, coll::avg{});
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param data   This rank's values, and afterwards the result. Every rank must pass the same type
///               and count. Its contents are unspecified if the call fails.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::in_place_buffer InOut>
  requires detail::may_be_operator<Op>
detail::result_on<On> all_reduce(On&& on, InOut&& data, Op op = {},
                                 std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::all_reduce_call, T, Algo, InOut, InOut>(
      detail::access::executor(on), data, data, op, {}, where);
}

/// Reduces one value from each rank, and returns the result on every rank.
///
/// @code{.cpp}
/// const double total = coll::all_reduce(comm, 0.5);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. A range is always a buffer, and
///               selects the in-place form.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return `op` over all ranks' values, with the same bits on every rank.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
  requires detail::follows_value<Op, Value>
[[nodiscard]] std::remove_cv_t<Value> all_reduce(
    On&& on, const Value& value, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::all_reduce_call, T, Algo>(detail::access::executor(on), value,
                                                              op, {}, where);
}

}  // namespace coll
