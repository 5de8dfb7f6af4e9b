#include "doctor.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <coll/collectives.hpp>
#include <detail/os/machine.hpp>
#include <detail/state/call_state.hpp>

namespace bench {
namespace {

using steady = std::chrono::steady_clock;

/// Beyond this many ranks, disjoint pairs are tested at once and only the worst are listed.
constexpr int few_ranks = 16;
constexpr std::size_t most_rows = 120;
/// How many times worse than the median of its transport makes a link slow.
constexpr double tolerance = 4;
constexpr std::chrono::seconds timeout{5};

struct finding {
  int low = 0;
  int high = 0;
  std::array<char, 4> transport{};  ///< "shm", "tcp" or "ucx".
  std::array<char, 64> route{};     ///< For UCX, the lower rank's transport and device.
  double latency = 0;               ///< One way, in microseconds.
  double bandwidth = 0;             ///< One way, in GB/s.
  std::array<char, 600> failure{};
  double badness = 0;

  [[nodiscard]] bool failed() const { return failure[0] != '\0'; }
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Half the median time of a round trip, in microseconds. It stops early on a slow link.
double bounce(coll::communicator& pair, std::size_t bytes, int most_trips) {
  const auto on = pair.within(timeout);
  std::vector<unsigned char> data(bytes), back(bytes);
  std::vector<double> times;
  const steady::time_point first = steady::now();
  for (bool more = true; more;) {
    if (pair.rank() == 1) {
      coll::recv(on, data, 0);
      coll::send(on, data, 0);
      more = data[0] != 0;
      continue;
    }
    more = std::ssize(times) + 1 < most_trips &&
           steady::now() - first < std::chrono::milliseconds(500);
    std::ranges::fill(data, static_cast<unsigned char>(more ? 1 + times.size() % 255 : 0));
    const steady::time_point start = steady::now();
    coll::send(on, data, 1);
    coll::recv(on, back, 1);
    times.push_back(std::chrono::duration<double, std::micro>(steady::now() - start).count() / 2);
    if (back != data) pair.abort("a message came back changed");
  }
  return times.empty() ? 0 : median(times);
}

/// A pair has a communicator of its own, so that its failure ends nothing else.
/// A split would need the very links that are in doubt.
finding test_pair(const coll::communicator& world, int low, int high) {
  const std::string name = coll::detail::concat("ranks ", low, " and ", high);
  coll::communicator pair =
      coll::detail::access::make<void>(coll::detail::access::context(world).make_part(
          {coll::detail::mix(1, name), name, {low, high}}));
  constexpr std::size_t bulk = std::size_t{4} << 20;
  finding found{low, high};
  try {
    found.latency = bounce(pair, 8, 101);
    found.bandwidth = bulk / bounce(pair, bulk, 5) / 1e3;
    coll::barrier(pair.within(timeout));
  } catch (const coll::error& failure) {
    std::string_view(failure.what()).copy(found.failure.data(), found.failure.size() - 1);
  }
  // Only now, since a link may fall back as it opens.
  const coll::detail::call_state& state = coll::detail::access::context(pair).state();
  const std::string route = state.owner()->rdma_route(high);
  route.copy(found.route.data(), found.route.size() - 1);
  std::string_view(state.facts().hosts == 1 ? "shm"
                   : route.empty()          ? "tcp"
                                            : "ucx")
      .copy(found.transport.data(), 3);
  return found;
}

/// In round k, the ranks that add up to k are partners.
void test_all(coll::communicator& comm, std::vector<finding>& own) {
  const int me = comm.rank(), n = comm.size();
  for (int round = 0; round < n; ++round) {
    const int partner = (round + n - me) % n, low = std::min(me, partner);
    for (int turn = 0; turn < (n <= few_ranks ? n : 1); ++turn) {
      if (partner != me && (n > few_ranks || turn == low)) {
        const finding found = test_pair(comm, low, std::max(me, partner));
        if (me == low) own.push_back(found);
      }
      // Through rank 0, which every rank is known to reach.
      coll::gather(comm.with(coll::direct{}), std::span<const int>(), std::span<int>(), 0);
      coll::broadcast(comm.with(coll::direct{}), std::span<int>(), 0);
    }
  }
}

void rate(std::vector<finding>& all, const char* transport) {
  std::vector<double> latencies, bandwidths;
  for (const finding& each : all) {
    if (std::string_view(transport) != each.transport.data() || each.failed()) continue;
    latencies.push_back(each.latency);
    bandwidths.push_back(each.bandwidth);
  }
  if (latencies.empty()) return;
  const double latency = median(latencies), bandwidth = median(bandwidths);
  std::printf("# %s: %zu pairs work; median %.2f us, %.2f GB/s\n", transport, latencies.size(),
              latency, bandwidth);
  for (finding& each : all) {
    if (std::string_view(transport) != each.transport.data() || each.failed()) continue;
    each.badness = std::max(each.latency / latency, bandwidth / each.bandwidth);
  }
}

using host_label = std::array<char, 64>;

void print(std::vector<finding>& all, const std::vector<host_label>& hosts) {
  std::printf("# coll-bench --doctor: %zu ranks, %zu pairs\n", hosts.size(), all.size());
  for (const char* transport : {"shm", "tcp", "ucx"}) rate(all, transport);
  const auto failed = std::ranges::count_if(all, &finding::failed);
  const auto slow =
      std::ranges::count_if(all, [](const finding& each) { return each.badness > tolerance; });
  if (all.size() > most_rows) {
    std::ranges::sort(all, std::ranges::greater{},
                      [](const finding& each) { return each.failed() ? 1e300 : each.badness; });
    all.resize(most_rows);
    std::printf("# The worst %zu:\n", most_rows);
  } else {
    std::ranges::sort(all, {}, [](const finding& each) { return std::pair(each.low, each.high); });
  }
  std::printf("#%5s %5s %9s %12s %10s  %s\n", "rank", "rank", "transport", "latency (us)", "GB/s",
              "hosts");
  for (const finding& each : all) {
    std::printf("%6d %5d %9s %12.2f %10.3f  %s %s", each.low, each.high, each.transport.data(),
                each.latency, each.bandwidth, hosts[static_cast<std::size_t>(each.low)].data(),
                hosts[static_cast<std::size_t>(each.high)].data());
    if (each.route[0] != '\0') std::printf(", by %s", each.route.data());
    if (each.failed())
      std::printf("  <-- FAILED (rank 0 below is %d, and rank 1 is %d)\n%s", each.low, each.high,
                  each.failure.data());
    if (each.badness > tolerance)
      std::printf("  <-- SLOW: %.0f times worse than the median", each.badness);
    std::printf("\n");
  }
  std::printf("# %td failed, %td slow\n", failed, slow);
}

bool collect(coll::communicator& comm, const std::vector<finding>& own) {
  const auto on = comm.with(coll::direct{});
  host_label name{};
  coll::detail::host_name().copy(name.data(), name.size() - 1);
  std::vector<host_label> hosts(static_cast<std::size_t>(comm.size()));
  coll::gather(on, std::span(&name, 1), hosts, 0);
  const std::vector<std::size_t> counts = coll::gather(on, own.size(), 0);
  std::vector<finding> all(comm.rank() == 0 ? hosts.size() * (hosts.size() - 1) / 2 : 0);
  coll::gather_v(on, own, all, counts, 0);
  bool works = std::ranges::none_of(all, &finding::failed);
  if (comm.rank() == 0) print(all, hosts);
  std::fflush(stdout);
  coll::broadcast(on, works, 0);
  return works;
}

}  // namespace

bool examine_links(coll::communicator& comm) {
  std::vector<finding> own;
  try {
    test_all(comm, own);
    return collect(comm, own);
  } catch (const coll::error&) {
    // A link of rank 0's is at fault, and the error names it. Each rank tells what it had found.
    for (const finding& each : own) {
      std::printf("ranks %d and %d: %.2f us, %.3f GB/s %s\n", each.low, each.high, each.latency,
                  each.bandwidth, each.failure.data());
    }
    throw;
  }
}

}  // namespace bench
