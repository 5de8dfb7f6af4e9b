#pragma once

/// @file
/// Every collective's policy for `coll::automatic_with`.

#include "../../detail/schedule/chooser.hpp"
#include "all_gather.hpp"
#include "all_reduce.hpp"
#include "all_to_all.hpp"
#include "barrier.hpp"
#include "reduce_scatter.hpp"
#include "scan.hpp"

/// @cond
namespace coll {

#define COLL_DETAIL_EXTEND(collective)                 \
  template <class... Algos>                            \
  struct collective##_policy<automatic_with<Algos...>> \
      : detail::chooser<detail::collective##_call,     \
                        detail::extended_list<detail::collective##_call, Algos...>> {}
COLL_DETAIL_EXTEND(all_reduce);
COLL_DETAIL_EXTEND(reduce);
COLL_DETAIL_EXTEND(reduce_scatter);
COLL_DETAIL_EXTEND(reduce_scatter_v);
COLL_DETAIL_EXTEND(inclusive_scan);
COLL_DETAIL_EXTEND(exclusive_scan);
COLL_DETAIL_EXTEND(broadcast);
COLL_DETAIL_EXTEND(all_gather);
COLL_DETAIL_EXTEND(all_gather_v);
COLL_DETAIL_EXTEND(gather);
COLL_DETAIL_EXTEND(scatter);
COLL_DETAIL_EXTEND(all_to_all);
COLL_DETAIL_EXTEND(barrier);
#undef COLL_DETAIL_EXTEND

// No rank knows all the lengths in these, so there is nothing to choose by.
template <class... Algos>
struct gather_v_policy<automatic_with<Algos...>> : gather_v_policy<automatic> {};
template <class... Algos>
struct scatter_v_policy<automatic_with<Algos...>> : scatter_v_policy<automatic> {};
template <class... Algos>
struct all_to_all_v_policy<automatic_with<Algos...>> : all_to_all_v_policy<automatic> {};

}  // namespace coll
/// @endcond
