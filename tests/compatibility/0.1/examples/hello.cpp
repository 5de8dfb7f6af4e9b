// coll-run -n 4 hello

#include <algorithm>
#include <cstdio>
#include <vector>

#include <coll/coll.hpp>

int main() try {
  coll::communicator comm = coll::connect();
  const std::vector<float> in(1 << 20, static_cast<float>(comm.rank()));
  std::vector<float> out(in.size());

  coll::all_reduce<float, coll::sum, coll::ring>(comm, in, out);
  const int sum = coll::all_reduce(comm, comm.rank());

  if (comm.rank() == 0) std::printf("sum of ranks: %d\n", sum);
  return std::ranges::all_of(out, [sum](float x) { return x == static_cast<float>(sum); }) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
