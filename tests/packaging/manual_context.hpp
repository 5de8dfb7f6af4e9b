#pragma once

// The names that the manual's fragments of code take for granted.

#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <coll/coll.hpp>

#include "../../examples/torus.hpp"

using namespace std::chrono_literals;
using coll::all_gather_policy, coll::all_reduce_policy, coll::reduce_scatter_policy;
using coll::delegate, coll::region, coll::ring;
using T = float;

extern coll::communicator comm, on;
extern coll::detail::verbs<coll::detail::step_sink>& p;
extern std::span<float> in, out, data, result;
extern std::vector<double> x, y;
extern std::vector<std::vector<float>> buckets;
extern std::vector<std::size_t> counts, send_counts, recv_counts;
extern std::size_t offset;
extern float value, init;
extern int rank, size, root, peer, to, from, tag, me, n, width, steps, local_gpu;
extern coll::sum op;

void compute();
float f(double element);
void my_all_gather(std::span<const std::byte> mine, std::span<std::byte> all);

struct moments {
  double count, mean, spread;
};

struct square {
  COLL_HOST_DEVICE float operator()(float element) const { return element * element; }
};

struct progress {
  int step;
};
extern progress now;
progress furthest(coll::communicator& ranks, progress own);
progress advance(coll::communicator& ranks, progress own);

#ifdef CUDART_VERSION
extern cudaStream_t stream;
extern coll::device_communicator gpu;
#endif
