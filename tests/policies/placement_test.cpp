// The algorithms that know the machine, in real jobs on hosts and domains that the test makes up.

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include <detail/channel/shm_queue.hpp>
#include <detail/os/cpu_topology.hpp>
#include <detail/state/call_state.hpp>

#include "../support/catch.hpp"
#include "../support/job.hpp"
#include "../support/planned_call.hpp"
#include "../support/scratch_file.hpp"

using test::expect;

namespace {

struct probe {};

/// Has `automatic` run one algorithm of a collective, as a tuning table would.
void force(coll::communicator& comm, std::size_t collective, int algorithm) {
  using coll::detail::tuning_table;
  coll::detail::access::context(comm).retune(
      std::make_shared<const tuning_table>(tuning_table{{{collective, algorithm}}}));
}

template <class... Collectives>
std::vector<coll::detail::algorithm_list> lists_of() {
  return {Collectives::template policy<coll::automatic>::algorithms()...};
}

/// In the order of `tunables`.
std::vector<coll::detail::algorithm_list> built_in_lists() {
  using namespace coll::detail;
  return lists_of<all_reduce_call, reduce_call, reduce_scatter_call, inclusive_scan_call,
                  exclusive_scan_call, broadcast_call, all_gather_call, gather_call, scatter_call,
                  all_to_all_call, barrier_call>();
}

/// Each of `automatic`'s algorithms, with an operator that needs the order and one that does not.
void check_every_algorithm(coll::communicator& comm, std::size_t longest) {
  using enum test::call_type;
  const std::vector<std::vector<test::call_type>> types{{all_reduce},
                                                        {reduce},
                                                        {reduce_scatter, reduce_scatter_v},
                                                        {},
                                                        {},
                                                        {broadcast},
                                                        {all_gather, all_gather_v},
                                                        {},
                                                        {},
                                                        {all_to_all},
                                                        {barrier}};
  const std::vector<coll::detail::algorithm_list> lists = built_in_lists();
  std::mt19937_64 random(test::seed());
  for (std::size_t collective = 0; collective < lists.size(); ++collective) {
    for (const coll::detail::algorithm& each : lists[collective]) {
      force(comm, collective, each.id);
      for (const test::call_type type : types[collective]) {
        for (const std::size_t index : test::automatic_indices(type)) {
          const test::planned_call call(random(), type, index, comm.rank(), comm.size(), longest);
          std::vector<std::byte> memory = call.before;
          test::issue(comm.within(std::chrono::minutes(2)), call, memory.data()).wait();
          call.check(memory);
        }
      }
    }
  }
}

std::vector<float> ramp(std::size_t count, int rank) {
  std::vector<float> data(count);
  for (std::size_t i = 0; i < count; ++i)
    data[i] = static_cast<float>(i % 1021) + 2.0F * static_cast<float>(rank);
  return data;
}

template <class Algo>
void check_long_rooted(coll::communicator& comm) {
  constexpr std::size_t count = 1'500'007;
  for (const int root : {0, comm.size() - 2}) {
    std::vector<float> data = ramp(count, comm.rank());
    coll::broadcast(comm.with(Algo{}), data, root);
    expect(data == ramp(count, root), "broadcast");
    data = ramp(count, comm.rank());
    coll::reduce(comm.with(Algo{}), data, root, coll::avg{});
    for (std::size_t i = 0; comm.rank() == root && i < count; ++i)
      expect(data[i] == static_cast<float>(i % 1021) + static_cast<float>(comm.size() - 1),
             "reduce");
  }
}

}  // namespace

/// Tells the test what a policy's views of a host's domains are.
template <>
struct coll::barrier_policy<probe> : barrier_policy<direct> {
  static inline thread_local std::vector<int> seen;

  static void run(primitives auto& p) {
    const auto nodes = p.host().domains(), caches = nodes.host().domains();
    seen = {nodes.shape().hosts, nodes.host().size(), caches.shape().hosts, caches.host().size(),
            p.lane().rank()};
    barrier_policy<direct>::run(p);
  }
};

TEST_CASE("a table can name exactly the algorithms that automatic holds", "[placement]") {
  const std::vector<coll::detail::algorithm_list> lists = built_in_lists();
  for (std::size_t collective = 0; collective < lists.size(); ++collective) {
    std::string names;
    for (const coll::detail::algorithm& each : lists[collective])
      names += (names.empty() ? "" : "; ") + std::string(each.name);
    CHECK(names == coll::detail::tunables.at(collective).algorithms);
    CHECK(lists[collective].front().name == "direct");
  }
}

TEST_CASE("every algorithm is right on hosts of any size, in any order", "[placement]") {
  for (const std::vector<int>& hosts : {std::vector{0, 0, 1, 1},
                                        {0, 1, 2, 0, 1, 2},
                                        {0, 0, 0, 1, 2, 2, 1, 0, 1},
                                        {0, 1, 1, 1, 2},
                                        {0, 1, 2, 3, 4}}) {
    INFO(hosts.size() << " ranks");
    test::require_success(test::run_placed(hosts, [](coll::communicator& comm) {
      check_every_algorithm(comm, 200);
      check_every_algorithm(comm, 700'000);
    }));
  }
}

TEST_CASE("every algorithm is right on a host with NUMA nodes and caches", "[placement]") {
  const auto body = [](coll::communicator& comm) { check_every_algorithm(comm, 150'000); };
  test::require_success(test::run_job({}, 9, body, {.topology = "numa=5,cache=2"}));
  test::require_success(
      test::run_placed({0, 1, 0, 1, 0, 1, 0, 1, 0}, body, {.topology = "cache=2"}));
}

TEST_CASE("long broadcasts and reductions are right with their slices overlapped", "[placement]") {
  using namespace coll;
  for (const std::vector<int>& hosts :
       {std::vector{0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 0, 1, 2, 3, 3}}) {
    test::require_success(test::run_placed(hosts, [](communicator& comm) {
      check_long_rooted<two_trees>(comm);
      check_long_rooted<multilane<direct, two_trees>>(comm);
      check_long_rooted<multilane<direct, ring>>(comm);
    }));
  }
  test::require_success(
      test::run_job({test::ranks_as::threads, "trickle"}, 4, check_long_rooted<two_trees>));
}

TEST_CASE("a rank passes on later slices while an earlier one waits", "[placement]") {
  // Rank 5 reduces what ranks 3 and 2 send in one tree. Rank 2 is first a leaf there, and then
  // waits for ranks 4 and 5 in the other tree. Rank 4 comes only when rank 5 has reduced a second
  // slice.
  static std::atomic<int> reduced;
  reduced = 0;
  constexpr int in_message = 64 * 1024 / sizeof(int);
  const auto body = [](coll::communicator& comm) {
    const int rank = comm.rank();
    const auto counting_sum = [rank](int a, int b) {
      if (rank == 5) reduced.fetch_add(1, std::memory_order_relaxed);
      return a + b;
    };
    std::vector<int> data(16 * in_message, 1);
    coll::barrier(comm.with(coll::direct{}));
    for (int waited = 0; rank == 4 && waited < 20'000 && reduced <= 2 * in_message; ++waited)
      test::pause(std::chrono::milliseconds(1));
    expect(rank != 4 || reduced > 2 * in_message, "only the first slice went on");
    coll::reduce(comm.with(coll::two_trees{}), data, 0, coll::commutative(counting_sum));
    expect(rank != 0 || data == std::vector<int>(data.size(), 7));
  };
  test::require_success(test::run_placed({0, 1, 2, 3, 4, 5, 6}, body));
}

TEST_CASE("a rank that is lost while slices overlap is named by all", "[placement]") {
  const auto body = [](coll::communicator& comm) {
    std::vector<float> data(1 << 20);
    coll::barrier(comm.with(coll::direct{}));
    if (comm.rank() == 3) std::raise(SIGKILL);
    for (;;) coll::broadcast(comm.with(coll::two_trees{}), data, 0);
  };
  const test::outcomes ended = test::run_job({test::ranks_as::processes, "tcp"}, 6, body);
  for (const std::size_t rank : {0U, 1U, 2U, 4U, 5U})
    test::require_error(ended[rank], coll::errc::peer_lost, {3});
}

TEST_CASE("a broadcast's root writes its data once for all of its host", "[placement]") {
  using coll::detail::shm_queue;
  const auto body = [](coll::communicator& comm) {
    std::vector<float> data = ramp(1024, comm.rank());
    coll::broadcast(comm, data, 0);  // This offers the outbox.
    coll::barrier(comm);
    const std::size_t in_queues = test::resident_in_mappings_of(shm_queue::shared_bytes);
    data = ramp(1'000'000, comm.rank());
    coll::broadcast(comm, data, 0);
    expect(data == ramp(1'000'000, 0));
    expect(test::resident_in_mappings_of(shm_queue::shared_bytes) < in_queues + 65536,
           "a queue took a copy");
    expect(test::resident_in_mappings_of(shm_queue::outbox_bytes) >= 65536,
           "the outbox was not used");
  };
  test::require_success(test::run_job({test::ranks_as::processes, "shm"}, 5, body));
}

TEST_CASE("a rank that cannot map an outbox, or make one, gets and sends copies", "[placement]") {
  const auto body = [](coll::communicator& comm) {
    coll::barrier(comm.with(coll::direct{}));
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{0, limit.rlim_max};
    if (comm.rank() == 2) ::setrlimit(RLIMIT_NOFILE, &none);
    for (const int root : {0, 2, 0, 2}) {
      std::vector<float> data = ramp(300'000, comm.rank());
      coll::broadcast(comm.with(coll::direct{}), data, root);
      expect(data == ramp(300'000, root));
    }
    ::setrlimit(RLIMIT_NOFILE, &limit);
    coll::barrier(comm.with(coll::direct{}));
  };
  test::require_success(test::run_job({test::ranks_as::processes, "shm"}, 4, body));
}

TEST_CASE("a policy sees the NUMA nodes and caches that COLL_TOPOLOGY states", "[placement]") {
  const auto sees = [](const char* topology, const std::vector<int>& expected) {
    INFO(topology);
    const auto body = [&](coll::communicator& comm) {
      coll::barrier(comm.with(probe{}));
      expect(coll::barrier_policy<probe>::seen == expected);
    };
    test::require_success(test::run_job({}, 8, body, {.topology = topology}));
  };
  sees("numa=4,cache=2", {2, 4, 2, 2, 0});
  sees(" Cache = 2 , NUMA=4 ", {2, 4, 2, 2, 0});
  sees("cache=2", {4, 2, 1, 2, 0});
  sees("none", {1, 8, 1, 8, 0});
  for (const char* wrong : {"numa", "numa=0", "2x4", "numa=4,numa=2", "socket=2", "numa=4,"}) {
    const test::outcome ended =
        test::attempt([&] { std::ignore = coll::connect({.topology = wrong}); });
    CHECK(ended.says("such as numa=32,cache=8"));
  }
}

TEST_CASE("a rank is in the NUMA node and the cache that hold all its cores", "[placement]") {
  const test::scratch_file marker("");
  const std::filesystem::path root = marker.path() + ".sysfs";
  const auto put = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  };
  // Two nodes of two caches of two cores, each with a second thread 8 above it.
  put("node/online", "0,2");
  put("node/node0/cpulist", "0-3,8-11");
  put("node/node2/cpulist", "4-7,12-15");
  for (int core = 0; core < 16; ++core) {
    const std::string caches = coll::detail::concat("cpu/cpu", core, "/cache/index");
    const int first = core % 8 / 2 * 2;
    put(caches + "0/shared_cpu_list", coll::detail::concat(core % 8, ",", core % 8 + 8));
    put(caches + "1/shared_cpu_list",
        coll::detail::concat(first, "-", first + 1, ",", first + 8, "-", first + 9));
  }
  const auto place_of = [&](unsigned cores, const std::filesystem::path& sysfs) {
    const coll::detail::location found = coll::detail::locate_cores(
        {static_cast<char>(cores), static_cast<char>(cores >> 8)}, sysfs);
    return std::pair(found.numa_node, found.cache);
  };
  CHECK(place_of(1U << 0, root) == std::pair(0, 0));
  CHECK(place_of(1U << 15, root) == std::pair(2, 6));
  CHECK(place_of(0x0C0C, root) == std::pair(0, 2));
  CHECK(place_of(0x00F0, root) == std::pair(2, -1));
  CHECK(place_of(0xFFFF, root) == std::pair(-1, -1));
  CHECK(place_of(1, root / "missing") == std::pair(-1, -1));
  std::filesystem::remove_all(root);
}
