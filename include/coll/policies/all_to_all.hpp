#pragma once

/// @file
/// The built-in algorithms of `coll::all_to_all` and `coll::all_to_all_v`. Part i of the input is
/// for rank i, and part i of the output is from rank i.
///
/// In the costs, n is the number of ranks, and steps are the longest chain of messages in one
/// slice.

#include <cstddef>
#include <string_view>

#include "../../detail/schedule/chooser.hpp"
#include "../../detail/schedule/two_levels.hpp"
#include "../policy.hpp"

namespace coll {

/// Sends every block straight to its rank, and then receives all the blocks.
///
/// Cost: 1 step; each rank sends n-1 blocks.
template <>
struct all_to_all_policy<direct> {
  static constexpr std::string_view name = "direct";
  static constexpr plan plan_for(const call_shape&) { return {.sends_single_parts = true}; }
  static constexpr cost cost_for(const call_shape& shape) {
    return detail::pairwise(shape, 1, shape.bytes);
  }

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
  static constexpr cost cost_for(const call_shape& shape) {
    cost total = detail::pairwise(shape, 1, shape.bytes);
    (shape.hosts == 1 ? total.within : total.across).steps = detail::sizes_of(shape).n;
    total.across.links = total.within.links = 1;  // At a time.
    return total;
  }
  /// Whether `automatic` considers it: not on loopback, which has no switch to be spared.
  static constexpr bool may_win(const call_shape& shape) { return !shape.is_loopback; }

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
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    return detail::stepwise(shape, log, log * (n / 2) * bytes) +
           detail::copying(3 * n, (2 + log) * n * bytes);
  }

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

/// Combines the blocks that a host has for one rank into one message. Counting round the ring of
/// hosts from a host's first rank, its rank i collects and sends those for every m-th rank from i
/// on, where m is its size. With hosts of one size, those ranks are its lane.
///
/// Cost: 2 steps; a rank sends one message to each other host, in place of one to each rank there.
template <>
struct all_to_all_policy<multilane<direct, direct>>
    : detail::two_levels<all_to_all_policy<direct>, all_to_all_policy<direct>, true> {
  static constexpr cost cost_for(const call_shape& shape) {
    const auto [n, log, bytes] = detail::sizes_of(shape);
    const auto fewest = static_cast<std::size_t>(shape.smallest_host);
    cost total = detail::pairwise(shape, 1, bytes);
    total.across.messages = total.across.links = (n - 1) / fewest;
    total.within = {1, 2 * total.within.messages, total.within.links, n * bytes};
    return total + detail::copying(2 * n, 2 * n * bytes);
  }

  COLL_POLICY static void run(primitives auto& p) {
    const region packed = p.scratch(), collected = p.scratch(), out = p.by_host(p.output());
    auto host = p.host();
    const int n = p.size(), m = host.size(), me = host.rank(), count = (n - me - 1) / m;
    // Give each rank of this host the blocks for the `count` far ranks that it serves.
    for (int step = 0; step < m; ++step) {
      const int mate = host.wrap(me + step);
      int filled = 0;
      for (int far = mate + m; far < n; far += m)
        p.copy(p.input().part(p.neighbour(far - me)), packed.part(filled++));
      if (mate == me) p.copy(packed.parts(0, count), collected.parts(me * count, (me + 1) * count));
      if (mate != me) host.send(mate, packed.parts(0, filled));
    }
    for (int step = 1; step < m; ++step) {
      const int mate = host.wrap(me - step);
      host.recv(mate, collected.parts(mate * count, (mate + 1) * count));
    }
    // Send each of those its blocks from the whole host. Each message has a place of its own, since
    // a zero-copy link may still be reading the one before.
    for (int far = 0; far < count; ++far) {
      for (int mate = 0; mate < m; ++mate)
        p.copy(collected.part(mate * count + far), packed.part(far * m + mate));
      p.send(p.neighbour((far + 1) * m), packed.parts(far * m, (far + 1) * m));
    }
    const int own = p.host_of(p.rank());
    delegate<all_to_all_policy<direct>>(host, p.by_host(p.input()).part(own), out.part(own));
    // Go back round the other hosts. `behind` is how far back each one's first rank is.
    for (int behind = me; behind + m - me < n;) {
      const int size = p.host_size(p.neighbour(-behind - 1));
      behind += size;
      const int sender = p.neighbour(behind % size - behind);
      p.recv(sender, out.part(p.host_of(sender)));
    }
  }
};

/// Chooses from these by their costs, or by the tuning table.
template <>
struct all_to_all_policy<automatic> : detail::chooser_among<detail::all_to_all_call, direct, ring,
                                                            butterfly, multilane<direct, direct>> {
};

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
