// Float sum all-reduce: coll against MPI, in the same processes and on the same buffers.
//
//   mpirun -n 2 versus-mpi [BYTES...]
//
// Batches of the two alternate, since only paired ratios survive a noisy machine. Each size is run
// with an input that stays cached and with one that is rewritten before every call, and every
// batch's result is checked. It prints one line for each: the input, the bytes, the median times of
// coll and MPI in microseconds, and the median of the ratios MPI / coll.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include <coll/mpi.hpp>

namespace {

using steady = std::chrono::steady_clock;
using microseconds = std::chrono::duration<double, std::micro>;

constexpr int pairs = 21;
constexpr microseconds batch_time{15'000};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class contest {
 public:
  contest(coll::communicator& comm, std::size_t count, bool rewrite)
      : comm_(comm), in_(count), out_(count), fresh_(count), rewrite_(rewrite) {}

  void run() {
    const auto with_coll = [this] { coll::all_reduce(comm_, in_, out_); };
    const auto with_mpi = [this] {
      MPI_Allreduce(in_.data(), out_.data(), static_cast<int>(in_.size()), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
    };
    batch(with_coll, 5);
    batch(with_mpi, 5);
    const int calls = std::max(2, static_cast<int>(batch_time.count() / batch(with_mpi, 10)));
    std::vector<double> ours(pairs);
    std::vector<double> theirs(pairs);
    std::vector<double> ratios(pairs);
    for (std::size_t pair = 0; pair < ratios.size(); ++pair) {
      if (pair % 2 == 0) ours[pair] = batch(with_coll, calls);
      theirs[pair] = batch(with_mpi, calls);
      if (pair % 2 != 0) ours[pair] = batch(with_coll, calls);
      ratios[pair] = theirs[pair] / ours[pair];
    }
    if (comm_.rank() != 0) return;
    std::printf("%-9s %10zu %12.3f %12.3f %6.2f\n", rewrite_ ? "rewritten" : "cached",
                in_.size() * sizeof(float), median(ours), median(theirs), median(ratios));
    std::fflush(stdout);
  }

 private:
  [[nodiscard]] float value(std::size_t index, int rank) const {
    return static_cast<float>((index + batches_) % 251) * static_cast<float>(rank + 1);
  }

  /// Microseconds for one call, on the slowest rank. Rewriting is left out where it is long enough
  /// to be worth two clock reads, and is otherwise counted for both sides.
  template <class Call>
  double batch(const Call& call, int calls) {
    ++batches_;
    for (std::size_t i = 0; i < in_.size(); ++i) in_[i] = fresh_[i] = value(i, comm_.rank());
    const bool timed_apart = in_.size() >= 4096;
    MPI_Barrier(MPI_COMM_WORLD);
    steady::time_point start = steady::now();
    for (int i = 0; i < calls; ++i) {
      if (rewrite_) {
        if (timed_apart) start -= steady::now().time_since_epoch();
        std::ranges::copy(fresh_, in_.begin());
        if (timed_apart) start += steady::now().time_since_epoch();
      }
      call();
    }
    double time = microseconds(steady::now() - start).count() / calls;
    check();
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
  }

  void check() const {
    const int ranks = comm_.size();
    for (std::size_t i = 0; i < out_.size(); ++i) {
      float expected = 0;
      for (int rank = 0; rank < ranks; ++rank) expected += value(i, rank);
      if (out_[i] != expected) throw std::runtime_error("a wrong sum at " + std::to_string(i));
    }
  }

  coll::communicator& comm_;
  std::vector<float> in_;
  std::vector<float> out_;
  std::vector<float> fresh_;
  bool rewrite_;
  std::size_t batches_ = 0;
};

std::vector<std::size_t> read_sizes(int argc, char** argv) {
  if (argc == 1) return {8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20};
  std::vector<std::size_t> sizes;
  for (int i = 1; i < argc; ++i) {
    sizes.push_back(coll::detail::parse_integer<std::size_t>(argv[i]).value_or(0));
    if (sizes.back() < sizeof(float) || sizes.back() > INT_MAX) {
      throw std::invalid_argument(std::string(argv[i]) +
                                  " is not a number of bytes from 4 to 2^31");
    }
  }
  return sizes;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    coll::communicator comm = coll::from_mpi(MPI_COMM_WORLD);
    for (const bool rewrite : {false, true}) {
      for (const std::size_t bytes : read_sizes(argc, argv)) {
        contest(comm, bytes / sizeof(float), rewrite).run();
      }
    }
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "versus-mpi: %s\n", failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}
