// Races coll against MPI between hosts whose links have a known rate.
//
//   mpiexec ... cluster MEGABITS_A_SECOND FITTED_TUNING_TABLE
//
// Each line has the collective; coll's median time in milliseconds; the time that the line rate
// allows, over that; the time that the fitted model predicts; the bytes that the busiest host's
// interface sent, over those that `verify` counts; MPI's time, and its bytes likewise; the median
// of MPI's time over coll's; and the algorithm. The table only predicts: coll runs untuned.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include <coll/mpi.hpp>
#include <coll/verify.hpp>
#include <detail/config/tuning_file.hpp>
#include <detail/state/call_state.hpp>

namespace {

constexpr std::size_t floats = 12 * coll::detail::mebibyte / sizeof(float);
constexpr int pairs_of_calls = 5;

struct sample {
  double milliseconds;
  double busiest_bytes;
};

class cluster_race {
 public:
  cluster_race(coll::communicator& comm, double megabits, const std::string& table)
      : comm_(comm),
        state_(coll::detail::access::context(comm).state()),
        bytes_a_millisecond_(megabits * 125),
        model_(coll::detail::read_tuning_file(table).model) {}

  void run() {
    using namespace coll::detail;
    const int rank = comm_.rank(), ranks = comm_.size();
    const std::size_t block = floats / static_cast<std::size_t>(ranks);
    const std::size_t start = block * static_cast<std::size_t>(rank);
    const std::span own_in = std::span(in_).subspan(start, block),
                    own_out = std::span(out_).first(block);
    const int whole = floats, each = static_cast<int>(block);
    const double share = 1 - 1.0 / state_.facts().hosts;
    const auto sum_at = [ranks](std::size_t i) {
      float sum = 0;
      for (int other = 0; other < ranks; ++other) sum += value(other, i);
      return sum;
    };
    race<all_reduce_call>(
        floats, floats, 2 * share, sum_at, [&] { coll::all_reduce(comm_, in_, out_); },
        [&] { MPI_Allreduce(in_.data(), out_.data(), whole, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); });
    race<all_gather_call>(
        block, floats, share, [&](std::size_t i) { return value(static_cast<int>(i / block), i); },
        [&] { coll::all_gather(comm_, own_in, out_); },
        [&] {
          MPI_Allgather(own_in.data(), each, MPI_FLOAT, out_.data(), each, MPI_FLOAT,
                        MPI_COMM_WORLD);
        });
    race<reduce_scatter_call>(
        block, block, share, [&](std::size_t i) { return sum_at(start + i); },
        [&] { coll::reduce_scatter(comm_, in_, own_out); },
        [&] {
          MPI_Reduce_scatter_block(in_.data(), out_.data(), each, MPI_FLOAT, MPI_SUM,
                                   MPI_COMM_WORLD);
        });
    std::vector<float>& data = rank == 0 ? in_ : out_;
    race<broadcast_call>(
        floats, rank == 0 ? 0 : floats, 1, [](std::size_t i) { return value(0, i); },
        [&] { coll::broadcast(comm_, data, 0); },
        [&] { MPI_Bcast(data.data(), whole, MPI_FLOAT, 0, MPI_COMM_WORLD); });
  }

 private:
  using action = std::function<void()>;

  static float value(int rank, std::size_t i) {
    return static_cast<float>((i + 7 * static_cast<std::size_t>(rank)) % 1021);
  }

  static double bytes_sent() {
    double bytes = 0;
    std::ifstream("/sys/class/net/eth0/statistics/tx_bytes") >> bytes;
    return bytes;
  }

  static double median(std::vector<sample> all, double sample::* field) {
    std::ranges::sort(all, {}, field);
    return all[all.size() / 2].*field;
  }

  /// The time is from the first rank's start to the last rank's end: the hosts share a clock.
  sample measure(const action& call, std::size_t outputs,
                 const std::function<float(std::size_t)>& expected) {
    const auto now = [] {
      return std::chrono::duration<double, std::milli>(
                 std::chrono::steady_clock::now().time_since_epoch())
          .count();
    };
    for (std::size_t i = 0; i < floats; ++i) in_[i] = value(comm_.rank(), i);
    std::ranges::fill(out_, -1.0F);
    const double before = bytes_sent();
    coll::barrier(comm_);
    const double start = now();
    call();
    const double end = now();
    const double time =
        coll::all_reduce(comm_, end, coll::max{}) - coll::all_reduce(comm_, start, coll::min{});
    const double sent = coll::all_reduce(comm_, bytes_sent() - before, coll::max{});
    for (std::size_t i = 0; i < outputs; ++i) {
      if (out_[i] != expected(i)) throw std::runtime_error("a wrong result");
    }
    return {time, sent};
  }

  /// `count` is that of the call's shape, and `least` what the busiest host must send, over the
  /// size.
  template <class Collective>
  void race(std::size_t count, std::size_t outputs, double least,
            const std::function<float(std::size_t)>& expected, const action& ours,
            const action& theirs) {
    std::vector<sample> coll_samples, mpi_samples, ratios;
    for (int pair = -1; pair < pairs_of_calls; ++pair) {
      const sample first = measure(ours, outputs, expected),
                   second = measure(theirs, outputs, expected);
      if (pair < 0) continue;  // It opened the links.
      coll_samples.push_back(first);
      mpi_samples.push_back(second);
      ratios.push_back({second.milliseconds / first.milliseconds, 0});
    }
    if (comm_.rank() != 0) return;

    using policy = typename Collective::template policy<coll::automatic>;
    const std::vector<int>& hosts = state_.facts().host_of;
    const coll::verification proof = coll::verify<policy>(
        {.ranks = comm_.size(), .bytes = count * sizeof(float), .hosts = hosts});
    std::vector<double> by_host(hosts.size());
    for (std::size_t rank = 0; rank < hosts.size(); ++rank)
      by_host[static_cast<std::size_t>(hosts[rank])] +=
          static_cast<double>(proof.ranks[rank].bytes_across);
    const double counted = std::ranges::max(by_host);

    coll::call_shape shape =
        coll::detail::laid_out({.bytes = count * sizeof(float)}, state_.hosts(false).view());
    const coll::detail::algorithm& chosen =
        coll::detail::choose(policy::algorithms(), shape, Collective::rules);
    shape.model = &model_;
    const double time = median(coll_samples, &sample::milliseconds);
    std::printf(
        "%-15s %8.1f %6.3f %9.1f %7.3f %8.1f %6.2f %6.2f  %s\n",
        std::string(Collective::rules.name).c_str(), time,
        least * floats * sizeof(float) / bytes_a_millisecond_ / time,
        static_cast<double>(estimate_of(chosen, shape, Collective::rules.cut).nanoseconds) / 1e6,
        median(coll_samples, &sample::busiest_bytes) / counted,
        median(mpi_samples, &sample::milliseconds),
        median(mpi_samples, &sample::busiest_bytes) / counted,
        median(ratios, &sample::milliseconds), std::string(chosen.name).c_str());
    std::fflush(stdout);
  }

  coll::communicator& comm_;
  const coll::detail::call_state& state_;
  double bytes_a_millisecond_;
  coll::detail::cost_model model_;
  std::vector<float> in_ = std::vector<float>(floats);
  std::vector<float> out_ = std::vector<float>(floats);
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3)
    throw std::invalid_argument("usage: cluster MEGABITS_A_SECOND FITTED_TUNING_TABLE");
  MPI_Init(&argc, &argv);
  coll::communicator comm = coll::from_mpi(MPI_COMM_WORLD);
  cluster_race(comm, std::stod(argv[1]), argv[2]).run();
  comm.close();
  return MPI_Finalize();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "cluster: %s\n", failure.what());
  return 1;
}
