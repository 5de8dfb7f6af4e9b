#pragma once

#include <array>
#include <string_view>

#include <coll/collectives.hpp>

#include "names.hpp"

// Which C++ call each `collective` stands for.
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

/// The forms of one element type and operator, by `collective`. Those that do not apply are null.
using host_row = std::array<const detail::host_form*, collectives>;

template <class T, class Op>
constexpr host_row reducing_row() {
  using namespace detail;
  host_row row{&host_form_of<all_reduce_call, automatic, T, Op>,
               &host_form_of<reduce_call, automatic, T, Op>,
               &host_form_of<reduce_scatter_call, automatic, T, Op>,
               &host_form_of<reduce_scatter_v_call, automatic, T, Op>};
  if constexpr (!std::same_as<Op, avg>) {
    row[index_of(collective::inclusive_scan)] =
        &host_form_of<inclusive_scan_call, automatic, T, Op>;
    row[index_of(collective::exclusive_scan)] =
        &host_form_of<exclusive_scan_call, automatic, T, Op>;
    row[index_of(collective::exclusive_scan_without_init)] =
        &host_form_of<exclusive_scan_call, without_init, T, Op>;
  }
  return row;
}

template <class T>
constexpr host_row moving_row() {
  using namespace detail;
  host_row row{};
  std::size_t next = index_of(collective::broadcast);
  [&]<class... Calls>(Calls... /*in_order*/) {
    ((row[next++] = &host_form_of<Calls, automatic, T, no_operator>), ...);
  }(broadcast_call{}, all_gather_call{}, all_gather_v_call{}, gather_call{}, gather_v_call{},
    scatter_call{}, scatter_v_call{}, all_to_all_call{}, all_to_all_v_call{});
  row[next] = &host_form_of<barrier_call, automatic, std::byte, no_operator>;
  return row;
}

}  // namespace coll::compiled
