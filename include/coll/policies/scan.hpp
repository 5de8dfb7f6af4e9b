#pragma once

#include <string_view>

#include "../../detail/chooser.hpp"
#include "../policy.hpp"

namespace coll {

/// Every element is folded from all lower ranks at once: the bits of a serial loop.
/// 1 step; a rank sends the buffer to each higher one.
template <>
struct inclusive_scan_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    p.fold(from(p.input()), to(peers{p.rank() + 1, p.size()}));
    p.fold(from(peers{0, p.rank()}, p.input()), to(p.output()));
  }
};

/// Up the line of ranks, with one slice behind another. n-1 steps; a rank sends the buffer once.
template <>
struct inclusive_scan_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const peers before{me == 0 ? 0 : me - 1, me}, after{me + 1, detail::smaller(me + 2, p.size())};
    p.fold(from(before, p.input()), to(p.output(), after));
  }
};

/// Each round doubles the run of lower ranks that a rank has folded.
/// At most ceil(log2 n) steps; a rank sends the buffer at most once in each.
template <>
struct inclusive_scan_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.copy(p.input(), out);
    for (int span = 1; span < n; span *= 2) {
      if (me + span < n) p.send(me + span, out);
      if (me >= span) p.fold(from(me - span, out), to(out));
    }
  }
};

template <>
struct inclusive_scan_policy<automatic>
    : detail::chooser<inclusive_scan_policy, detail::scan_tuning, direct, ring, butterfly> {};

/// Any inclusive scan, and one more step that passes each result up a rank.
template <class Algo>
  requires detail::defined<inclusive_scan_policy<Algo>>
struct exclusive_scan_policy<Algo> {
  static constexpr std::string_view name = inclusive_scan_policy<Algo>::name;
  static constexpr bool keeps_rank_order = inclusive_scan_policy<Algo>::keeps_rank_order;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const region prefix = p.scratch();
    delegate<inclusive_scan_policy<Algo>>(p.subgroup(0, p.size() - 1), p.input(), prefix);
    if (me + 1 < p.size()) p.send(me + 1, prefix);
    p.fold(from(p.init(), peers{me == 0 ? 0 : me - 1, me}), to(p.output()));
  }
};

/// As the inclusive one.
template <>
struct exclusive_scan_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    p.fold(from(p.input()), to(peers{p.rank() + 1, p.size()}));
    p.fold(from(p.init(), peers{0, p.rank()}), to(p.output()));
  }
};

/// As the inclusive one.
template <>
struct exclusive_scan_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    if (me == 0) {
      p.send(1, p.input());
      return p.copy(p.init(), p.output());
    }
    const region prefix = p.scratch();
    p.recv(me - 1, prefix);
    if (me + 1 < p.size()) p.fold(from(prefix, p.input()), to(me + 1));
    p.fold(from(p.init(), prefix), to(p.output()));
  }
};

template <>
struct exclusive_scan_policy<automatic>
    : detail::chooser<exclusive_scan_policy, detail::scan_tuning, direct, ring, butterfly> {};

}  // namespace coll
