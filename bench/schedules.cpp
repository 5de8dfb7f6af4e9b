// What `automatic` costs on clusters too large to run, as coll::verify counts it, against the lower
// bounds. A schedule is priced as 5 us a step, plus its busiest host's bytes at 12.5 GB/s.
//
//   tools/dev counted          the clusters of up to 512 ranks
//   tools/dev counted large    1,024 hosts of 8 ranks, which takes minutes and gigabytes to prove
//
// It fails if a cost is over 1.5 times its bound, their geometric mean is over 1.2, or a short call
// takes more than ceil(log2 n) + 2 steps.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <malloc.h>

#include <coll/verify.hpp>
#include <detail/schedule/host_map.hpp>

namespace {

struct cluster {
  int hosts;
  int per_host;
  bool round_robin = false;
};

struct collective {
  const char* name;
  coll::verification (*verify)(const coll::verify_options&);
  bool has_blocks;
  int passes;  ///< How many times the data must go round: twice in an all-reduce.
  bool is_rooted;
};

struct counted {
  int steps;
  double host_bytes;
};

counted count(const collective& call, const cluster& where, std::size_t bytes) {
  const int ranks = where.hosts * where.per_host;
  coll::verify_options job{.ranks = ranks, .bytes = bytes, .root = ranks / 3};
  if (call.has_blocks && bytes > 8) job.bytes /= static_cast<std::size_t>(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    job.hosts.push_back(where.round_robin ? rank % where.hosts : rank / where.per_host);
  const coll::verification proof = call.verify(job);
  if (!proof) throw std::runtime_error(proof.text);
  std::vector<std::size_t> sent(static_cast<std::size_t>(where.hosts));
  for (std::size_t rank = 0; rank < job.hosts.size(); ++rank)
    sent[static_cast<std::size_t>(job.hosts[rank])] += proof.ranks[rank].bytes_across;
  return {proof.most.steps, static_cast<double>(std::ranges::max(sent))};
}

double price(const counted& cost) { return 5.0 * cost.steps + cost.host_bytes / 12'500; }

/// Takes a rank's steps, and only counts them.
struct step_counter final : coll::detail::step_sink {
  void perform(const coll::detail::step& /*verb*/) override { ++steps; }
  int steps = 0;
};

/// The median of several times.
template <class Work>
double microseconds_for(const Work& work) {
  std::vector<double> times(9);
  for (double& each : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    each =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// What one rank spends before it sends anything. These are timed, and no target applies.
void time_planning(const cluster& where) {
  using namespace coll::detail;
  const int ranks = where.hosts * where.per_host;
  std::vector<location> places;
  places.reserve(static_cast<std::size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank)
    places.push_back({rank / where.per_host, rank % where.per_host / 4});
  std::unique_ptr<host_map> layout;
  const std::size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
  const double mapping =
      microseconds_for([&] { layout = std::make_unique<host_map>(places, false); });
  std::printf("a communicator's tables of hosts and domains: %.0f us and %zu KiB, and it has two\n",
              mapping, (mallinfo2().uordblks + mallinfo2().hblkhd - before) / 1024);
  for (const std::size_t bytes : {8U, 1U << 20, 64U << 20}) {
    const coll::call_shape shape = laid_out({.bytes = bytes}, layout->view());
    const algorithm_list all = coll::all_reduce_policy<coll::automatic>::algorithms();
    const algorithm* chosen = nullptr;
    const double choosing =
        microseconds_for([&] { chosen = &choose(all, shape, all_reduce_call::rules); });
    step_counter counter;
    const int parts = slicing::parts_of(cutting::divided, shape.ranks, chosen->plan_for(shape));
    verbs<step_sink> p(counter, 0, shape, frame::in_place(nullptr, bytes), parts, true);
    const double planning = microseconds_for([&] {
      counter.steps = 0;
      chosen->run(p);
    });
    std::printf("all_reduce of %zu B: %.1f us to choose, and %.1f us to make a slice's %d verbs\n",
                bytes, choosing, planning, counter.steps);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace coll;
  const std::vector<collective> calls{
      {"all_reduce", verify<all_reduce_policy<automatic>>, false, 2, false},
      {"all_gather", verify<all_gather_policy<automatic>>, true, 1, false},
      {"reduce_scatter", verify<reduce_scatter_policy<automatic>>, true, 1, false},
      {"broadcast", verify<broadcast_policy<automatic>>, false, 1, true}};
  std::vector<cluster> clusters{{8, 8}, {8, 8, true}, {13, 6}, {48, 1}, {64, 8}};
  if (argc > 1 && argv[1] == std::string_view("large")) {
    clusters = {{1024, 8}};
    time_planning(clusters.front());
  }

  std::puts("                                8 B: steps   cost/bound (steps, bytes/bound)");
  std::puts(
      "cluster           collective       (limit)   1 MiB              8 MiB              64 MiB");
  double worst = 0, logs = 0, cells = 0;
  bool is_short_enough = true;
  for (const cluster& where : clusters) {
    const int log =
        static_cast<int>(std::bit_width(static_cast<unsigned>(where.hosts * where.per_host - 1)));
    for (const collective& call : calls) {
      const int steps = count(call, where, 8).steps;
      is_short_enough &= steps <= log + 2;
      std::printf("%4d x %d %-8s %-15s %3d (%2d) ", where.hosts, where.per_host,
                  where.round_robin ? "cyclic" : "", call.name, steps, log + 2);
      for (const std::size_t bytes : {1U << 20, 8U << 20, 64U << 20}) {
        const double share = call.is_rooted ? 1 : 1 - 1.0 / where.hosts;
        const counted bound{call.passes * log, call.passes * share * static_cast<double>(bytes)};
        const counted found = count(call, where, bytes);
        const double ratio = price(found) / price(bound);
        std::printf("  %.2f (%4d, %.2f)", ratio, found.steps, found.host_bytes / bound.host_bytes);
        worst = std::max(worst, ratio);
        logs += std::log(ratio);
        ++cells;
      }
      std::puts("");
      std::fflush(stdout);
    }
  }
  const double mean = std::exp(logs / cells);
  std::printf("cost/bound: worst %.2f, geometric mean %.2f\n", worst, mean);
  return worst <= 1.5 && mean <= 1.2 && is_short_enough ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
