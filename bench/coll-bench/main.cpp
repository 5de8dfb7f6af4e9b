// coll-bench, with the built-in algorithms alone.

#include <coll/bench.hpp>

int main(int argc, char** argv) { return coll::bench_main<>(argc, argv); }
