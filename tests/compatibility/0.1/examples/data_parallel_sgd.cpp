// Trains a small network on a share of each batch per rank. Each layer's gradient is a bucket,
// which is averaged in the background while the backward pass goes on to the layer before.
//
//   coll-run -n 4 data_parallel_sgd

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <functional>
#include <random>
#include <vector>

#include <coll/coll.hpp>

namespace {

constexpr std::size_t width = 24, depth = 3, samples_per_rank = 8;
constexpr int steps = 150;

using matrix = std::vector<double>;  // Rows of `width`.
using network = std::vector<matrix>;

matrix random_rows(std::size_t rows, double spread, std::size_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> draw(-spread, spread);
  matrix made(rows * width);
  for (double& each : made) each = draw(random);
  return made;
}

network random_network(std::size_t seed) {
  network made;
  for (std::size_t layer = 0; layer < depth; ++layer)
    made.push_back(random_rows(width, 0.35, seed * depth + layer));
  return made;
}

/// The input, and then each layer's output.
std::vector<matrix> forward(const network& weights, const matrix& input) {
  std::vector<matrix> values{input};
  for (const matrix& layer : weights) {
    matrix out(input.size());
    for (std::size_t at = 0; at < out.size(); ++at) {
      const std::size_t sample = at - at % width, unit = at % width * width;
      for (std::size_t i = 0; i < width; ++i)
        out[at] += layer[unit + i] * values.back()[sample + i];
      out[at] = std::tanh(out[at]);
    }
    values.push_back(std::move(out));
  }
  return values;
}

/// Writes the gradients of the mean squared error from the last layer to the first, and calls
/// `ready` with each. Returns the error.
double backward(const network& weights, const matrix& input, network& gradients,
                const std::function<void(matrix&)>& ready) {
  static const network teacher = random_network(1);
  const std::vector<matrix> values = forward(weights, input);
  matrix delta = forward(teacher, input).back();
  const double share = static_cast<double>(width) / static_cast<double>(input.size());
  double loss = 0;
  for (std::size_t at = 0; at < delta.size(); ++at) {
    delta[at] = values.back()[at] - delta[at];
    loss += share * delta[at] * delta[at];
  }
  for (std::size_t layer = depth; layer-- > 0;) {
    matrix earlier(delta.size());
    gradients[layer].assign(width * width, 0);
    for (std::size_t at = 0; at < delta.size(); ++at) {
      const std::size_t sample = at - at % width, unit = at % width * width;
      const double slope = delta[at] * (1 - values[layer + 1][at] * values[layer + 1][at]);
      for (std::size_t i = 0; i < width; ++i) {
        gradients[layer][unit + i] += 2 * share * slope * values[layer][sample + i];
        earlier[sample + i] += slope * weights[layer][unit + i];
      }
    }
    ready(gradients[layer]);
    delta = std::move(earlier);
  }
  return loss;
}

void descend(network& weights, const network& gradients) {
  for (std::size_t layer = 0; layer < depth; ++layer) {
    for (std::size_t i = 0; i < width * width; ++i) weights[layer][i] -= 0.1 * gradients[layer][i];
  }
}

matrix batch_of(int step, int first_rank, int last_rank) {
  matrix all;
  for (int rank = first_rank; rank < last_rank; ++rank) {
    const matrix own =
        random_rows(samples_per_rank, 1, static_cast<unsigned>(100 + step + steps * rank));
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace

int main() try {
  coll::communicator comm = coll::connect();
  network weights = random_network(static_cast<unsigned>(2 + comm.rank())), gradients(depth);
  for (matrix& layer : weights) coll::broadcast(comm, layer, 0);
  network serial = weights;

  std::vector<double> losses;
  for (int step = 0; step < steps; ++step) {
    std::vector<coll::request> buckets;
    losses.push_back(backward(
        weights, batch_of(step, comm.rank(), comm.rank() + 1), gradients, [&](matrix& bucket) {
          buckets.push_back(coll::all_reduce(comm.async(), bucket, coll::avg{}));
        }));
    coll::wait_all(buckets);
    descend(weights, gradients);
  }
  coll::all_reduce(comm, losses, coll::avg{});

  // One rank that trains on the whole of each batch must reach the same weights.
  for (int step = 0; step < steps; ++step) {
    backward(serial, batch_of(step, 0, comm.size()), gradients, [](matrix&) {});
    descend(serial, gradients);
  }
  double gap = 0;
  for (std::size_t layer = 0; layer < depth; ++layer) {
    for (std::size_t i = 0; i < width * width; ++i)
      gap = coll::max{}(gap, std::abs(weights[layer][i] - serial[layer][i]));
  }
  if (comm.rank() == 0) {
    std::printf("loss %.3f to %.3f; weights within %.1e of a serial run's\n", losses.front(),
                losses.back(), gap);
  }
  return gap < 1e-9 && losses.back() < losses.front() / 2 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
