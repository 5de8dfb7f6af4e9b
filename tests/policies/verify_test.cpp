#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <coll/verify.hpp>

#include "../../examples/torus.hpp"
#include "../support/catch.hpp"

namespace {

using coll::automatic, coll::butterfly, coll::direct, coll::hierarchical, coll::ring, coll::tree;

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

constexpr std::size_t small = 8;
constexpr std::size_t large = std::size_t{1} << 30;

/// What a policy's comment states, for n ranks.
struct statement {
  int steps;
  double buffers;  ///< Or blocks, that a rank sends.
};

struct built_in {
  coll::verification (*verify)(const coll::verify_options&);
  std::size_t bytes;
  statement (*states)(int n, int log);  ///< Null where it states no formula.
};

template <template <class> class Policy, class Algo>
built_in entry(statement (*states)(int, int) = nullptr, std::size_t bytes = large) {
  return {coll::verify<Policy<Algo>>, bytes, states};
}

#define STATES(steps, buffers) \
  []([[maybe_unused]] int n, [[maybe_unused]] int log) { return statement{steps, 1.0 * (buffers)}; }

std::vector<built_in> fixed_policies() {
  using namespace coll;
  return {
      entry<all_reduce_policy, ring>(STATES(2 * (n - 1), 2.0 * (n - 1) / n)),
      entry<all_reduce_policy, tree>(STATES(2 * log, log)),
      entry<all_reduce_policy, direct>(STATES(1, n - 1), 4),
      entry<all_reduce_policy, direct>(STATES(2, 2.0 * (n - 1) / n)),
      entry<all_reduce_policy, butterfly>(STATES(n == 1 << log ? log : log + 1, log), small),
      entry<all_reduce_policy, butterfly>(STATES(2 * log, n == 1 << log ? 2.0 * (n - 1) / n : 3.2)),
      entry<all_reduce_policy, circulant>(STATES(2 * log, 2.0 * (n - 1) / n)),
      entry<reduce_policy, two_trees>(STATES(log, 1)),
      entry<broadcast_policy, two_trees>(STATES(log, 1)),
      entry<reduce_policy, direct>(STATES(1, 1), 4),
      entry<reduce_policy, direct>(STATES(std::min(n - 1, 2), 1)),
      entry<reduce_policy, tree>(STATES(log, 1)),
      entry<reduce_policy, ring>(STATES(n - 1, 1)),
      entry<reduce_policy, butterfly>(STATES(2 * log, n == 1 << log ? 1.5 - 1.0 / n : 2)),
      entry<reduce_scatter_policy, direct>(STATES(1, n - 1)),
      entry<reduce_scatter_policy, ring>(STATES(n - 1, n - 1)),
      entry<reduce_scatter_policy, butterfly>(STATES(log, n - 1)),
      entry<reduce_scatter_policy, tree>(STATES(2 * log, n + (1 << log >> 1) - 1)),
      entry<inclusive_scan_policy, direct>(STATES(1, n - 1)),
      entry<inclusive_scan_policy, ring>(STATES(n - 1, 1)),
      entry<inclusive_scan_policy, butterfly>(STATES(log, log)),
      entry<exclusive_scan_policy, direct>(STATES(1, n - 1)),
      entry<exclusive_scan_policy, ring>(STATES(n - 1, 1)),
      entry<exclusive_scan_policy, butterfly>(),
      entry<broadcast_policy, direct>(STATES(1, n - 1)),
      entry<broadcast_policy, tree>(STATES(log, log)),
      entry<broadcast_policy, ring>(STATES(n - 1, 1)),
      entry<broadcast_policy, butterfly>(STATES(2 * log, 2.0 * (n - 1) / n)),
      entry<all_gather_policy, direct>(STATES(1, n - 1)),
      entry<all_gather_policy, ring>(STATES(n - 1, n - 1)),
      entry<all_gather_policy, butterfly>(STATES(log, n - 1)),
      entry<all_gather_policy, tree>(STATES(2 * log, n * log)),
      entry<gather_policy, direct>(STATES(1, 1)),
      entry<gather_policy, tree>(STATES(log, 1 << log >> 1)),
      entry<scatter_policy, direct>(STATES(1, n - 1)),
      entry<scatter_policy, tree>(STATES(log, n - 1)),
      entry<all_to_all_policy, direct>(STATES(1, n - 1)),
      entry<all_to_all_policy, ring>(STATES(n == 2 ? 1 : n, n - 1)),
      entry<all_to_all_policy, butterfly>(STATES(log, n / 2.0 * log)),
      entry<barrier_policy, direct>(STATES(1, 0)),
      entry<barrier_policy, butterfly>(STATES(log, 0)),
      entry<barrier_policy, tree>(STATES(2 * log, 0)),
      entry<barrier_policy, ring>(STATES(2 * (n - 1), 0)),
      entry<gather_v_policy, direct>(STATES(1, 1)),
      entry<scatter_v_policy, direct>(STATES(1, n - 1)),
      entry<all_to_all_v_policy, direct>(STATES(1, n - 1)),
      entry<all_to_all_v_policy, ring>(STATES(n == 2 ? 1 : n, n - 1)),
      entry<all_gather_v_policy, direct>(),
      entry<all_gather_v_policy, ring>(),
      entry<all_gather_v_policy, butterfly>(),
      entry<all_gather_v_policy, tree>(),
      entry<reduce_scatter_v_policy, direct>(),
      entry<reduce_scatter_v_policy, ring>(),
      entry<reduce_scatter_v_policy, butterfly>(),
      entry<reduce_scatter_v_policy, tree>(),
  };
}

template <template <class> class... Policies>
void add_automatic(std::vector<built_in>& all) {
  for (const std::size_t bytes : {small, std::size_t{20'000}, large}) {
    (all.push_back(entry<Policies, automatic>(nullptr, bytes)), ...);
  }
}

template <class Local, class Across>
void add_hierarchical(std::vector<built_in>& all) {
  using algo = hierarchical<Local, Across>;
  all.insert(all.end(),
             {entry<coll::all_reduce_policy, algo>(), entry<coll::reduce_policy, algo>(),
              entry<coll::broadcast_policy, algo>(), entry<coll::all_gather_v_policy, algo>(),
              entry<coll::reduce_scatter_v_policy, algo>(), entry<coll::barrier_policy, algo>()});
}

template <class Local, class Across>
void add_multilane(std::vector<built_in>& all) {
  using algo = coll::multilane<Local, Across>;
  all.insert(all.end(),
             {entry<coll::all_reduce_policy, algo>(), entry<coll::reduce_policy, algo>(),
              entry<coll::broadcast_policy, algo>(), entry<coll::all_gather_v_policy, algo>(),
              entry<coll::reduce_scatter_v_policy, algo>(), entry<coll::barrier_policy, algo>()});
}

/// Those whose schedule depends on the hosts.
std::vector<built_in> composed_policies() {
  using namespace coll;
  std::vector<built_in> all;
  add_automatic<all_reduce_policy, reduce_policy, reduce_scatter_v_policy, inclusive_scan_policy,
                exclusive_scan_policy, broadcast_policy, all_gather_v_policy, gather_policy,
                scatter_policy, all_to_all_policy, barrier_policy, gather_v_policy,
                scatter_v_policy, all_to_all_v_policy>(all);
  add_hierarchical<tree, butterfly>(all);
  add_hierarchical<butterfly, ring>(all);
  add_hierarchical<ring, direct>(all);
  add_hierarchical<direct, tree>(all);
  add_hierarchical<automatic, automatic>(all);
  add_multilane<direct, butterfly>(all);
  add_multilane<butterfly, ring>(all);
  add_multilane<tree, direct>(all);
  all.insert(all.end(), {entry<all_reduce_policy, multilane<direct, circulant>>(),
                         entry<all_reduce_policy, hierarchical<numa, circulant>>(),
                         entry<reduce_policy, multilane<direct, two_trees>>(),
                         entry<broadcast_policy, multilane<direct, two_trees>>(),
                         entry<all_to_all_policy, multilane<direct, direct>>(),
                         entry<all_reduce_policy, ring>(), entry<all_gather_v_policy, ring>(),
                         entry<reduce_scatter_v_policy, ring>()});
  for (const std::size_t bytes : {small, large}) {
    all.insert(all.end(), {entry<all_reduce_policy, numa>(nullptr, bytes),
                           entry<reduce_policy, numa>(nullptr, bytes),
                           entry<broadcast_policy, numa>(nullptr, bytes)});
  }
  return all;
}

/// A statement is a bound, and on a power of two it is exact.
void check_fixed(int n, int root) {
  for (const built_in& policy : fixed_policies()) {
    const coll::verification found =
        policy.verify({.ranks = n, .bytes = policy.bytes, .root = root});
    INFO(found.text);
    REQUIRE(found);
    if (policy.states == nullptr || n == 1) continue;
    const statement stated =
        policy.states(n, static_cast<int>(std::bit_width(static_cast<unsigned>(n - 1))));
    const double buffers =
        static_cast<double>(found.most.bytes) / static_cast<double>(policy.bytes);
    CHECK(found.most.steps <= stated.steps);
    CHECK(buffers <= stated.buffers + 1e-5);
    if (!std::has_single_bit(static_cast<unsigned>(n)) || root != 0) continue;
    CHECK(found.most.steps == stated.steps);
    CHECK(buffers == stated.buffers);
  }
}

std::vector<int> hosts_of(int ranks, int (*host)(int)) {
  std::vector<int> hosts(static_cast<std::size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank) hosts[static_cast<std::size_t>(rank)] = host(rank);
  return hosts;
}

void check_composed(int n, int (*host)(int)) {
  for (const built_in& policy : composed_policies()) {
    const coll::verification found =
        policy.verify({.ranks = n,
                       .bytes = policy.bytes,
                       .root = n * 2 / 3,
                       .hosts = hosts_of(n, host),
                       .numa_nodes = hosts_of(n, [](int rank) { return rank / 3 % 2; }),
                       .caches = hosts_of(n, [](int rank) { return rank / 12; })});
    INFO(found.text);
    REQUIRE(found);
  }
}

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

TEST_CASE("built-in policies are right on 1 to 64 ranks, at the cost that they state", "[verify]") {
  for (int n = 1; n <= 64; ++n) {
    check_fixed(n, 0);
    if (n <= 17) check_fixed(n, n - 1), check_fixed(n, n / 2);
  }
}

TEST_CASE("policies that go by host are right on 1 to 64 ranks, however they lie", "[verify]") {
  int (*const placements[])(int) = {[](int rank) { return rank / 5; },
                                    [](int rank) { return rank * rank % 7; }, [](int) { return 0; },
                                    [](int rank) { return rank; }};
  for (int n = 1; n <= 64; ++n) {
    for (int index = 0; index < 4; ++index) {
      if (n <= 12 || n % 4 == index) check_composed(n, placements[index]);
    }
  }
}

TEST_CASE("built-in policies are right on 1,000 ranks", "[.thousand]") {
  check_fixed(1000, 617);
  check_composed(1000, [](int rank) { return rank / 24; });
}

TEST_CASE("hierarchical sends each byte between two hosts once", "[verify]") {
  const auto across = [](auto verify, std::size_t bytes) {
    std::size_t total = 0;
    const coll::verify_options options{.ranks = 16,
                                       .bytes = bytes,
                                       .root = 3,
                                       .hosts = hosts_of(16, [](int rank) { return rank % 2; })};
    for (const auto& each : verify(options).ranks) total += each.bytes_across;
    return total;
  };
  using algo = hierarchical<direct, ring>;
  using verifier = coll::verification (*)(const coll::verify_options&);
  CHECK(across(verifier{coll::verify<coll::all_reduce_policy<algo>>}, large) == 2 * large);
  CHECK(across(verifier{coll::verify<coll::all_reduce_policy<direct>>}, large) == 16 * large);
  CHECK(across(verifier{coll::verify<coll::broadcast_policy<algo>>}, large) == large);
  CHECK(across(verifier{coll::verify<coll::reduce_policy<algo>>}, large) == large);
  CHECK(across(verifier{coll::verify<coll::all_gather_policy<algo>>}, 100) == 1600);
  CHECK(across(verifier{coll::verify<coll::reduce_scatter_policy<algo>>}, 100) == 1600);
}

TEST_CASE("a policy from outside the library is proved like any", "[verify]") {
  for (int n = 1; n <= 64; ++n) REQUIRE(coll::verify<coll::all_reduce_policy<torus>>(n));
  CHECK(coll::verify<coll::barrier_policy<torus>>(12));
  const coll::verification square = coll::verify<coll::all_reduce_policy<torus>>(64);
  CHECK(square.most.steps == 28);
  CHECK(square.most.links == 4);
  CHECK(square.most.bytes == coll::verify<coll::all_reduce_policy<ring>>(64).most.bytes);
}

TEST_CASE("verify names the rank, the step and the flaw of a wrong policy", "[verify]") {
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

TEST_CASE("verify refuses options that make no sense", "[verify]") {
  using policy = coll::reduce_policy<ring>;
  CHECK_THROWS_AS(coll::verify<policy>(0), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .root = 3}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .hosts = {0, 1}}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .caches = {0, 1}}), coll::error);
  CHECK_THROWS_AS(coll::verify<policy>({.ranks = 3, .ordered = true}), coll::error);
}

TEST_CASE("the drawing has an arrow for each message, and a name stays text", "[verify]") {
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
