// Solves Poisson's equation on a square by conjugate gradients. Each rank holds a band of rows, and
// swaps its edge rows with its neighbours while it works on the rows between them.
//
//   coll-run -n 4 conjugate_gradients

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <functional>
#include <span>
#include <vector>

#include <coll/coll.hpp>

namespace {

constexpr std::size_t side = 96;

/// A band of the grid, with a halo row above and below. Beyond the grid, values are 0.
class band {
 public:
  explicit band(std::size_t rows) : rows_(rows), values_((rows + 2) * side) {}

  [[nodiscard]] std::size_t rows() const { return rows_; }
  /// 0 and `rows() + 1` are the halo.
  [[nodiscard]] std::span<double> row(std::size_t index) { return {&values_[index * side], side}; }
  [[nodiscard]] std::span<double> own() { return {&values_[side], rows_ * side}; }

 private:
  std::size_t rows_;
  std::vector<double> values_;
};

void apply_stencil(band& x, band& y, std::size_t row) {
  const std::span above = x.row(row - 1), here = x.row(row), below = x.row(row + 1);
  for (std::size_t i = 0; i < side; ++i) {
    const double beside = (i > 0 ? here[i - 1] : 0) + (i + 1 < side ? here[i + 1] : 0);
    y.row(row)[i] = 4 * here[i] - above[i] - below[i] - beside;
  }
}

/// y = A x, for the five-point Laplacian.
void multiply(coll::communicator& comm, band& x, band& y) {
  const int up = comm.rank() > 0 ? comm.rank() - 1 : coll::no_rank;
  const int down = comm.rank() + 1 < comm.size() ? comm.rank() + 1 : coll::no_rank;
  const std::size_t last = x.rows();
  coll::request halo[] = {coll::send_recv(comm.async(), x.row(1), up, x.row(last + 1), down),
                          coll::send_recv(comm.async(), x.row(last), down, x.row(0), up)};
  for (std::size_t row = 2; row < last; ++row) apply_stencil(x, y, row);
  coll::wait_all(halo);
  apply_stencil(x, y, 1);
  apply_stencil(x, y, last);
}

double dot(coll::communicator& comm, band& a, band& b) {
  return coll::transform_all_reduce(comm, a.own(), b.own(), 0.0, coll::sum{}, std::multiplies<>{});
}

/// Solves A x = r from x = 0, and returns the number of iterations.
int solve(coll::communicator& comm, band& x, band r) {
  band p = r, q(r.rows());
  double squared = dot(comm, r, r);
  const double goal = 1e-24 * squared;
  int iterations = 0;
  for (; squared > goal && iterations < 2000; ++iterations) {
    multiply(comm, p, q);
    const double alpha = squared / dot(comm, p, q);
    for (std::size_t i = 0; i < x.own().size(); ++i) {
      x.own()[i] += alpha * p.own()[i];
      r.own()[i] -= alpha * q.own()[i];
    }
    const double before = squared;
    squared = dot(comm, r, r);
    for (std::size_t i = 0; i < x.own().size(); ++i) {
      p.own()[i] = r.own()[i] + squared / before * p.own()[i];
    }
  }
  return iterations;
}

/// Its second differences are known in closed form, so the check does not rest on the halo.
double parabola(std::size_t index) { return static_cast<double>((index + 1) * (side - index)); }

}  // namespace

int main() try {
  coll::communicator comm = coll::connect();
  const auto rank = static_cast<std::size_t>(comm.rank());
  const auto ranks = static_cast<std::size_t>(comm.size());
  if (ranks > side) comm.abort("there are more ranks than rows");
  const std::size_t rows = side / ranks + (rank < side % ranks ? 1 : 0);
  const std::size_t first = coll::exclusive_scan(comm, rows, 0);

  band x(rows), b(rows);
  for (std::size_t i = 0; i < rows * side; ++i) {
    b.own()[i] = 2 * parabola(first + i / side) + 2 * parabola(i % side);
  }
  const int iterations = solve(comm, x, b);

  const double error = coll::transform_all_reduce(
      comm, x.own(), 0.0, coll::max{}, [first](double found, std::size_t i) {
        return std::abs(found / (parabola(first + i / side) * parabola(i % side)) - 1);
      });
  if (rank == 0) std::printf("%d iterations, relative error %.1e\n", iterations, error);
  return error < 1e-8 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
