// coll-bench: times and checks collectives in the job that it is started in.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <coll/bench.hpp>
#include <coll/coll.hpp>
#include <detail/config/launch.hpp>
#include <detail/state/call_state.hpp>

#include "algorithms.hpp"
#include "cases.hpp"
#include "doctor.hpp"
#include "explain.hpp"
#include "flags.hpp"
#include "layout.hpp"
#include "pattern.hpp"
#include "report.hpp"
#include "tune.hpp"

namespace bench {
namespace {

std::vector<bench_case> select_cases(const flags& given, const algorithm_table& known) {
  std::vector<bench_case> cases;
  for (const std::string& collective : given.collectives) {
    for (const std::string& algorithm : given.algorithms) {
      if (known.find(collective, algorithm).empty()) continue;
      for (const std::string& type : given.types) {
        for (const std::string& op : given.operators) {
          const std::optional<bench_case> found = find_case(collective, type, op);
          if (!found) continue;
          cases.emplace_back(*found).algorithm = algorithm;
          if (!found->reduces()) break;
        }
      }
    }
  }
  if (cases.empty()) {
    throw std::invalid_argument(
        "no such case: not every collective has every algorithm, and -o avg needs a floating-point "
        "type and cannot scan");
  }
  return cases;
}

/// The two buffers may be the same. A broadcast is always in place, and send_recv never.
measurement measure(coll::communicator& comm, const flags& given, const bench_case& what,
                    const layout& where, std::span<std::byte> first, std::span<std::byte> second) {
  const std::size_t size = what.element_size;
  const int rank = comm.rank(), ranks = comm.size();
  std::vector<std::size_t> counts = where.counts;
  for (std::size_t& count : counts) count *= what.reduces() ? 1 : size;
  alignas(std::max_align_t) std::array<std::byte, 16> identity{};
  what.store(pattern::identity(what.op), identity.data());
  const operands at{first.subspan(where.in_start * size, where.in * size),
                    second.subspan(where.out_start * size, where.out * size), counts,
                    identity.data()};
  const auto repeat = [&](std::size_t times) {
    for (std::size_t i = 0; i < times; ++i) what.call(comm, at);
  };
  pattern(what, rank, rank + 1, ranks, 0, false).fill(at.in);
  repeat(given.warm_up);
  coll::barrier(comm);
  const auto start = std::chrono::steady_clock::now();
  repeat(given.iterations);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  measurement result;
  result.microseconds =
      coll::all_reduce(comm, time.count(), coll::max{}) / static_cast<double>(given.iterations);
  std::size_t wrong = 0;
  for (std::size_t check = 1; check <= given.checks; ++check) {
    std::ranges::fill(at.out, std::byte{0xFF});
    pattern(what, rank, rank + 1, ranks, check, false).fill(at.in);
    repeat(1);
    for (const layout::stretch& each : where.expected) {
      wrong += pattern(what, each.first_rank, each.last_rank, ranks, check, true)
                   .count_wrong(at.out.subspan(each.start * size, each.count * size), each.origin);
    }
  }
  if (given.checks > 0) result.wrong = coll::all_reduce(comm, wrong);
  return result;
}

const char* transport_in_use(const coll::communicator& comm) {
  const coll::detail::call_state& state = coll::detail::access::context(comm).state();
  const int hosts = state.facts().hosts;
  if (comm.size() == 1) return "none";
  if (hosts == 1) return "shm";
  for (const int peer : state.history().members()) {
    if (!state.owner()->rdma_route(peer).empty()) return hosts == comm.size() ? "ucx" : "shm+ucx";
  }
  return hosts == comm.size() ? "tcp" : "shm+tcp";
}

/// Returns whether every result was right.
bool sweep(coll::communicator& comm, const flags& given, const std::vector<bench_case>& cases,
           const algorithm_table& known) {
  const std::vector<std::size_t> sizes = given.sizes();
  std::vector<std::byte> input(sizes.back());
  std::vector<std::byte> output(sizes.back());
  std::optional<report> table;
  if (comm.rank() == 0) table.emplace(given, comm.size(), transport_in_use(comm));
  bool right = true;
  for (const bench_case& what : cases) {
    use_algorithms(comm, known.find(what.collective, what.algorithm));
    for (const std::size_t size :
         what.collective == "barrier" ? std::vector<std::size_t>{0} : sizes) {
      const layout where(what.collective, size / what.element_size, comm.rank(), comm.size());
      const row result{what, where.elements, where.bus_factor,
                       measure(comm, given, what, where,
                               what.collective == "broadcast" ? output : input, output),
                       measure(comm, given, what, where,
                               what.collective == "send_recv" ? input : output, output)};
      right &= result.out_of_place.wrong.value_or(0) + result.in_place.wrong.value_or(0) == 0;
      if (table) table->add(result);
    }
  }
  if (table) table->finish();
  comm.close();
  return right;
}

/// Every rank is given the same options, so one speaks for all.
bool is_first_rank() {
  try {
    return coll::detail::read_launch({}).rank == 0;
  } catch (const coll::error&) {
    return true;
  }
}

}  // namespace
}  // namespace bench

int coll::detail::run_bench(int argc, char** argv, const std::vector<own_algorithm>& own) {
  try {
    const bench::algorithm_table known(own);
    const bench::flags given = bench::parse_flags(argc, argv, known.names());
    if (given.help || !given.cluster.host_sizes.empty()) {
      if (!bench::is_first_rank()) return 0;
      given.help ? bench::print_usage(known.names()) : bench::explain(given, known);
      return 0;
    }
    const std::vector<bench::bench_case> cases = bench::select_cases(given, known);
    coll::communicator comm =
        coll::connect({.transport = given.transport, .topology = given.topology});
    if (given.doctor) return bench::examine_links(comm) ? 0 : 1;
    if (!given.tune.empty()) return bench::tune(comm, given, known);
    return bench::sweep(comm, given, cases, known) ? 0 : 1;
  } catch (const std::invalid_argument& mistake) {
    if (bench::is_first_rank()) {
      std::fprintf(stderr, "coll-bench: %s (see coll-bench --help)\n", mistake.what());
    }
    return 2;
  } catch (const std::bad_alloc&) {
    std::fputs("coll-bench: out of memory; each rank needs twice the size given to -e\n", stderr);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "coll-bench: %s\n", failure.what());
  }
  return 1;
}
