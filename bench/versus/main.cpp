// Races coll against a rival, in the same processes and on the same buffers.
//
//   mpiexec -n RANKS versus RACE[,RACE...] [BYTES...]
//
// A RACE is CALL[:VARIANT][@RIVAL].
//
// - The CALL is a collective's name; "ping-pong"; "halo", which is an asynchronous exchange;
//   "async", an all-reduce that is waited for at once; or "types", all-reduces against coll's float
//   sum. A variant alone stands for an all-reduce.
// - workload.hpp has the VARIANTs.
// - The RIVAL is MPI by default. It may be "bare", the fastest loop with no checks; "kernel", the
//   one that has the kernel copy; or "mapped", one that reads the sender's own buffer. For an
//   all-reduce it may be "bare-tcp", "gloo", "blocking", or "policies", which is coll's best fixed
//   algorithm.
// - "float16@bare" and "bfloat16@bare" are sums of those types against the bare loop.
//
// Each line has the race, the bytes, the median times of coll and its rival in microseconds, and
// the median of the rival's time over coll's.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <coll/mpi.hpp>
#include <detail/config/quantities.hpp>

#include "bare_rivals.hpp"
#include "contest.hpp"
#include "workload.hpp"
#ifndef VERSUS_WITHOUT_GLOO
#include "gloo_peer.hpp"
#endif

namespace versus {
namespace {

/// The races that are not of an all-reduce.
constexpr std::array<std::string_view, 11> other_calls{
    "reduce",         "inclusive_scan", "broadcast", "all_gather",
    "reduce_scatter", "all_to_all",     "gather",    "scatter",
    "barrier",        "ping-pong",      "halo"};

constexpr std::array<std::string_view, 6> variants{"",      "rewritten", "in-place",
                                                   "usual", "unaligned", "shared"};

/// Cuts `text` at `mark`, and returns what came after it.
std::string cut_off(std::string& text, char mark) {
  const std::size_t at = std::min(text.find(mark), text.size());
  std::string rest = text.substr(std::min(at + 1, text.size()));
  text.resize(at);
  return rest;
}

class meeting {
 public:
  explicit meeting(coll::communicator& comm) : comm_(comm) {}

  void run(const std::string& title, std::size_t bytes) {
    bytes_ = bytes;
    std::string call = title;
    const std::string rival = cut_off(call, '@');
    std::string variant = cut_off(call, ':');
    if (call == "types") return race_types();
    if (title == "float16@bare") return race_bare_sum<coll::float16>(title);
    if (title == "bfloat16@bare") return race_bare_sum<coll::bfloat16>(title);
    if (std::ranges::count(variants, call) != 0) variant = std::exchange(call, "all_reduce");
    const bool is_other = std::ranges::count(other_calls, call) != 0;
    if ((!is_other && call != "all_reduce" && call != "async") ||
        std::ranges::count(variants, variant) == 0)
      throw std::invalid_argument("there is no race called " + title);
    if ((call == "ping-pong" || call == "halo") && comm_.size() % 2 != 0)
      throw std::invalid_argument(call + " needs an even number of ranks");
    const std::string_view collective = is_other ? std::string_view(call) : "all_reduce";
    auto work = make<float>(collective, variant);
    if (rival == "mapped" && is_other) {
      auto other = make<float>(collective, variant);
      return report(title, race(with_coll(call, work), bare().by_mapping(call, other)));
    }
    report(title, race(with_coll(call, work), with_rival(rival, collective, work)));
  }

 private:
  runner with_rival(const std::string& rival, std::string_view call, workload<float>& w) {
    if (rival.empty()) return with_mpi(call, w);
    if (rival == "bare") return fastest_of(bare().of(call, w));
    if (rival == "kernel" && call != "all_reduce") return bare().by_kernel(call, w);
    if (call == "all_reduce") {
      if (rival == "bare-tcp") return fastest_of(bare().over_tcp(w));
      if (rival == "blocking") return with_coll(call, w);
      if (rival == "policies") return fastest_of(policies(w));
#ifndef VERSUS_WITHOUT_GLOO
      if (rival == "gloo") return with_gloo(w);
#endif
    }
    throw std::invalid_argument(std::string(call) + " has no rival called " + rival);
  }

  template <class T>
  workload<T> make(std::string_view collective, std::string_view variant = {}) {
    return {collective, variant, bytes_ / sizeof(T), comm_};
  }

  void report(const std::string& name, const result& found) const {
    if (comm_.rank() != 0) return;
    std::printf("%-27s %9zu %11.3f %11.3f %6.2f\n", name.c_str(), bytes_, found.ours, found.theirs,
                found.ratio);
    std::fflush(stdout);
  }

  runner with_coll(std::string_view name, workload<float>& w) {
    if (name == "broadcast") return w.runner_for([&] { coll::broadcast(comm_, w.out, w.root); });
    if (name == "all_gather") return w.runner_for([&] { coll::all_gather(comm_, w.in, w.out); });
    if (name == "all_to_all") return w.runner_for([&] { coll::all_to_all(comm_, w.in, w.out); });
    if (name == "gather") return w.runner_for([&] { coll::gather(comm_, w.in, w.out, w.root); });
    if (name == "scatter") return w.runner_for([&] { coll::scatter(comm_, w.in, w.out, w.root); });
    if (name == "reduce") return w.runner_for([&] { coll::reduce(comm_, w.in, w.out, w.root); });
    if (name == "inclusive_scan")
      return w.runner_for([&] { coll::inclusive_scan(comm_, w.in, w.out); });
    if (name == "async")
      return w.runner_for([&] { coll::all_reduce(comm_.async(), w.in, w.out).wait(); });
    if (name == "barrier") return w.runner_for([&] { coll::barrier(comm_); });
    if (name == "reduce_scatter")
      return w.runner_for([&] { coll::reduce_scatter(comm_, w.in, w.out); });
    const int peer = comm_.rank() ^ 1;
    if (name == "ping-pong") {
      return ping_pong(
          w, [&, peer] { coll::send(comm_, w.in, peer); },
          [&, peer] { coll::recv(comm_, w.out, peer); });
    }
    if (name == "halo") {
      return w.runner_for([&, peer] {
        std::array requests{coll::recv(comm_.async(), w.out, peer),
                            coll::send(comm_.async(), w.in, peer)};
        coll::wait_all(requests);
      });
    }
    return w.runner_for([&] { coll::all_reduce(comm_, w.in, w.out); });
  }

  runner with_mpi(std::string_view name, workload<float>& w) const {
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;
    const void* const in = w.in.data() == w.out.data() ? MPI_IN_PLACE : w.in.data();
    void* const out = w.out.data();
    const int count = static_cast<int>(w.out.size());
    const int block = count / comm_.size();
    if (name == "broadcast")
      return w.runner_for([=, &w] { MPI_Bcast(out, count, type, w.root, all); });
    if (name == "all_gather")
      return w.runner_for([=] { MPI_Allgather(in, block, type, out, block, type, all); });
    if (name == "all_to_all")
      return w.runner_for([=] { MPI_Alltoall(in, block, type, out, block, type, all); });
    if (name == "gather")
      return w.runner_for([=, &w] { MPI_Gather(in, block, type, out, block, type, w.root, all); });
    if (name == "scatter")
      return w.runner_for([=, &w] { MPI_Scatter(in, count, type, out, count, type, w.root, all); });
    if (name == "reduce")
      return w.runner_for([=, &w] { MPI_Reduce(in, out, count, type, MPI_SUM, w.root, all); });
    if (name == "inclusive_scan")
      return w.runner_for([=] { MPI_Scan(in, out, count, type, MPI_SUM, all); });
    if (name == "barrier") return w.runner_for([=] { MPI_Barrier(all); });
    if (name == "reduce_scatter")
      return w.runner_for([=] { MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, all); });
    const int peer = comm_.rank() ^ 1;
    if (name == "ping-pong") {
      return ping_pong(
          w, [=] { MPI_Send(in, count, type, peer, 0, all); },
          [=] { MPI_Recv(out, count, type, peer, 0, all, MPI_STATUS_IGNORE); });
    }
    if (name == "halo") {
      return w.runner_for([=] {
        std::array<MPI_Request, 2> requests{};
        MPI_Irecv(out, count, type, peer, 0, all, &requests.front());
        MPI_Isend(in, count, type, peer, 0, all, &requests.back());
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      });
    }
    return w.runner_for([=] { MPI_Allreduce(in, out, count, type, MPI_SUM, all); });
  }

  /// Between each even rank and the next.
  runner ping_pong(workload<float>& w, auto send, auto receive) const {
    return w.runner_for([=, is_first = comm_.rank() % 2 == 0] {
      if (is_first) send();
      receive();
      if (!is_first) send();
    });
  }

#ifndef VERSUS_WITHOUT_GLOO
  runner with_gloo(workload<float>& w) {
    if (!gloo_) {
      const auto folder = std::filesystem::temp_directory_path() /
                          ("versus-" + std::to_string(coll::all_gather(comm_, ::getpid())[0]));
      if (comm_.rank() == 0) std::filesystem::create_directory(folder);
      coll::barrier(comm_);
      gloo_.emplace(comm_.rank(), comm_.size(), folder);
      coll::barrier(comm_);
      if (comm_.rank() == 0) std::filesystem::remove_all(folder);
    }
    return w.runner_for([&w, &peer = *gloo_] { peer.all_reduce(w.in, w.out); });
  }
  std::optional<gloo_peer> gloo_;
#endif

  bare_rivals& bare() {
    if (comm_.size() != 2) throw std::invalid_argument("the bare loops are for 2 ranks");
    return bare_ ? *bare_ : bare_.emplace(comm_.rank());
  }

  std::vector<runner> policies(workload<float>& w) {
    const auto with = [&](auto algorithm) {
      return w.runner_for([&w, on = comm_.with(algorithm)] { coll::all_reduce(on, w.in, w.out); });
    };
    return {with(coll::direct{}), with(coll::ring{}), with(coll::tree{}), with(coll::butterfly{})};
  }

  static runner fastest_of(const std::vector<runner>& rivals) {
    const runner* best = &rivals.front();
    for (const runner& each : std::span(rivals).subspan(1)) {
      if (race(each, *best, 5).ratio > 1) best = &each;
    }
    return *best;
  }

  template <class T, class Op>
  void race_type(const std::string& name, Op op) {
    auto plain = make<float>("all_reduce");
    auto work = make<T>("all_reduce");
    const auto call = [&] { coll::all_reduce(comm_, work.in, work.out, op); };
    report(name, race(work.runner_for(call, op), with_coll("all_reduce", plain)));
  }

  template <class T>
  void race_bare_sum(const std::string& title) {
    auto work = make<T>("all_reduce");
    const auto call = [&] { coll::all_reduce(comm_, work.in, work.out); };
    report(title, race(work.runner_for(call), fastest_of(bare().sums(work))));
  }

  void race_types() {
    race_type<float>("user's-operator", [](float a, float b) { return a + 2 * b; });
    race_type<float>("min", coll::min{});
    race_type<double>("max-double", coll::max{});
    race_type<std::int8_t>("int8", coll::sum{});
    race_type<std::int32_t>("int32", coll::sum{});
    race_type<std::int64_t>("max-int64", coll::max{});
    race_type<coll::float16>("float16", coll::sum{});
    race_type<coll::bfloat16>("bfloat16", coll::sum{});
  }

  coll::communicator& comm_;
  std::size_t bytes_ = 0;
  std::optional<bare_rivals> bare_;
};

std::vector<std::size_t> read_sizes(std::span<char*> words) {
  if (words.empty()) return {8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20};
  std::vector<std::size_t> sizes;
  for (const char* word : words) {
    sizes.push_back(coll::detail::parse_size(word).value_or(0));
    if (sizes.back() < 8 || sizes.back() > INT_MAX)
      throw std::invalid_argument(std::string(word) + " is not a size from 8 bytes to 2 GiB");
  }
  return sizes;
}

void run_all(std::span<char*> words) {
  if (words.empty()) throw std::invalid_argument("usage: versus RACE[,RACE...] [BYTES...]");
  coll::communicator comm = coll::from_mpi(MPI_COMM_WORLD);
  meeting races(comm);
  std::istringstream names(words.front());
  for (std::string name; std::getline(names, name, ',');) {
    for (const std::size_t bytes : read_sizes(words.subspan(1))) {
      races.run(name, name == "barrier" ? 0 : bytes);
      if (name == "barrier") break;
    }
  }
}

}  // namespace
}  // namespace versus

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    versus::run_all(std::span(argv + 1, argv + argc));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "versus: %s\n", failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}
