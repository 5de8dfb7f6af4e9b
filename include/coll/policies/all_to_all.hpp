#pragma once

/// @file
/// The built-in algorithms of `coll::all_to_all` and `coll::all_to_all_v`. Part i of the input is
/// for rank i, and part i of the output is from rank i.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends every block straight to its rank, and then receives all the blocks.
///
/// Cost: 1 step; each rank sends n-1 blocks.
template <>
struct all_to_all_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input(), out = p.output();
    for (int step = 1; step < n; ++step) p.send(p.wrap(me + step), in.part(me + step));
    p.copy(in.part(me), out.part(me));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me - step), out.part(me - step));
  }
};

/// Swaps blocks with one partner at a time (pairwise exchange), so that no rank receives from many
/// at once. In step s, rank r's partner is rank s-r, modulo n.
///
/// Cost: at most n steps; each rank sends n-1 blocks.
template <>
struct all_to_all_policy<ring> {
  static constexpr std::string_view name = "ring";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank();
    const region in = p.input(), out = p.output();
    for (int step = 0; step < p.size(); ++step) {
      const int partner = p.wrap(step - me);
      if (partner == me) {
        p.copy(in.part(me), out.part(me));
      } else {
        p.send(partner, in.part(partner));
        p.recv(partner, out.part(partner));
      }
    }
  }
};

/// Forwards blocks through other ranks, to send fewer messages (Bruck's algorithm). A block that
/// has d ranks to go takes one hop for each bit of d, in one message with all the others that have
/// that bit.
///
/// Cost: ceil(log2 n) steps; each rank sends at most n/2 blocks in each.
template <>
struct all_to_all_policy<butterfly> {
  static constexpr std::string_view name = "butterfly";

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region by_distance = p.scratch(), packed = p.scratch();
    p.copy(p.input().parts(me, me + n), by_distance);
    for (int bit = 1; bit < n; bit *= 2) {
      int count = 0;
      for (int first = bit; first < n; first += 2 * bit) {
        const int run = detail::smaller(bit, n - first);
        p.copy(by_distance.parts(first, first + run), packed.parts(count, count + run));
        count += run;
      }
      p.send(p.wrap(me + bit), packed.parts(0, count));
      p.recv(p.wrap(me - bit), packed.parts(0, count));
      for (int first = bit, at = 0; first < n; first += 2 * bit, at += bit) {
        const int run = detail::smaller(bit, n - first);
        p.copy(packed.parts(at, at + run), by_distance.parts(first, first + run));
      }
    }
    for (int gone = 0; gone < n; ++gone) p.copy(by_distance.part(gone), p.output().part(me - gone));
  }
};

/// Chooses `direct` on few ranks. On more, it chooses `butterfly` for very short blocks, `ring` for
/// long ones, and `direct` in between. A tuning table can change the choice.
template <>
struct all_to_all_policy<automatic>
    : detail::chooser<all_to_all_policy, detail::choose_all_to_all, direct, ring, butterfly> {};

/// Sends every block straight to its rank, and then receives all the blocks.
///
/// Cost: 1 step; each rank sends n-1 blocks.
template <>
struct all_to_all_v_policy<direct> : all_to_all_policy<direct> {};

/// Swaps blocks with one partner at a time, so that no rank receives from many at once.
///
/// Cost: at most n steps; each rank sends n-1 blocks.
template <>
struct all_to_all_v_policy<ring> : all_to_all_policy<ring> {};

/// Always runs `direct`: no rank knows all the blocks' lengths, so the ranks could not agree on a
/// choice by size.
template <>
struct all_to_all_v_policy<automatic> : all_to_all_policy<direct> {
  static constexpr std::string_view name = "automatic";
};

}  // namespace coll
