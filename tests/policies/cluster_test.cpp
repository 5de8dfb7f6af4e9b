// What the algorithms that know the machine cost, as `verify` counts it.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#include <coll/verify.hpp>
#include <detail/schedule/host_map.hpp>
#include <detail/schedule/selector.hpp>

#include "../support/catch.hpp"

namespace {
struct in_halves {};
}  // namespace

/// Holds two scratch regions, and has `automatic` work on half of the buffer at a time.
template <>
struct coll::all_reduce_policy<in_halves> {
  static constexpr std::string_view name = "in halves";
  static constexpr bool keeps_rank_order = false;

  static void run(primitives auto& p) {
    const region first = p.scratch(), second = p.scratch();
    const int n = p.size();
    const region in = p.input().parts(0, n / 2), out = first.parts(0, n / 2);
    delegate<reduce_scatter_policy<automatic>>(p, in, out.part(p.rank()));
    delegate<all_gather_policy<automatic>>(p, out.part(p.rank()), out);
    const region rest = second.parts(n / 2, n);
    delegate<reduce_policy<automatic>>(p, p.input().parts(n / 2, n), rest);
    delegate<broadcast_policy<automatic>>(p, rest, rest);
    p.copy(out, p.output().parts(0, n / 2));
    p.copy(rest, p.output().parts(n / 2, n));
  }
};

namespace {

constexpr std::size_t long_buffer = 720'720 * 64;  // Any number of parts up to 16 divides it.

/// Hosts of those sizes, whose ranks are consecutive or else dealt round robin.
std::vector<int> cluster_of(std::vector<int> sizes, bool round_robin = false) {
  std::vector<int> hosts;
  for (int left = std::reduce(sizes.begin(), sizes.end()); left > 0;) {
    for (std::size_t host = 0; host < sizes.size(); ++host) {
      const int dealt = round_robin ? std::min(sizes[host], 1) : sizes[host];
      hosts.insert(hosts.end(), static_cast<std::size_t>(dealt), static_cast<int>(host));
      sizes[host] -= dealt;
      left -= dealt;
    }
  }
  return hosts;
}

std::vector<int> even_cluster(int hosts, int each, bool round_robin = false) {
  return cluster_of(std::vector<int>(static_cast<std::size_t>(hosts), each), round_robin);
}

std::vector<coll::detail::location> places_on(const std::vector<int>& hosts) {
  std::vector<coll::detail::location> places(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) places[rank].host = hosts[rank];
  return places;
}

struct counted_call {
  coll::verification proof;
  std::size_t host_bytes;  ///< That the busiest host sends.
};

template <class Policy>
counted_call count_call(const std::vector<int>& hosts, std::size_t bytes, bool ordered = false) {
  const int ranks = static_cast<int>(hosts.size());
  counted_call found{coll::verify<Policy>({.ranks = ranks,
                                           .bytes = bytes,
                                           .root = ranks * 2 / 3,
                                           .hosts = hosts,
                                           .ordered = ordered}),
                     0};
  INFO(found.proof.text);
  REQUIRE(found.proof);
  std::vector<std::size_t> sent(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank)
    sent[static_cast<std::size_t>(hosts[rank])] += found.proof.ranks[rank].bytes_across;
  found.host_bytes = std::ranges::max(sent);
  return found;
}

template <template <class> class Policy>
counted_call count_automatic(const std::vector<int>& hosts, std::size_t bytes,
                             bool ordered = false) {
  return count_call<Policy<coll::automatic>>(hosts, bytes, ordered);
}

int log2_of(std::size_t ranks) { return static_cast<int>(std::bit_width(ranks - 1)); }

/// The bytes that a policy sends between ranks with different labels.
template <class Policy>
std::size_t bytes_between(const coll::verify_options& options, const std::vector<int>& labels) {
  coll::verify_options drawn = options;
  drawn.draw = true;
  const coll::verification proof = coll::verify<Policy>(drawn);
  INFO(proof.text);
  REQUIRE(proof);
  std::size_t total = 0;
  const std::string& svg = proof.svg;
  for (auto at = svg.find("<title>rank "); at != std::string::npos;
       at = svg.find("<title>rank ", at + 1)) {
    std::size_t from = 0, step = 0, bytes = 0, to = 0;
    REQUIRE(std::sscanf(&svg[at], "<title>rank %zu, verb %zu: %zu bytes to rank %zu", &from, &step,
                        &bytes, &to) == 4);
    if (labels.at(from) != labels.at(to)) total += bytes;
  }
  return total;
}

/// What a policy states must be what it does, or a little more where it cannot know.
template <class Policy>
void check_stated_cost(const std::vector<int>& hosts, std::size_t bytes) {
  const coll::detail::host_map layout(places_on(hosts), false);
  const coll::cost stated =
      Policy::cost_for(coll::detail::laid_out({.bytes = bytes}, layout.view()));
  const counted_call found = count_call<Policy>(hosts, bytes);
  const auto steps =
      static_cast<int>(stated.across.steps + stated.within.steps + stated.within_domain.steps);
  INFO(found.proof.text << "; it states " << steps << " steps");
  CHECK(steps + 1 >= found.proof.most.steps);  // A root that is not a leader adds one.
  CHECK(steps <= found.proof.most.steps + 2);
  CHECK(stated.across.shared_bytes + hosts.size() >= found.host_bytes);
  CHECK(stated.across.shared_bytes <= found.host_bytes + hosts.size());
}

}  // namespace

TEST_CASE("a long call costs a host the least bytes, however its ranks are placed", "[cluster]") {
  for (const bool round_robin : {false, true}) {
    for (const auto& [hosts, each] :
         {std::pair{2, 2}, {3, 2}, {4, 2}, {7, 3}, {8, 8}, {13, 6}, {48, 1}}) {
      INFO(hosts << " hosts of " << each << (round_robin ? ", round robin" : ""));
      const std::vector<int> cluster = even_cluster(hosts, each, round_robin);
      const std::size_t block = long_buffer / cluster.size(), slack = 2 * cluster.size();
      const std::size_t others = block * static_cast<std::size_t>((hosts - 1) * each);
      CHECK(count_automatic<coll::all_reduce_policy>(cluster, long_buffer).host_bytes <=
            2 * (others + slack));
      CHECK(count_automatic<coll::all_gather_policy>(cluster, block).host_bytes == others);
      CHECK(count_automatic<coll::reduce_scatter_policy>(cluster, block).host_bytes == others);
      CHECK(count_automatic<coll::broadcast_policy>(cluster, long_buffer).host_bytes ==
            long_buffer);
      CHECK(count_automatic<coll::reduce_policy>(cluster, long_buffer).host_bytes == long_buffer);
    }
  }
}

TEST_CASE("hosts of unlike size cost no extra bytes", "[cluster]") {
  for (const std::vector<int>& sizes : {std::vector{2, 1},
                                        {2, 2, 1},
                                        {8, 8, 8, 4},
                                        {8, 8, 8, 1},
                                        {2, 4, 6, 8},
                                        {8, 1, 1, 1},
                                        {6, 3, 4, 5, 7, 3, 8}}) {
    for (const bool round_robin : {false, true}) {
      const std::vector<int> cluster = cluster_of(sizes, round_robin);
      INFO(sizes.size() << " hosts of " << cluster.size() << " ranks");
      const std::size_t block = long_buffer / cluster.size();
      // The smallest host must be sent, or must send, the blocks of all the others.
      const std::size_t others =
          block * (cluster.size() - static_cast<std::size_t>(std::ranges::min(sizes)));
      CHECK(count_automatic<coll::all_reduce_policy>(cluster, long_buffer).host_bytes <=
            2 * (long_buffer - long_buffer / sizes.size() + cluster.size()));
      using lanes = coll::multilane<coll::direct, coll::ring>;
      CHECK(count_call<coll::all_gather_policy<lanes>>(cluster, block).host_bytes == others);
      CHECK(count_call<coll::reduce_scatter_policy<lanes>>(cluster, block).host_bytes == others);
      CHECK(count_automatic<coll::all_gather_policy>(cluster, block).host_bytes <= others);
      // Where a few lanes would have to reduce for many ranks, the plain ring is expected to win.
      CHECK(count_automatic<coll::reduce_scatter_policy>(cluster, block).host_bytes <=
            block * (cluster.size() - 1));
      CHECK(count_automatic<coll::broadcast_policy>(cluster, long_buffer).host_bytes ==
            long_buffer);
    }
  }
}

TEST_CASE("every rank of a host sends an equal share of its bytes", "[cluster]") {
  const std::vector<int> cluster = even_cluster(5, 4, true);
  for (const counted_call& call :
       {count_automatic<coll::all_reduce_policy>(cluster, long_buffer),
        count_automatic<coll::all_gather_policy>(cluster, long_buffer / 20),
        count_automatic<coll::reduce_scatter_policy>(cluster, long_buffer / 20),
        count_automatic<coll::broadcast_policy>(cluster, long_buffer),
        count_automatic<coll::reduce_policy>(cluster, long_buffer)}) {
    INFO(call.proof.text);
    CHECK(call.proof.most.bytes_across * 4 <= call.host_bytes + 80);
  }
}

TEST_CASE("an operator that needs the order costs no extra bytes on a few hosts", "[cluster]") {
  const counted_call call =
      count_automatic<coll::all_reduce_policy>(even_cluster(6, 4), long_buffer, true);
  CHECK(call.host_bytes == 2 * (long_buffer - long_buffer / 6));
}

TEST_CASE("a ring leaves each host once, whatever the rank numbers", "[cluster]") {
  using coll::ring;
  const std::vector<int> cluster = even_cluster(4, 3, true);
  CHECK(count_call<coll::all_reduce_policy<ring>>(cluster, 12).host_bytes == 22);
  CHECK(count_call<coll::all_gather_policy<ring>>(cluster, 1).host_bytes == 11);
  CHECK(count_call<coll::reduce_scatter_policy<ring>>(cluster, 1).host_bytes == 11);
  CHECK(count_call<coll::broadcast_policy<ring>>(cluster, 12).host_bytes == 12);
  CHECK(count_call<coll::reduce_policy<ring>>(cluster, 12).host_bytes == 12);
}

TEST_CASE("a short call takes at most ceil(log2 n) + 2 steps", "[cluster]") {
  for (const int hosts : {1, 2, 3, 5, 9, 17}) {
    for (const int each : {1, 2, 3, 6, 18, 40}) {
      if (hosts * each > 200) continue;
      coll::verify_options options{.ranks = hosts * each,
                                   .bytes = 8,
                                   .root = hosts * each - 1,
                                   .hosts = even_cluster(hosts, each)};
      for (int rank = 0; rank < options.ranks; ++rank) {
        options.numa_nodes.push_back(rank % each * 2 / each);
        options.caches.push_back(rank % each / 5);
      }
      const auto check = [&]<template <class> class... Policies>() {
        for (const coll::verification& proof :
             {coll::verify<Policies<coll::automatic>>(options)...}) {
          INFO(hosts << " hosts: " << proof.text);
          REQUIRE(proof);
          CHECK(proof.most.steps <= log2_of(options.hosts.size()) + 2);
        }
      };
      using namespace coll;
      check.operator()<all_reduce_policy, reduce_policy, broadcast_policy, all_gather_policy,
                       reduce_scatter_policy, gather_policy, scatter_policy, all_to_all_policy,
                       barrier_policy>();
      options.ordered = true;
      check.operator()<all_reduce_policy, reduce_policy, reduce_scatter_policy>();
    }
  }
}

TEST_CASE("a short all-to-all has one message from each host for each rank", "[cluster]") {
  for (const std::vector<int>& cluster :
       {even_cluster(4, 8), even_cluster(4, 8, true), cluster_of({8, 8, 8, 5})}) {
    coll::verify_options options{
        .ranks = static_cast<int>(cluster.size()), .bytes = 8, .hosts = cluster, .draw = true};
    const coll::verification proof =
        coll::verify<coll::all_to_all_policy<coll::automatic>>(options);
    REQUIRE(proof);
    std::size_t messages = 0, local = 0;
    for (std::size_t rank = 0; rank < cluster.size(); ++rank) {
      messages += proof.ranks[rank].messages;
      local += 2 * static_cast<std::size_t>(std::ranges::count(cluster, cluster[rank]) - 1);
    }
    CHECK(messages - local == 3 * cluster.size());
    CHECK(proof.most.steps == 2);
  }
}

TEST_CASE("within a host, data enters each NUMA node and each cache once", "[cluster]") {
  // Ranks alternate between the sockets, as Open MPI deals them.
  coll::verify_options options{.ranks = 64, .bytes = long_buffer, .root = 37};
  for (int rank = 0; rank < options.ranks; ++rank) {
    options.numa_nodes.push_back(rank % 2);
    options.caches.push_back(rank % 8);
  }
  using namespace coll;
  CHECK(bytes_between<broadcast_policy<numa>>(options, options.numa_nodes) == long_buffer);
  // A chain leaves the root's node, and comes back for the ranks that are before the root.
  CHECK(bytes_between<broadcast_policy<automatic>>(options, options.numa_nodes) <= 2 * long_buffer);
  CHECK(bytes_between<broadcast_policy<numa>>(options, options.caches) == 7 * long_buffer);
  CHECK(bytes_between<all_reduce_policy<numa>>(options, options.numa_nodes) == 2 * long_buffer);
  CHECK(bytes_between<reduce_policy<numa>>(options, options.numa_nodes) == long_buffer);
  options.bytes = 64;
  CHECK(bytes_between<all_reduce_policy<automatic>>(options, options.numa_nodes) == 2 * 64);
  CHECK(bytes_between<all_reduce_policy<direct>>(options, options.numa_nodes) == 64 * 32 * 64);
}

TEST_CASE("the costs that policies state are those that verify counts", "[cluster]") {
  using namespace coll;
  for (const std::vector<int>& cluster :
       {even_cluster(8, 1), even_cluster(8, 4, true), even_cluster(13, 2)}) {
    const std::size_t block = long_buffer / cluster.size();
    check_stated_cost<all_reduce_policy<direct>>(cluster, long_buffer);
    check_stated_cost<all_reduce_policy<ring>>(cluster, long_buffer);
    check_stated_cost<all_reduce_policy<hierarchical<numa, circulant>>>(cluster, long_buffer);
    check_stated_cost<all_reduce_policy<multilane<direct, direct>>>(cluster, long_buffer);
    check_stated_cost<all_reduce_policy<multilane<direct, circulant>>>(cluster, long_buffer);
    check_stated_cost<broadcast_policy<direct>>(cluster, long_buffer);
    check_stated_cost<broadcast_policy<multilane<direct, ring>>>(cluster, long_buffer);
    check_stated_cost<broadcast_policy<multilane<direct, two_trees>>>(cluster, long_buffer);
    check_stated_cost<reduce_policy<multilane<direct, two_trees>>>(cluster, long_buffer);
    check_stated_cost<all_gather_policy<multilane<direct, butterfly>>>(cluster, block);
    check_stated_cost<all_gather_policy<multilane<direct, ring>>>(cluster, block);
    check_stated_cost<reduce_scatter_policy<multilane<direct, butterfly>>>(cluster, block);
    check_stated_cost<all_to_all_policy<multilane<direct, direct>>>(cluster, 64);
  }
}

TEST_CASE("a policy can delegate any region to automatic, while it holds scratch", "[cluster]") {
  for (const std::size_t bytes : {std::size_t{8}, long_buffer}) {
    count_call<coll::all_reduce_policy<in_halves>>(even_cluster(2, 2), bytes);
    coll::verify_options options{.ranks = 256, .bytes = bytes, .hosts = even_cluster(4, 64)};
    for (int rank = 0; rank < options.ranks; ++rank) {
      options.numa_nodes.push_back(rank / 32);
      options.caches.push_back(rank / 8);
    }
    const coll::verification proof = coll::verify<coll::all_reduce_policy<in_halves>>(options);
    INFO(proof.text);
    CHECK(proof);
  }
}

TEST_CASE("lanes keep their plan where hosts choose different algorithms", "[cluster]") {
  using lanes = coll::multilane<coll::automatic, coll::ring>;
  for (const std::size_t block : {8U, 4096U, 65536U})
    count_call<coll::reduce_scatter_policy<lanes>>(cluster_of({48, 32}), block);
}

TEST_CASE("a choice does not depend on the calls before it", "[cluster]") {
  using namespace coll::detail;
  const host_map layout(places_on(even_cluster(128, 8)), false);
  const selector remembering;
  const auto check = [&]<class Collective>(Collective, int root) {
    using policy = typename Collective::template policy<coll::automatic>;
    coll::call_shape shape = laid_out({.bytes = 1 << 20, .root = root}, layout.view());
    const int afresh = choose(policy::algorithms(), shape, Collective::rules).id;
    remembering.decide(Collective::rules, policy::algorithms, 128, shape);
    return shape.tuned == afresh;
  };
  for (int root = 0; root < 1024; ++root)
    REQUIRE((check(all_reduce_call{}, 0) && check(reduce_call{}, root) &&
             check(broadcast_call{}, root)));
}

TEST_CASE("many ranks of a host do not each send a short message to every other", "[cluster]") {
  using namespace coll::detail;
  const auto chosen = []<class Collective>(Collective, int ranks, std::size_t bytes) {
    using policy = typename Collective::template policy<coll::automatic>;
    const coll::call_shape shape = regrouped({.bytes = bytes}, ranks, 1);
    return std::string(choose(policy::algorithms(), shape, Collective::rules).name);
  };
  for (const std::size_t bytes : {64U, 512U, 4096U}) {
    CAPTURE(bytes);
    CHECK(chosen(inclusive_scan_call{}, 16, bytes) != "direct");
    CHECK(chosen(exclusive_scan_call{}, 16, bytes) != "direct");
    CHECK(chosen(reduce_call{}, 16, 16 * bytes) != "direct");
    CHECK(chosen(reduce_call{}, 8, 16 * bytes) == "direct");
    CHECK(chosen(inclusive_scan_call{}, 8, 32 * bytes) == "ring");
  }
}

TEST_CASE("on loopback, a message costs its sender more and no slices overlap", "[cluster]") {
  using namespace coll::detail;
  const auto chosen = []<class Collective>(Collective, int ranks, std::size_t bytes,
                                           bool loopback) {
    using policy = typename Collective::template policy<coll::automatic>;
    const coll::call_shape shape =
        regrouped({.bytes = bytes, .is_loopback = loopback}, ranks, ranks);
    const algorithm& one = choose(policy::algorithms(), shape, Collective::rules);
    return concat(one.name, overlaps_slices(shape, one.plan_for(shape)) ? ", overlapped" : "");
  };
  CHECK(chosen(all_gather_call{}, 8, 64, false) == "direct");
  CHECK(chosen(all_gather_call{}, 8, 64, true) == "butterfly");
  CHECK(chosen(all_gather_call{}, 4, 64, true) == "direct");
  CHECK(chosen(all_reduce_call{}, 6, 512, true) != "direct");
  CHECK(chosen(reduce_call{}, 8, 256 * kibibyte, true) == "tree");
  CHECK(chosen(reduce_call{}, 4, 16 * kibibyte, true) == "direct");
  CHECK(chosen(all_to_all_call{}, 6, 10 * kibibyte, true) != "ring");
  CHECK(chosen(broadcast_call{}, 8, long_buffer, false).ends_with("overlapped"));
  CHECK(chosen(broadcast_call{}, 8, 16 * mebibyte, true) == "ring");
}
