#pragma once

/// @file
/// Reduce: combines the ranks' buffers and gives one rank the result.

#include <optional>
#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/reduce.hpp"

namespace coll {

/// Reduces `in` over all ranks, element by element, and gives `root` the result in `out`.
///
/// The counterparts are `MPI_Reduce` and `ncclReduce`.
///
/// @code{.cpp}
/// std::vector<float> in(1024, 1.0f), out(comm.rank() == 0 ? in.size() : 0);
/// coll::reduce(comm, in, out, 0, coll::max{});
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
/// @param out    On the root, as long as `in`; it may be `in` itself, but must not partly overlap
///               it. The other ranks' `out` is not used, and may be empty.
/// @param root   The rank that gets the result, the same on every rank.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> reduce(On&& on, In&& in, Out&& out, int root, Op op = {},
                             std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {.root = root}, where);
}

/// Reduces `data` over all ranks, element by element, and replaces the root's `data` with the
/// result.
///
/// The counterpart is `MPI_Reduce` with `MPI_IN_PLACE` on the root.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param data   This rank's values. Every rank must pass the same type and count, in a writable
///               buffer, but only the root's changes.
/// @param root   The rank that gets the result, the same on every rank.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::in_place_buffer InOut>
detail::result_on<On> reduce(On&& on, InOut&& data, int root, Op op = {},
                             std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::reduce_call, T, Algo, InOut, InOut, true>(
      detail::access::executor(on), data, data, op, {.root = root}, where);
}

/// Reduces one value from each rank, and returns the result on `root`.
///
/// @code{.cpp}
/// if (const auto worst = coll::reduce(comm, 0.25, 0, coll::max{})) std::printf("%g\n", *worst);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`,
///               `ring`, `tree`, `butterfly` or `hierarchical`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. It must not be a range, other
///               than a vector of Eigen's.
/// @param root   The rank that gets the result, the same on every rank.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return The result on the root, and `std::nullopt` on the other ranks.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
  requires detail::follows_value<Op, Value>
[[nodiscard]] std::optional<std::remove_cv_t<Value>> reduce(
    On&& on, const Value& value, int root, Op op = {},
    std::source_location where = std::source_location::current()) {
  const auto executor = detail::access::executor(on);
  const auto result =
      detail::value_call<detail::reduce_call, T, Algo>(executor, value, op, {.root = root}, where);
  return executor.rank() == root ? std::optional(result) : std::nullopt;
}

}  // namespace coll
