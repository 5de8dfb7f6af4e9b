#pragma once

#include <string_view>

#include "../../detail/chooser.hpp"
#include "../policy.hpp"

// Part i of the input is for rank i, and part i of the output is from rank i.
namespace coll {

/// Everything is sent, and then everything received. 1 step; each rank sends n-1 blocks.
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

/// Ranks swap blocks with one partner at a time, so no rank is flooded.
/// At most n steps; each rank sends n-1 blocks.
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

/// Bruck's: a block that has d ranks to go takes a hop for each bit of d, with all others that have
/// that bit. ceil(log2 n) steps; each rank sends at most n/2 blocks in each.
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

template <>
struct all_to_all_policy<automatic>
    : detail::chooser<all_to_all_policy, detail::all_to_all_tuning, direct, ring, butterfly> {};

template <>
struct all_to_all_v_policy<direct> : all_to_all_policy<direct> {};

template <>
struct all_to_all_v_policy<ring> : all_to_all_policy<ring> {};

template <>
struct all_to_all_v_policy<automatic> : all_to_all_policy<direct> {
  static constexpr std::string_view name = "automatic";
};

}  // namespace coll
