// coll-bench with an algorithm of a user's that always wins.

#include <coll/bench.hpp>

#include "idle.hpp"

int main(int argc, char** argv) { return coll::bench_main<idle>(argc, argv); }
