// coll-bench, with the torus beside the built-in algorithms. Link it with coll::bench.
//
//   coll-run -n 6 ./race_a_policy -A torus,ring,automatic
//   coll-run -n 6 ./race_a_policy -C all_reduce --tune table.json
//   ./race_a_policy --explain 36x1

#include <coll/bench.hpp>

#include "torus.hpp"

int main(int argc, char** argv) { return coll::bench_main<torus>(argc, argv); }
