// coll-bench: times and checks all_reduce in the job that it is started in.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <coll/coll.hpp>

#include "cases.hpp"
#include "flags.hpp"
#include "pattern.hpp"
#include "report.hpp"

namespace bench {
namespace {

std::vector<bench_case> select_cases(const flags& given) {
  std::vector<bench_case> cases;
  for (const std::string& algorithm : given.algorithms) {
    for (const std::string& type : given.types) {
      for (const std::string& op : given.operators) {
        if (const auto found = find_case(type, op, algorithm)) cases.push_back(*found);
      }
    }
  }
  if (cases.empty()) throw std::invalid_argument("-o avg needs a floating-point type in -d");
  return cases;
}

measurement measure(coll::communicator& comm, const flags& given, const bench_case& what,
                    std::span<std::byte> in, std::span<std::byte> out) {
  const auto repeat = [&](std::size_t times) {
    for (std::size_t i = 0; i < times; ++i) {
      what.call(comm, in.data(), out.data(), in.size() / what.element_size);
    }
  };
  pattern(what, comm.rank(), comm.size(), 0).fill(in);
  repeat(given.warm_up);
  static_cast<void>(coll::all_reduce(comm, 0.0, coll::max{}));  // All start together.
  const auto start = std::chrono::steady_clock::now();
  repeat(given.iterations);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  measurement result;
  result.microseconds =
      coll::all_reduce(comm, time.count(), coll::max{}) / static_cast<double>(given.iterations);
  std::size_t wrong = 0;
  for (std::size_t check = 1; check <= given.checks; ++check) {
    const pattern data(what, comm.rank(), comm.size(), check);
    std::ranges::fill(out, std::byte{0xFF});
    data.fill(in);
    repeat(1);
    wrong += data.count_wrong(out);
  }
  if (given.checks > 0) result.wrong = coll::all_reduce(comm, wrong);
  return result;
}

const char* transport_in_use(const coll::communicator& comm) {
  const int hosts = coll::detail::access::context(comm).facts.hosts;
  if (comm.size() == 1) return "none";
  if (hosts == 1) return "shm";
  return hosts == comm.size() ? "tcp" : "shm+tcp";
}

/// Returns whether every result was right.
bool sweep(coll::communicator& comm, const flags& given, const std::vector<bench_case>& cases) {
  const std::vector<std::size_t> sizes = given.sizes();
  std::vector<std::byte> input(sizes.back());
  std::vector<std::byte> output(sizes.back());
  std::optional<report> table;
  if (comm.rank() == 0) table.emplace(given, comm.size(), transport_in_use(comm));
  bool right = true;
  for (const bench_case& what : cases) {
    for (const std::size_t size : sizes) {
      const std::size_t count = size / what.element_size;
      const std::span in(input.data(), count * what.element_size);
      const std::span out(output.data(), in.size());
      const row result{what, count, measure(comm, given, what, in, out),
                       measure(comm, given, what, out, out)};
      right &= result.out_of_place.wrong.value_or(0) + result.in_place.wrong.value_or(0) == 0;
      if (table) table->add(result);
    }
  }
  if (table) table->finish();
  comm.close();
  return right;
}

/// Every rank is given the same options, so one speaks for all.
bool is_spokesman() {
  const char* const rank = std::getenv("COLL_RANK");
  return rank == nullptr || std::strtol(rank, nullptr, 10) == 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const bench::flags given = bench::parse_flags(argc, argv);
    if (given.help) {
      if (bench::is_spokesman()) std::fputs(bench::usage, stdout);
      return 0;
    }
    const std::vector<bench::bench_case> cases = bench::select_cases(given);
    coll::communicator comm = coll::connect({.transport = given.transport});
    return bench::sweep(comm, given, cases) ? 0 : 1;
  } catch (const std::invalid_argument& mistake) {
    if (bench::is_spokesman()) {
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
