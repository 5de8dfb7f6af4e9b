// Races coll against a rival, in the same processes and on the same buffers.
//
//   mpiexec -n RANKS versus RACE[,RACE...] [BYTES...]
//
// The races against MPI are a collective's name; "ping-pong" and "halo", which is an asynchronous
// exchange; or for all_reduce "rewritten", "in-place", "usual", which is both, or "unaligned". The
// others are all-reduces: "bare" and "gloo"; "types", against coll's float sum; "policies", against
// coll's best fixed algorithm; and "async", waited for at once, against coll's blocking call. Each
// line has the race, the bytes, the median times of coll and its rival in microseconds, and the
// median of the rival's time over coll's.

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
#include <vector>

#include <coll/mpi.hpp>
#include <detail/config/quantities.hpp>

#include "bare_loop.hpp"
#include "contest.hpp"
#include "workload.hpp"
#ifndef VERSUS_WITHOUT_GLOO
#include "gloo_peer.hpp"
#endif

namespace versus {
namespace {

/// The races that are not of an all-reduce.
constexpr std::array<std::string_view, 9> other_calls{"broadcast",  "all_gather", "reduce_scatter",
                                                      "all_to_all", "gather",     "scatter",
                                                      "barrier",    "ping-pong",  "halo"};

class meeting {
 public:
  explicit meeting(coll::communicator& comm) : comm_(comm) {}

  void run(const std::string& name, std::size_t bytes) {
    bytes_ = bytes;
    if (name == "types") return race_types();
    const bool is_other_call = std::ranges::count(other_calls, name) != 0;
    auto work = make<float>(is_other_call ? std::string_view(name) : "all_reduce", name);
    if (name == "ping-pong" || name == "halo") return race_exchange(name, work);
    const runner ours = with_coll(name, work);
    if (name == "bare") return report(name, race(ours, fastest_of(bare_loops(work))));
    if (name == "async") return report(name, race(ours, with_coll("all_reduce", work)));
    if (name == "policies") return report(name, race(ours, fastest_of(policies(work))));
#ifndef VERSUS_WITHOUT_GLOO
    if (name == "gloo") return report(name, race(ours, with_gloo(work)));
#endif
    report(name, race(ours, with_mpi(name, work)));
  }

 private:
  template <class T>
  workload<T> make(std::string_view collective, std::string_view variant = {}) {
    return {collective, variant, bytes_ / sizeof(T), comm_.rank(), comm_.size()};
  }

  static runner summing(workload<float>& work, auto call) {
    return work.runner_for(call, coll::sum{});
  }

  void report(const std::string& name, const result& found) const {
    if (comm_.rank() != 0) return;
    std::printf("%-15s %9zu %11.3f %11.3f %6.2f\n", name.c_str(), bytes_, found.ours, found.theirs,
                found.ratio);
    std::fflush(stdout);
  }

  runner with_coll(std::string_view name, workload<float>& w) {
    if (name == "broadcast") return summing(w, [&] { coll::broadcast(comm_, w.out, w.root); });
    if (name == "all_gather") return summing(w, [&] { coll::all_gather(comm_, w.in, w.out); });
    if (name == "all_to_all") return summing(w, [&] { coll::all_to_all(comm_, w.in, w.out); });
    if (name == "gather") return summing(w, [&] { coll::gather(comm_, w.in, w.out, w.root); });
    if (name == "scatter") return summing(w, [&] { coll::scatter(comm_, w.in, w.out, w.root); });
    if (name == "async")
      return summing(w, [&] { coll::all_reduce(comm_.async(), w.in, w.out).wait(); });
    if (name == "barrier") return summing(w, [&] { coll::barrier(comm_); });
    if (name == "reduce_scatter")
      return summing(w, [&] { coll::reduce_scatter(comm_, w.in, w.out); });
    return summing(w, [&] { coll::all_reduce(comm_, w.in, w.out); });
  }

  runner with_mpi(std::string_view name, workload<float>& w) const {
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;
    const void* const in = w.in.data() == w.out.data() ? MPI_IN_PLACE : w.in.data();
    void* const out = w.out.data();
    const int count = static_cast<int>(w.out.size());
    const int block = count / comm_.size();
    if (name == "broadcast")
      return summing(w, [=, &w] { MPI_Bcast(out, count, type, w.root, all); });
    if (name == "all_gather")
      return summing(w, [=] { MPI_Allgather(in, block, type, out, block, type, all); });
    if (name == "all_to_all")
      return summing(w, [=] { MPI_Alltoall(in, block, type, out, block, type, all); });
    if (name == "gather")
      return summing(w, [=, &w] { MPI_Gather(in, block, type, out, block, type, w.root, all); });
    if (name == "scatter")
      return summing(w, [=, &w] { MPI_Scatter(in, count, type, out, count, type, w.root, all); });
    if (name == "barrier") return summing(w, [=] { MPI_Barrier(all); });
    if (name == "reduce_scatter")
      return summing(w, [=] { MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, all); });
    if (name != "all_reduce" && name != "rewritten" && name != "in-place" && name != "usual" &&
        name != "unaligned")
      throw std::invalid_argument("there is no race called " + std::string(name));
    return summing(w, [=] { MPI_Allreduce(in, out, count, type, MPI_SUM, all); });
  }

  /// Between each even rank and the next.
  void race_exchange(const std::string& name, workload<float>& w) {
    if (comm_.size() % 2 != 0) throw std::invalid_argument(name + " needs an even number of ranks");
    const int peer = comm_.rank() ^ 1;
    const int count = static_cast<int>(w.in.size());
    const auto ping_pong = [&](auto send, auto receive) {
      return summing(w, [=, is_first = comm_.rank() < peer] {
        if (is_first) send();
        receive();
        if (!is_first) send();
      });
    };
    if (name == "ping-pong") {
      const runner ours = ping_pong([&] { coll::send(comm_, w.in, peer); },
                                    [&] { coll::recv(comm_, w.out, peer); });
      const runner theirs = ping_pong(
          [&] { MPI_Send(w.in.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD); },
          [&] {
            MPI_Recv(w.out.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
          });
      return report(name, race(ours, theirs));
    }
    const runner ours = summing(w, [&] {
      std::array requests{coll::recv(comm_.async(), w.out, peer),
                          coll::send(comm_.async(), w.in, peer)};
      coll::wait_all(requests);
    });
    const runner theirs = summing(w, [&] {
      std::array<MPI_Request, 2> requests{};
      MPI_Irecv(w.out.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests.front());
      MPI_Isend(w.in.data(), count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, &requests.back());
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    });
    report(name, race(ours, theirs));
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
    return summing(w, [&w, &peer = *gloo_] { peer.all_reduce(w.in, w.out); });
  }
  std::optional<gloo_peer> gloo_;
#endif

  std::vector<runner> bare_loops(workload<float>& w) {
    if (comm_.size() != 2) throw std::invalid_argument("the bare loop is for 2 ranks");
    bare_loop& loop = bare_ ? *bare_ : bare_.emplace(comm_.rank());
    return {summing(w, [&] { loop.one_shot(w.in, w.out); }),
            summing(w, [&] { loop.two_shot(w.in, w.out, false); }),
            summing(w, [&] { loop.two_shot(w.in, w.out, true); })};
  }

  std::vector<runner> policies(workload<float>& w) {
    const auto with = [&](auto algorithm) {
      return summing(w, [&w, on = comm_.with(algorithm)] { coll::all_reduce(on, w.in, w.out); });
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
  std::optional<bare_loop> bare_;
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
