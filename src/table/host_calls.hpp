#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>

#include <coll/collectives.hpp>

#include "types.hpp"

// The host's forms of one element type and operator, for every collective.
namespace coll::compiled {

/// The algorithm of an exclusive scan that has no `init`.
struct without_init {};

}  // namespace coll::compiled

template <>
struct coll::exclusive_scan_policy<coll::compiled::without_init> {
  static constexpr std::string_view name = "without init";
  static constexpr bool keeps_rank_order = true;

  static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    if (n <= 4) {
      p.fold(from(p.input()), to(peers{me + 1, n}));
      if (me > 0) p.fold(from(peers{0, me}), to(p.output()));
      return;
    }
    const region prefix = p.scratch();
    delegate<inclusive_scan_policy<butterfly>>(p.subgroup(0, n - 1), p.input(), prefix);
    if (me + 1 < n) p.send(me + 1, prefix);
    if (me > 0) p.recv(me - 1, p.output());
  }
};

namespace coll::compiled {

using host_row = form_row<detail::host_form>;

/// `run_policy` would have a lone rank copy its `init`.
inline void run_without_init(detail::verbs<detail::step_sink>& p) {
  if (p.size() > 1) exclusive_scan_policy<without_init>::run(p);
}

template <class T, class Op>
inline constexpr detail::host_form form_without_init{
    detail::form_of<detail::exclusive_scan_call, without_init, T, Op>,
    &detail::plan_of<exclusive_scan_policy<without_init>>, &run_without_init,
    detail::reducer_of<T, Op>()};

template <class T, class Op, collective... Calls>
constexpr void add_host_forms(host_row& row) {
  ((row[index_of(Calls)] = &detail::host_form_of<call_type<Calls>, automatic, T, Op>), ...);
}

template <class T, class Op>
constexpr host_row reducing_row() {
  using enum collective;
  host_row row{};
  add_host_forms<T, Op, all_reduce, reduce, reduce_scatter, reduce_scatter_v>(row);
  if constexpr (!std::same_as<Op, avg>) {
    add_host_forms<T, Op, inclusive_scan, exclusive_scan>(row);
    row[index_of(exclusive_scan_without_init)] = &form_without_init<T, Op>;
  }
  return row;
}

template <class T>
constexpr host_row moving_row() {
  using enum collective;
  host_row row{};
  add_host_forms<T, detail::no_operator, broadcast, all_gather, all_gather_v, gather, gather_v,
                 scatter, scatter_v, all_to_all, all_to_all_v>(row);
  add_host_forms<std::byte, detail::no_operator, barrier>(row);
  return row;
}

}  // namespace coll::compiled
