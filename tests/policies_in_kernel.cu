// Compiled, never run: every policy must build as device code from its one source, in a file that
// also holds the whole host library.

#include <coll/coll.hpp>

namespace {

struct counting_backend {
  template <class Sources, class Targets>
  __device__ void transfer(const Sources& sources, const Targets& targets) {
    *total += sources.items[0].first + targets.items[0].last;
  }
  int* total;
};

template <class Algo>
__global__ void run_policy(coll::call_shape shape, int rank, int* total) {
  counting_backend backend{total};
  coll::detail::verbs<counting_backend> p(backend, rank, shape);
  coll::all_reduce_policy<Algo>::run(p);
}

template <class... Algos>
void use_on_both_sides(coll::communicator& comm, int* total) {
  ((run_policy<Algos><<<1, 1>>>({}, 0, total)), ...);
  ((*total += coll::all_reduce<int, coll::sum, Algos>(comm, 1)), ...);
}

}  // namespace

void use_every_policy(int* total) {
  coll::communicator comm = coll::connect();
  use_on_both_sides<coll::ring, coll::tree, coll::direct, coll::automatic>(comm, total);
}
