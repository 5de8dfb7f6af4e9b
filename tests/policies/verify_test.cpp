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
