#include "flags.hpp"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <span>
#include <stdexcept>
#include <string_view>

#include <detail/base/parsing.hpp>
#include <detail/config/placement.hpp>
#include <detail/config/quantities.hpp>
#include <detail/config/setting.hpp>
#include <detail/schedule/algorithm.hpp>

#include "cases.hpp"

namespace bench {
namespace {

constexpr const char* usage =
    R"(usage: coll-run -n RANKS coll-bench [options]     (or mpirun, srun or torchrun)

Times collectives over a range of sizes, and checks their results.

  -C, --collective LIST    all_reduce reduce reduce_scatter reduce_scatter_v inclusive_scan
                           exclusive_scan broadcast all_gather all_gather_v gather gather_v scatter
                           scatter_v all_to_all all_to_all_v barrier send_recv (all_reduce)
  -b, --minbytes SIZE      the first size, such as 8, 64K or 1.5MiB (8)
  -e, --maxbytes SIZE      the last size (32M)
  -f, --stepfactor N       multiply the size by this (2, or 1 with -i)
  -i, --stepbytes SIZE     add this instead, if the factor is 1 (1M)
  -n, --iters N            timed calls at each size (20)
  -w, --warmup_iters N     calls before those (5)
  -c, --check N            checked calls at each size; 0 for none (1)
  -d, --datatype LIST      int8 uint8 int32 uint32 int64 uint64 half bfloat16 float double (float)
  -o, --op LIST            sum prod min max avg (sum)
  -A, --algorithm LIST     any of the algorithms below (automatic)
  -T, --transport NAME     auto, shm, tcp or ucx (COLL_TRANSPORT, or auto)
      --topology TEXT      none, or such as numa=32,cache=8 (COLL_TOPOLOGY, or the ranks' binding)
  -J, --json FILE          also write the results as JSON; "-" prints that in place of the table
      --doctor             in place of all that, test the link of every pair of ranks
      --tune [FILE]        or fit the cost model, find the fastest algorithm at each size for all
                           collectives or those of -C, and write a table for COLL_TUNING
                           (coll-tuning.json)
      --model-only         with --tune: only fit the model, which takes seconds
      --explain CLUSTER    or, with no job, show what automatic would choose on a cluster, and why;
                           64x8 is 64 hosts of 8 ranks, and 3x8+1x4 has a smaller host too
      --round-robin        with --explain: ranks are dealt to the hosts in turn
      --ordered            with --explain: the operator needs the rank order
      --latency TIME       with --explain: the network's, such as 2us
      --bandwidth RATE     with --explain: that of a host's link, such as 100Gbit/s or 12.5GB/s
  -h, --help               print this

A LIST is names with commas between them, or "all". K, M and G are powers of 1024.
These flags of nccl-tests are taken with these values alone: -g 1 -t 1 -m 1 -N 1 -r 0 -G 0 -a 3.
The exit status is 0 if all is right, 1 for a wrong result or an error, and 2 for bad options.
)";

using coll::detail::concat;
using coll::detail::lower_case;
using coll::detail::trim;

[[noreturn]] void reject(std::string_view flag, std::string_view value, std::string_view allowed) {
  throw std::invalid_argument(concat(flag, " is \"", value, "\", but must be ", allowed));
}

std::size_t parse_count(std::string_view flag, std::string_view value, std::size_t least) {
  const auto count = coll::detail::parse_integer<unsigned>(trim(value));
  if (!count || *count < least) reject(flag, value, concat("a whole number, at least ", least));
  return *count;
}

std::size_t parse_size(std::string_view flag, std::string_view value) {
  const std::optional<std::size_t> bytes = coll::detail::parse_size(value);
  if (!bytes) reject(flag, value, "a size such as 8, 64K or 1.5MiB");
  return *bytes;
}

std::vector<std::string> parse_names(std::string_view flag, std::string_view value,
                                     std::span<const std::string_view> known) {
  static const std::map<std::string, std::string> aliases{
      {"allreduce", "all_reduce"},   {"allgather", "all_gather"}, {"alltoall", "all_to_all"},
      {"alltoallv", "all_to_all_v"}, {"sendrecv", "send_recv"},   {"bcast", "broadcast"},
      {"float16", "half"},           {"float32", "float"},        {"float64", "double"},
      {"auto", "automatic"}};
  if (lower_case(trim(value)) == "all") return {known.begin(), known.end()};
  std::vector<std::string> names;
  for (std::size_t start = 0; start <= value.size();) {
    std::size_t end = start;
    for (int depth = 0; end < value.size() && (value[end] != ',' || depth > 0); ++end)
      depth += value[end] == '<' ? 1 : value[end] == '>' ? -1 : 0;
    const std::string name = lower_case(trim(value.substr(start, end - start)));
    // Neither case nor spaces count.
    const auto id = coll::detail::algorithm_id;
    auto found = std::ranges::find(known, id(name), id);
    if (found == known.end() && aliases.contains(name))
      found = std::ranges::find(known, aliases.at(name));
    if (found == known.end()) {
      std::string allowed = "\"all\" or some of";
      for (const std::string_view each : known) allowed += concat(" ", each);
      reject(flag, value, allowed);
    }
    names.emplace_back(*found);
    start = end + 1;
  }
  return names;
}

std::string parse_transport(std::string_view value) {
  std::string name = lower_case(trim(value));
  if (name != "auto" && name != "shm" && name != "tcp" && name != "ucx")
    reject("-T", value, "auto, shm, tcp or ucx");
  return name;
}

std::vector<int> parse_cluster(std::string_view value) {
  const std::string text = lower_case(value);
  std::vector<int> sizes;
  long long ranks = 0;
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view term =
        std::string_view(text).substr(start, text.find_first_of("+,", start) - start);
    start += term.size() + 1;
    constexpr std::string_view times = "\xC3\x97";
    const std::size_t sign = std::min(term.find_first_of("x*"), term.find(times));
    const auto number = [](std::string_view digits) {
      return coll::detail::parse_integer<int>(trim(digits)).value_or(0);
    };
    const int hosts = number(term.substr(0, sign));
    const int each =
        sign == term.npos ? 0 : number(term.substr(sign + (term[sign] == times[0] ? 2 : 1)));
    if (hosts < 1 || each < 1)
      reject("--explain", value, "hosts times the ranks on each, such as 64x8 or 3x8+1x4");
    ranks += static_cast<long long>(hosts) * each;
    if (ranks > coll::detail::most_ranks)
      reject("--explain", value, concat("at most ", coll::detail::most_ranks, " ranks in all"));
    sizes.insert(sizes.end(), static_cast<std::size_t>(hosts), each);
  }
  return sizes;
}

std::uint64_t parse_quantity(std::string_view flag, std::string_view value,
                             const coll::detail::quantity& kind) {
  const std::optional<std::uint64_t> parsed = kind.parse(value);
  if (!parsed) reject(flag, value, kind.allowed);
  return *parsed;
}

coll::detail::stated_topology parse_topology(std::string_view flag, std::string_view value) {
  const auto parsed = coll::detail::stated_topology::parse(value);
  if (!parsed) reject(flag, value, coll::detail::stated_topology::allowed);
  return *parsed;
}

/// A flag of nccl-tests, for which coll-bench has only one value.
void require_value(int flag, std::string_view value) {
  static const std::map<int, std::string_view> allowed{
      {'g', "1: each rank has one buffer, in host memory"},
      {'t', "1: for more ranks, start more processes"},
      {'m', "1: calls are not grouped"},
      {'N', "1: the sizes are run once"},
      {'r', "0: that rank is always the root"},
      {'G', "0: no CUDA graph is used"},
      {'a', "3: the time is that of the slowest rank"}};
  if (trim(value) != allowed.at(flag).substr(0, 1))
    reject(std::string{'-', static_cast<char>(flag)}, value, allowed.at(flag));
}

}  // namespace

void print_usage(std::span<const std::string_view> known_algorithms) {
  std::string text = concat(usage, "\nThe algorithms, of which each collective has some:");
  std::size_t column = 100;
  for (const std::string_view name : known_algorithms) {
    if (column + 2 + name.size() > 100) text += '\n', column = 0;
    text += concat("  ", name);
    column += 2 + name.size();
  }
  std::puts(text.c_str());
}

std::vector<std::size_t> flags::sizes() const {
  std::vector<std::size_t> all{min_bytes};
  for (std::size_t last = min_bytes;; last = all.back()) {
    if (last > max_bytes / factor) return all;
    const std::size_t next = factor == 1 ? last + step_bytes : std::max(last * factor, last + 1);
    if (next > max_bytes) return all;
    all.push_back(next);
  }
}

flags parse_flags(int argc, char** argv, std::span<const std::string_view> known_algorithms) {
  static constexpr std::array<option, 31> known{{{"collective", required_argument, nullptr, 'C'},
                                                 {"minbytes", required_argument, nullptr, 'b'},
                                                 {"maxbytes", required_argument, nullptr, 'e'},
                                                 {"stepfactor", required_argument, nullptr, 'f'},
                                                 {"stepbytes", required_argument, nullptr, 'i'},
                                                 {"iters", required_argument, nullptr, 'n'},
                                                 {"warmup_iters", required_argument, nullptr, 'w'},
                                                 {"check", required_argument, nullptr, 'c'},
                                                 {"datatype", required_argument, nullptr, 'd'},
                                                 {"op", required_argument, nullptr, 'o'},
                                                 {"algorithm", required_argument, nullptr, 'A'},
                                                 {"transport", required_argument, nullptr, 'T'},
                                                 {"json", required_argument, nullptr, 'J'},
                                                 {"ngpus", required_argument, nullptr, 'g'},
                                                 {"nthreads", required_argument, nullptr, 't'},
                                                 {"agg_iters", required_argument, nullptr, 'm'},
                                                 {"run_cycles", required_argument, nullptr, 'N'},
                                                 {"root", required_argument, nullptr, 'r'},
                                                 {"cudagraph", required_argument, nullptr, 'G'},
                                                 {"average", required_argument, nullptr, 'a'},
                                                 {"doctor", no_argument, nullptr, 'D'},
                                                 {"tune", optional_argument, nullptr, 'U'},
                                                 {"model-only", no_argument, nullptr, 'M'},
                                                 {"topology", required_argument, nullptr, 'P'},
                                                 {"explain", required_argument, nullptr, 'X'},
                                                 {"round-robin", no_argument, nullptr, 'R'},
                                                 {"ordered", no_argument, nullptr, 'O'},
                                                 {"latency", required_argument, nullptr, 'L'},
                                                 {"bandwidth", required_argument, nullptr, 'B'},
                                                 {"help", no_argument, nullptr, 'h'},
                                                 {}}};
  flags given;
  described_cluster& cluster = given.cluster;
  bool has_collectives = false;
  bool has_min = false;
  bool has_max = false;
  bool has_factor = false;
  const char* const letters = "+:C:b:e:f:i:n:w:c:d:o:A:T:J:g:t:m:N:r:G:a:h";
  for (int flag = 0; (flag = ::getopt_long(argc, argv, letters, known.data(), nullptr)) != -1;) {
    has_collectives |= flag == 'C';
    has_min |= flag == 'b';
    has_max |= flag == 'e';
    has_factor |= flag == 'f';
    switch (flag) {
      case 'C': given.collectives = parse_names("-C", optarg, collective_names); break;
      case 'b': given.min_bytes = parse_size("-b", optarg); break;
      case 'e': given.max_bytes = parse_size("-e", optarg); break;
      case 'f': given.factor = parse_count("-f", optarg, 1); break;
      case 'i':
        given.step_bytes = parse_size("-i", optarg);
        if (!has_factor) given.factor = given.step_bytes == 0 ? 2 : 1;
        break;
      case 'n': given.iterations = parse_count("-n", optarg, 1); break;
      case 'w': given.warm_up = parse_count("-w", optarg, 0); break;
      case 'c': given.checks = parse_count("-c", optarg, 0); break;
      case 'd': given.types = parse_names("-d", optarg, type_names); break;
      case 'o': given.operators = parse_names("-o", optarg, operator_names); break;
      case 'A': given.algorithms = parse_names("-A", optarg, known_algorithms); break;
      case 'T': given.transport = parse_transport(optarg); break;
      case 'J': given.json = optarg; break;
      case 'D': given.doctor = true; break;
      case 'U':
        given.tune = optarg != nullptr                         ? optarg
                     : optind < argc && argv[optind][0] != '-' ? argv[optind++]
                                                               : "coll-tuning.json";
        if (given.tune.empty()) reject("--tune", "", "the path of a file");
        break;
      case 'M': given.model_only = true; break;
      case 'P': cluster.topology = parse_topology("--topology", given.topology = optarg); break;
      case 'X': cluster.host_sizes = parse_cluster(optarg); break;
      case 'R': cluster.round_robin = true; break;
      case 'O': cluster.ordered = true; break;
      case 'L':
        cluster.latency = parse_quantity("--latency", optarg, coll::detail::short_time);
        break;
      case 'B':
        cluster.bandwidth = parse_quantity("--bandwidth", optarg, coll::detail::bandwidth);
        break;
      case 'h': given.help = true; break;
      case ':': throw std::invalid_argument(concat(argv[optind - 1], " needs a value"));
      case '?': throw std::invalid_argument(concat("unknown option ", argv[optind - 1]));
      default: require_value(flag, optarg);
    }
  }
  if (optind < argc) throw std::invalid_argument(concat("unexpected \"", argv[optind], "\""));
  if (given.factor == 1 && given.step_bytes == 0) reject("-i", "0", "more than 0 with -f 1");
  const bool explains = !cluster.host_sizes.empty();
  if (!explains && (cluster.round_robin || cluster.ordered || cluster.latency || cluster.bandwidth))
    throw std::invalid_argument(
        "--round-robin, --ordered, --latency and --bandwidth need --explain");
  if (explains && (given.doctor || !given.tune.empty() || !given.json.empty() ||
                   given.algorithms != flags{}.algorithms))
    throw std::invalid_argument(
        "--explain runs nothing, so it takes no -A, --doctor, --tune or --json");
  if (given.model_only && given.tune.empty())
    throw std::invalid_argument("--model-only needs --tune");
  const coll::detail::setting topology = coll::detail::variable("COLL_TOPOLOGY");
  if (explains && topology && given.topology.empty())
    cluster.topology = parse_topology("COLL_TOPOLOGY", topology.text());
  if (explains && !has_factor && given.factor == 2) given.factor = 32;
  if (!given.tune.empty() && !has_collectives)
    given.collectives = parse_names("", "all", collective_names);
  if (!has_max) given.max_bytes = std::max(given.min_bytes, given.max_bytes);
  if (!has_min) given.min_bytes = std::min(given.min_bytes, given.max_bytes);
  if (given.min_bytes > given.max_bytes) {
    throw std::invalid_argument(
        concat("-b (", given.min_bytes, " bytes) is more than -e (", given.max_bytes, " bytes)"));
  }
  return given;
}

}  // namespace bench
