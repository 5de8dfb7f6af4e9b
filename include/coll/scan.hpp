#pragma once

/// @file
/// Prefix reductions: each rank gets the reduction of the ranks below it, with or without itself.

#include <cstddef>
#include <memory>
#include <source_location>
#include <type_traits>

#include "communicator.hpp"
#include "operators.hpp"
#include "policies/scan.hpp"

namespace coll {
namespace detail {

template <class T>
arguments starting_from(const T& init) {
  return {.init = reinterpret_cast<const std::byte*>(std::addressof(init))};
}

}  // namespace detail

/// Gives rank r the reduction of `in` over ranks 0 to r, element by element.
///
/// The counterpart is `MPI_Scan`. `coll::avg` is a compile error.
///
/// @code{.cpp}
/// std::vector<int> in(8, 1), out(in.size());
/// coll::inclusive_scan(comm, in, out);  // every element is comm.rank() + 1
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`, `ring`
///               or `butterfly`.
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
detail::result_on<On> inclusive_scan(On&& on, In&& in, Out&& out, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::inclusive_scan_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, {}, where);
}

/// Returns, on rank r, the reduction of one value from each of ranks 0 to r.
///
/// The counterpart is `MPI_Scan` with a count of 1. `coll::avg` is a compile error.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`, `ring`
///               or `butterfly`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. It must not be a range, other
///               than a vector of Eigen's.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return `op` over the values of ranks 0 to this one.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
  requires detail::follows_value<Op, Value>
[[nodiscard]] std::remove_cv_t<Value> inclusive_scan(
    On&& on, const Value& value, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::inclusive_scan_call, T, Algo>(detail::access::executor(on),
                                                                  value, op, {}, where);
}

/// Gives rank r the reduction of `init` and of `in` over ranks 0 to r-1, element by element.
///
/// The counterpart is `MPI_Exscan`, except that rank 0's output is defined: every element is
/// `init`. `coll::avg` is a compile error.
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`, `ring`
///               or `butterfly`.
/// @param on     Where the call runs: `comm`, `comm.async()` or `gpu.on(stream)`, each optionally
///               with `.within(deadline)` and `.with(algorithm)`.
/// @param in     This rank's values, in a contiguous range. Every rank must pass the same type and
///               count.
/// @param out    As long as `in`. It may be `in` itself, but must not partly overlap it.
/// @param init   The leftmost operand of each of this rank's results. Each rank uses its own, and
///               the call copies it from host memory.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return Nothing, or a `coll::request` if `on` is `comm.async()`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::buffer In, detail::buffer Out>
detail::result_on<On> exclusive_scan(On&& on, In&& in, Out&& out,
                                     const detail::element_of<In>& init, Op op = {},
                                     std::source_location where = std::source_location::current()) {
  return detail::collective_call<detail::exclusive_scan_call, T, Algo, In, Out>(
      detail::access::executor(on), in, out, op, detail::starting_from(init), where);
}

/// Returns, on rank r, the reduction of `init` and one value from each of ranks 0 to r-1.
///
/// The counterpart is `MPI_Exscan` with a count of 1. `coll::avg` is a compile error.
///
/// @code{.cpp}
/// const std::size_t first_index = coll::exclusive_scan(comm, data.size(), 0);
/// @endcode
///
/// @tparam T     The element type; see `coll::is_element`. Deduced if omitted.
/// @tparam Op    The operator's type. Deduced from `op` if omitted.
/// @tparam Algo  The algorithm, the same on every rank: `automatic` (the default), `direct`, `ring`
///               or `butterfly`.
/// @param on     `comm`, optionally with `.within(deadline)` and `.with(algorithm)`. This form
///               blocks and uses host memory: `comm.async()` or `gpu.on(stream)` is a compile
///               error.
/// @param value  This rank's value, of the same type on every rank. It must not be a range, other
///               than a vector of Eigen's.
/// @param init   The leftmost operand of this rank's result. Each rank uses its own.
/// @param op     An associative operator, the same on every rank; `coll::sum{}` by default. It is
///               applied in rank order unless it is declared commutative.
/// @param where  The caller's file and line, for error messages. Leave it out.
/// @return `op` over `init` and the values of the lower ranks; on rank 0, `init`.
/// @throws coll::error  If an argument breaks these rules, the ranks' calls differ, a rank is lost,
///     or the deadline passes.
template <class T = detail::deduced, class Op = sum, class Algo = detail::deduced,
          detail::execution_place On, detail::single_value Value>
  requires detail::follows_value<Op, Value>
[[nodiscard]] std::remove_cv_t<Value> exclusive_scan(
    On&& on, const Value& value, const std::type_identity_t<Value>& init, Op op = {},
    std::source_location where = std::source_location::current()) {
  return detail::value_call<detail::exclusive_scan_call, T, Algo>(
      detail::access::executor(on), value, op, detail::starting_from(init), where);
}

}  // namespace coll
