// What `verify` says of wrong policies and options, and how it draws.

#include <string>
#include <string_view>

#include <coll/verify.hpp>

#include "../support/catch.hpp"

namespace {

enum class bug {
  forgets,
  doubles,
  swaps,
  receives_first,
  floods,
  litters,
  skips_a_part,
  crosses_parts,
  misplaces,
  clobbers_input,
  regroups,
  reads_scratch,
  breaks_its_plan,
  sends_too_many_parts,
  leaves_the_ranks,
  short_message,
};

template <bug Bug>
struct flawed {};
struct hasty {};
struct named_oddly {};

}  // namespace

/// A star round rank 0, with one thing wrong.
template <bug Bug>
struct coll::all_reduce_policy<flawed<Bug>> {
  static constexpr std::string_view name = "broken";
  static constexpr bool keeps_rank_order = Bug == bug::swaps;
  static constexpr plan plan_for(const call_shape&) {
    return {.sends_single_parts = Bug == bug::breaks_its_plan,
            .most_parts = Bug == bug::sends_too_many_parts ? 3 : 0};
  }

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region in = p.input(), out = p.output();
    const peers others{1, n}, lower{0, me}, higher{me + 1, n};
    if (Bug == bug::regroups) {
      p.fold(from(in), to(lower, higher));
      return p.fold(from(in, lower, higher), to(out));
    }
    if (Bug == bug::floods) {
      for (int part = 0; part < n; ++part) p.send(p.wrap(me + 1), in.part(part));
    }
    if (me != 0) {
      if (Bug == bug::receives_first && me == 2) p.recv(0, out);
      if (Bug == bug::clobbers_input && me == 2) p.copy(in, out), p.fold(from(out, out), to(out));
      p.send(Bug == bug::leaves_the_ranks ? me + 1 : 0,
             Bug == bug::short_message ? in.part(0) : in);
      if (Bug == bug::reads_scratch) p.copy(p.scratch(), out);
      if (Bug == bug::skips_a_part && me == 3) return p.fold(from(0), to(p.scratch()));
      p.recv(0, out);
      if (Bug == bug::litters && me == 1) p.send(3, out);
      if (Bug == bug::misplaces) p.copy(out.part(1), out.part(0));
      if (Bug == bug::crosses_parts) p.fold(from(out.part(1), in.part(2)), to(out.part(1)));
      return;
    }
    if (Bug == bug::forgets) {
      p.recv(1, p.scratch());
      p.fold(from(in, peers{2, n}), to(out, others));
    } else if (Bug == bug::doubles) {
      p.fold(from(in, in, others), to(out, others));
    } else if (Bug == bug::swaps) {
      p.fold(from(others, in), to(out, others));
    } else {
      p.fold(from(in, others), to(out, others));
    }
  }
};

/// One round short.
template <>
struct coll::barrier_policy<hasty> {
  static constexpr std::string_view name = "hasty";

  COLL_POLICY static void run(primitives auto& p) {
    p.send(p.wrap(p.rank() + 1), p.input());
    p.recv(p.wrap(p.rank() - 1), p.output());
  }
};

/// Bruck's moves blocks between parts, so it cannot serve blocks of different lengths.
template <>
struct coll::all_to_all_v_policy<hasty> : all_to_all_policy<butterfly> {};

/// Rotates its blocks into place, over one another.
template <>
struct coll::all_gather_policy<hasty> {
  static constexpr std::string_view name = "hasty";

  COLL_POLICY static void run(primitives auto& p) {
    const int me = p.rank(), n = p.size();
    const region out = p.output();
    p.fold(from(p.input()), to(peers{0, me}, peers{me + 1, n}, out.part(0)));
    for (int step = 1; step < n; ++step) p.recv(p.wrap(me + step), out.part(step));
    p.copy(out, out.parts(me, me + n));
  }
};

/// Right only for one `init`.
template <>
struct coll::exclusive_scan_policy<hasty> {
  static constexpr std::string_view name = "hasty";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    const region prefix = p.scratch();
    p.rank() == 0 ? p.copy(p.init(), prefix) : p.recv(p.rank() - 1, prefix);
    if (p.rank() + 1 < p.size()) p.fold(from(prefix, p.input()), to(p.rank() + 1));
    p.copy(prefix, p.output());
  }
};

template <>
struct coll::broadcast_policy<named_oddly> : broadcast_policy<tree> {
  static constexpr std::string_view name = "</text><script>&\"\x01";
};

namespace {

template <class Policy>
void check_rejected(int rank, int step, std::string_view words) {
  const coll::verification found = coll::verify<Policy>(4);
  INFO(found.text);
  CHECK(!found);
  CHECK(found.rank == rank);
  CHECK(found.step == step);
  CHECK(found.text.find(words) != std::string::npos);
}

template <bug Bug>
void check_rejected(int rank, int step, std::string_view words) {
  check_rejected<coll::all_reduce_policy<flawed<Bug>>>(rank, step, words);
}

}  // namespace

TEST_CASE("verify names the rank, the step and the flaw of a wrong policy", "[flaws]") {
  check_rejected<bug::forgets>(0, 2, "is missing rank 1");
  check_rejected<bug::doubles>(0, 1, "has rank 0 twice");
  check_rejected<bug::swaps>(0, 1, "out of rank order: 1-3, 0");
  check_rejected<bug::receives_first>(0, 1, "rank 2, step 1 is waiting for a message from rank 0");
  check_rejected<bug::floods>(0, 3, "stuck, waiting for room at rank 1");
  check_rejected<bug::litters>(1, 3, "rank 3 never receives");
  check_rejected<bug::skips_a_part>(3, 0, "never writes output part 0");
  check_rejected<bug::crosses_parts>(1, 3, "folds data from part 1 with data from part 2");
  check_rejected<bug::misplaces>(1, 3, "whose length may differ");
  check_rejected<bug::clobbers_input>(
      0, 1, "in place, rank 0, step 1 leaves output part 0 so that it has rank 2 twice");
  check_rejected<bug::regroups>(1, 2, "may differ in their bits");
  check_rejected<bug::reads_scratch>(1, 2, "which nothing has written");
  check_rejected<bug::breaks_its_plan>(1, 1, "sends_single_parts");
  check_rejected<bug::sends_too_many_parts>(1, 1, "most_parts");
  check_rejected<bug::leaves_the_ranks>(3, 1, "not one of its peers");
  check_rejected<bug::short_message>(0, 1, "expects 4 parts, but step 1 of rank 1 sent 1");
  check_rejected<coll::barrier_policy<hasty>>(0, 0, "may finish before ranks 1-2 can have started");
  check_rejected<coll::all_gather_policy<hasty>>(3, 5, "also uses at another place");
  check_rejected<coll::all_to_all_v_policy<hasty>>(0, 1, "scratch");
  check_rejected<coll::exclusive_scan_policy<hasty>>(1, 3, "another rank's init");
}

TEST_CASE("verify refuses options that make no sense", "[flaws]") {
  using policy = coll::reduce_policy<coll::ring>;
  CHECK_THROWS_AS(coll::verify<policy>(0), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .root = 3}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .hosts = {0, 1}}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .caches = {0, 1}}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .ordered = true}), coll::error);
}

TEST_CASE("the drawing has an arrow for each message, and a name stays text", "[flaws]") {
  const std::string svg =
      coll::verify<coll::broadcast_policy<named_oddly>>({.ranks = 5, .draw = true}).svg;
  const auto count = [&svg](std::string_view text) {
    int found = 0;
    for (auto at = svg.find(text); at != std::string::npos; at = svg.find(text, at + 1)) ++found;
    return found;
  };
  CHECK(count("marker-end") == 4);
  CHECK(count("<text") == count("</text>"));
  CHECK(count("<script") + count("\x01") == 0);
  CHECK(count("&#60;script&#62;&#38;") == 1);
}
