// coll-bench with an algorithm that is sure to win a race: it does no work.

#include <string_view>

#include <coll/bench.hpp>

struct idle {};

template <>
struct coll::all_reduce_policy<idle> {
  static constexpr std::string_view name = "idle \"racer\"";
  static constexpr bool keeps_rank_order = true;

  static void run(primitives auto& /*p*/) {}
};

int main(int argc, char** argv) { return coll::bench_main<idle>(argc, argv); }
