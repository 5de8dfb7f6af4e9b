// What `automatic` costs an all-reduce on jobs too large to run, as coll::verify counts it.
//
//   g++ -std=c++20 -O2 -Iinclude bench/schedules.cpp && ./a.out

#include <cstddef>
#include <cstdio>
#include <exception>
#include <utility>

#include <coll/collectives.hpp>
#include <coll/verify.hpp>

int main() try {
  std::puts("ranks hosts     bytes steps links  sent/bytes");
  for (const auto& [ranks, per_host] : {std::pair{8, 8}, {64, 64}, {64, 8}, {1024, 8}}) {
    for (const std::size_t bytes : {8UL, 64UL << 10, 64UL << 20}) {
      coll::verify_options job{.ranks = ranks, .bytes = bytes};
      for (int rank = 0; rank < ranks; ++rank) job.hosts.push_back(rank / per_host);
      const auto proof = coll::verify<coll::all_reduce_policy<coll::automatic>>(job);
      if (!proof) {
        std::fprintf(stderr, "%s\n", proof.text.c_str());
        return 1;
      }
      std::printf("%5d %5d %9zu %5d %5d %11.2f\n", ranks, ranks / per_host, bytes, proof.most.steps,
                  proof.most.links,
                  static_cast<double>(proof.most.bytes) / static_cast<double>(bytes));
    }
  }
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
