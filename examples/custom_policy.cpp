// An algorithm and an operator of the user's own.
//
//   coll-run -n 5 custom_policy

#include <cstdio>
#include <string_view>

#include <coll/coll.hpp>

struct star {};

/// Rank 0 folds everything and hands it back. 2 steps; rank 0 sends the buffer n-1 times.
template <>
struct coll::all_reduce_policy<star> {
  static constexpr std::string_view name = "star";
  static constexpr bool keeps_rank_order = true;

  COLL_POLICY static void run(primitives auto& p) {
    if (p.rank() == 0) {
      const peers others{1, p.size()};
      p.fold(from(p.input(), others), to(p.output(), others));
    } else {
      p.send(0, p.input());
      p.recv(0, p.output());
    }
  }
};

struct located {
  float value;
  int rank;
};

/// Ties go to the left operand, which is the lower rank.
struct argmax {
  static constexpr std::string_view name = "argmax";
  located operator()(located a, located b) const { return b.value > a.value ? b : a; }
};

int main() try {
  coll::communicator comm = coll::connect();
  const located mine{static_cast<float>(comm.rank() % 2), comm.rank()};
  const located best = coll::all_reduce<located, argmax, star>(comm, mine);

  if (comm.rank() == 0) std::printf("rank %d is the first to hold the maximum\n", best.rank);
  return best.rank == (comm.size() > 1 ? 1 : 0) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
