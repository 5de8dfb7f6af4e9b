// Two operators of the user's own: one that commutes, and one that needs the rank order.
//
//   coll-run -n 5 custom_operator

#include <cmath>
#include <cstdio>
#include <exception>
#include <string_view>

#include <coll/coll.hpp>

namespace {

struct moments {
  double count;
  double mean;
  double squares;  ///< Of the deviations from the mean.
};

/// The mean and variance of two samples together.
struct pool {
  static constexpr std::string_view name = "pool";
  static constexpr bool commutative = true;

  COLL_HOST_DEVICE moments operator()(const moments& a, const moments& b) const {
    const double count = a.count + b.count, gap = b.mean - a.mean;
    return {count, (a.count * a.mean + b.count * b.mean) / count,
            a.squares + b.squares + gap * gap * a.count * b.count / count};
  }
};

/// x -> scale * x + shift.
struct line {
  double scale;
  double shift;
};

}  // namespace

int main() try {
  coll::communicator comm = coll::connect();
  const double me = comm.rank(), n = comm.size();

  const moments all = coll::all_reduce(comm.with(coll::ring{}), moments{1, me, 0}, pool{});
  const double variance = all.squares / all.count;

  // The recurrence x' = 2x + rank, solved for every rank at once.
  const auto then = [](line f, line g) {
    return line{g.scale * f.scale, g.scale * f.shift + g.shift};
  };
  const line so_far = coll::inclusive_scan(comm, line{2, me}, then);

  if (comm.rank() == 0) std::printf("the ranks have mean %g and variance %g\n", all.mean, variance);
  const bool right = std::abs(variance - (n * n - 1) / 12) < 1e-9 * n * n &&
                     std::abs(so_far.shift - (std::exp2(me + 1) - me - 2)) <= 1e-12 * so_far.shift;
  return right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
