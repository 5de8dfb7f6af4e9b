#pragma once

#include <string_view>

#include "../../detail/tuning.hpp"
#include "../policy.hpp"

namespace coll {

/// Passes each part round the ring twice: once to reduce it, once to share it.
/// 2(n-1) steps; each rank sends 2(n-1)/n of the buffer, the least possible.
template <>
struct all_reduce_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr bool keeps_rank_order = false;
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size(), next = p.wrap(me + 1), prev = p.wrap(me - 1);
    const region in = p.input(), out = p.output();
    p.send(next, in.part(me - 1));
    for (int step = 2; step < n; ++step) p.fold(from(prev, in.part(me - step)), to(next));
    p.fold(from(prev, in.part(me)), to(out.part(me), next));
    for (int step = 1; step < n - 1; ++step) p.fold(from(prev), to(out.part(me - step), next));
    p.recv(prev, out.part(me + 1));
  }
};

/// Reduces up a binomial tree to rank 0, and broadcasts down it. A subtree holds consecutive
/// ranks, which keeps their order.
/// 2 ceil(log2 n) steps; a rank sends the buffer once to its parent and once to each child.
template <>
struct all_reduce_policy<tree> {
  static constexpr std::string_view name = "tree";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    region partial = p.input();
    int span = 1;
    for (; (me & span) == 0 && span < n; span *= 2) {
      if (me + span >= n) continue;
      p.fold(from(partial, me + span), to(out));
      partial = out;
    }
    if (me != 0) {
      p.send(me - span, partial);
      p.recv(me - span, out);
    }
    for (span /= 2; span > 0; span /= 2) {
      if (me + span < n) p.send(me + span, out);
    }
  }
};

/// Every element is folded from all ranks at once, in rank order: the bits of a serial loop.
/// One-shot, for small buffers: 1 step; each rank sends the buffer n-1 times.
/// Two-shot: 2 steps; each rank reduces one part for all, and sends 2(n-1)/n of the buffer.
template <>
struct all_reduce_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape& shape) {
    return {.sends_single_parts = !detail::prefers_one_shot(shape), .folds_once = true};
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input(), out = p.output();
    const peers lower{0, me}, higher{me + 1, n};
    if (detail::prefers_one_shot(p.shape())) {
      p.fold(from(in), to(higher, lower));
      p.fold(from(lower, in, higher), to(out));
      return;
    }
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
    p.fold(from(lower, in.part(me), higher), to(out.part(me), higher, lower));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }
};

/// Picks one of the above from the call's shape alone, so every rank picks the same.
template <>
struct all_reduce_policy<automatic> {
  static constexpr std::string_view name = "automatic";
  static constexpr bool keeps_rank_order = true;
  static constexpr plan plan_for(const call_shape& shape) {
    switch (detail::choose_all_reduce(shape)) {
      case detail::choice::ring: return all_reduce_policy<ring>::plan_for(shape);
      case detail::choice::direct: return all_reduce_policy<direct>::plan_for(shape);
      default: return {};
    }
  }

  COLL_POLICY static void run(primitives auto& p) {
    switch (detail::choose_all_reduce(p.shape())) {
      case detail::choice::ring: return all_reduce_policy<ring>::run(p);
      case detail::choice::direct: return all_reduce_policy<direct>::run(p);
      default: return all_reduce_policy<tree>::run(p);
    }
  }
};

}  // namespace coll
