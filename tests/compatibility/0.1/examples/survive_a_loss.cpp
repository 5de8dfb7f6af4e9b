// A job that loses ranks and still gets the right answer. Each step adds up a range of numbers,
// dealt out among the ranks there are. After an error the survivors shrink, agree on the step to
// resume from, and go on.
//
//   coll-run -n 4 --keep-going survive_a_loss [RANK...]      those ranks die part of the way

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include <coll/coll.hpp>

namespace {

constexpr std::uint64_t steps = 100;
constexpr std::uint64_t step_length = 10'000;

struct progress {
  std::uint64_t step = 0;
  std::uint64_t total = 0;
};

progress advance(coll::communicator& comm, progress now) {
  const auto rank = static_cast<std::uint64_t>(comm.rank());
  const auto size = static_cast<std::uint64_t>(comm.size());
  std::uint64_t own = 0;
  for (std::uint64_t i = rank; i < step_length; i += size) own += now.step * step_length + i;
  return {now.step + 1, now.total + coll::all_reduce(comm, own)};
}

/// The call that failed here may have returned on other ranks, and then its result was right.
progress furthest(coll::communicator& comm, progress own) {
  return coll::all_reduce(comm, own,
                          [](progress a, progress b) { return a.step < b.step ? b : a; });
}

}  // namespace

int main(int argc, char** argv) try {
  coll::communicator comm = coll::connect();
  std::uint64_t last_step = steps;
  for (int i = 1; i < argc; ++i) {
    if (std::stoi(argv[i]) == comm.rank()) last_step = 10 * static_cast<std::uint64_t>(i);
  }

  progress now;
  for (bool finished = false; !finished;) {
    try {
      for (now = furthest(comm, now); now.step < steps; now = advance(comm, now)) {
        if (now.step == last_step) std::raise(SIGKILL);
      }
      comm.close();
      finished = true;
    } catch (const coll::error& failure) {
      if (failure.code() != coll::errc::peer_lost) throw;
      comm = comm.shrink();  // Another rank may die at any point; then this comes round again.
      if (comm.rank() == 0) std::printf("%s\n%d ranks go on\n", failure.what(), comm.size());
    }
  }

  constexpr std::uint64_t count = steps * step_length;
  const bool is_right = now.total == count * (count - 1) / 2;
  if (comm.rank() == 0)
    std::printf("the total on %d ranks is %s\n", comm.size(), is_right ? "right" : "wrong");
  return is_right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
