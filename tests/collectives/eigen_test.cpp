// Eigen is slow to compile and to lint, so all tests that run with it are in this file.

#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <eigen3/Eigen/Geometry>

#include "../support/catch.hpp"
#include "../support/job.hpp"

namespace eigen_test {

using coll::detail::type_name;
using Eigen::Matrix2d, Eigen::Vector3d;
using test::expect;

static_assert(coll::is_element<std::pair<int, Eigen::Array4f>>);
static_assert(coll::is_element<Eigen::Matrix<float, 4, 4, Eigen::DontAlign>>);
static_assert(coll::is_element<Eigen::Quaterniond> && coll::is_element<Eigen::Isometry3d>);
static_assert(!coll::is_element<Eigen::VectorXd> && !coll::is_element<Eigen::Map<Vector3d>>);
static_assert(!coll::is_element<Eigen::Matrix<double, 2, Eigen::Dynamic>>);
static_assert(!coll::is_element<Eigen::Map<Eigen::Quaterniond>>);

static_assert(type_name<Vector3d> == "Matrix<float64, 3, 1>");
static_assert(type_name<Eigen::Array22f> == "Array<float32, 2, 2>");
static_assert(type_name<Eigen::Matrix<int, 2, 3, Eigen::RowMajor>> ==
              "Matrix<int32, 2, 3, RowMajor>");
static_assert(type_name<Eigen::Quaternionf> == "Quaternion<float32>");
static_assert(type_name<Eigen::Affine2d> == "Transform<Matrix<float64, 3, 3>, mode 2>");

TEST_CASE("the built-in operators reduce each coefficient of Eigen's vectors", "[eigen]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const Vector3d own(comm.rank(), -comm.rank(), 2);
    const std::vector points(1000, own);
    const auto gives = [&](auto op, const Vector3d& expected) {
      std::vector<Vector3d> out(points.size());
      coll::all_reduce(comm.with(coll::ring{}), points, out, op);
      return out == std::vector(points.size(), expected);
    };
    expect(gives(coll::sum{}, {3, -3, 6}));
    expect(gives(coll::avg{}, {1, -1, 2}));
    expect(gives(coll::max{}, {2, 0, 2}));
    expect(gives(coll::elementwise(coll::prod{}), {0, 0, 8}));
    const auto doubled = [](const Vector3d& each) { return each + each; };
    expect(coll::transform_all_reduce(comm, points, Vector3d(0, 0, 9), coll::min{}, doubled) ==
           Vector3d(0, -4, 4));
  }));
}

TEST_CASE("Eigen's matrices are multiplied in rank order", "[eigen]") {
  for (const char* transport : {"shm", "tcp"}) {
    INFO(transport);
    test::require_success(test::run_job({.transport = transport}, 4, [](coll::communicator& comm) {
      const auto of = [](int rank) { return Matrix2d{{1.0 + rank, 1}, {1, 0}}; };
      const Matrix2d expected = of(0) * of(1) * of(2) * of(3);
      expect(coll::all_reduce(comm, of(comm.rank()), coll::prod{}) == expected);
      std::vector many(3000, of(comm.rank()));
      coll::all_reduce(comm, many, [](const auto& a, const auto& b) { return a * b; });
      expect(many == std::vector(3000, expected));
    }));
  }
}

TEST_CASE("a vector of Eigen's is a buffer where it can be, and otherwise a value", "[eigen]") {
  test::require_success(test::run_job({}, 3, [](coll::communicator& comm) {
    const Vector3d own(comm.rank(), 1, 0);
    Vector3d data = own;
    coll::all_reduce(comm, data);
    expect(data == Vector3d(3, 3, 0));
    coll::all_reduce(comm, own, data, coll::prod{});
    expect(data == Vector3d(0, 1, 0));
    coll::exclusive_scan(comm, own, data, 1);
    expect(data[1] == 1 + comm.rank());
    // It matches any other buffer of three doubles.
    std::array plain{4.0, 5.0, 6.0};
    if (comm.rank() == 0) coll::broadcast(comm, plain, 0);
    if (comm.rank() == 1) coll::broadcast(comm, data, 0);
    if (comm.rank() == 2) coll::broadcast(comm, std::span(data.data(), 3), 0);
    expect(comm.rank() == 0 || data == Vector3d(4, 5, 6));

    expect(coll::all_reduce(comm, own) == Vector3d(3, 3, 0));
    expect(coll::reduce(comm, Vector3d(1, 2, 3), 1).value_or(Vector3d(3, 6, 9))[2] == 9);
    expect(coll::exclusive_scan(comm, own, Vector3d::Ones())[1] == 1 + comm.rank());
    expect(coll::all_gather(comm, own)[2] == Vector3d(2, 1, 0));
    expect(coll::gather(comm, own, 0).size() == (comm.rank() == 0 ? 3 : 0));
  }));
}

}  // namespace eigen_test
